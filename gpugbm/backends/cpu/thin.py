"""The search of a *thin* node: one with so few cells that most of a histogram would be empty.

It gets no histogram. One feature at a time is summed on a small *sheet*, which has a bit for each
bin in use, and only those bins are tried. The split is the one that a histogram would give.
"""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu.bins import GROUP, SLAB, Groups, slab_rows
from gpugbm.backends.cpu.sparse import stored_within
from gpugbm.backends.cpu.split import Search, searched_bins, set_split
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import add_pair, lowest_bit
from gpugbm.maths.fixed_point import Sums, Unrounded, entry_row, entry_units
from gpugbm.maths.splits import (
    NO_MERIT,
    Split,
    beats,
    better_split,
    no_split,
    rank_of,
    threshold_split,
)
from gpugbm.tables.bins import DenseBins, SparseBins

NO_CELL = -1


class Sheet(NamedTuple):
    """One worker's, or with a leading axis every worker's."""

    cells: Array  # a (gradient, hessian) pair for each bin; all zero between features
    used: Array  # the bins' bits; the same
    rows: Array  # (most entries, 3): each one's row, gradient and hessian
    last_cells: Array  # for each sparse feature, or NO_CELL
    links: Array  # int32, (most cells, 4): a cell's feature, bin and entry, and the cell before it


class Lead(NamedTuple):
    merit: float
    rank: int
    left: Sums
    missing: Sums


def make_sheets(n_workers: int, n_bins: int, most_entries: int, n_sparse: int) -> Sheet:
    """`n_sparse` is the number of features if they are sparse, and else 0."""
    return Sheet(
        np.zeros((n_workers, 2 * n_bins + 16), np.int64),
        np.zeros((n_workers, n_bins // 64 + 16), np.int64),
        np.empty((n_workers, most_entries, 3), np.int64),
        np.full((n_workers, n_sparse), NO_CELL, np.int32),
        np.empty((n_workers, most_entries * bool(n_sparse), 4), np.int32),
    )


def sheet_of(sheets: Sheet, worker: int) -> Sheet:
    cells, used, rows, last_cells, links = sheets
    return Sheet(cells[worker], used[worker], rows[worker], last_cells[worker], links[worker])


def list_rows(entries: Array, values: Unrounded, sheet: Sheet) -> Sums:
    """Returns their total."""
    total = Sums(0, 0)
    for index in range(len(entries)):
        units, row = entry_units(entries[index], values), sheet.rows[index]
        row[0], row[1], row[2] = entry_row(entries[index]), units.gradient, units.hessian
        total = Sums(total.gradient + units.gradient, total.hessian + units.hessian)
    return total


def _note(sheet: Sheet, bin_index: int, gradient: int, hessian: int) -> None:
    add_pair(sheet.cells, 2 * bin_index, gradient, hessian)
    sheet.used[bin_index >> 6] |= 1 << (bin_index & 63)


def _try(
    search: Search, feature: int, last_bin: int, values: Sums, missing: Sums, lead: Lead
) -> Lead:
    judge, direction = search.judge, search.judge.direction(feature)
    for missing_left in range(1 + int(missing.gradient | missing.hessian != 0)):
        gradient = values.gradient + missing_left * missing.gradient
        hessian = values.hessian + missing_left * missing.hessian
        if judge.may_reach(gradient, hessian, direction, lead.merit):
            merit = judge.merit(gradient, hessian, direction)
            rank = rank_of(feature, missing_left, last_bin)
            if beats(merit, rank, lead.merit, lead.rank):
                lead = Lead(merit, rank, Sums(gradient, hessian), missing)
    return lead


def _scan(search: Search, sheet: Sheet, feature: int, low: int, high: int, lead: Lead) -> Lead:
    """Try `low`, and each later bin in use up to `high`. This clears the sheet."""
    cells, n_bins = sheet.cells, search.candidates.n_bins[feature]
    missing, values, last_bin = Sums(cells[0], cells[1]), Sums(0, 0), low
    cells[0] = cells[1] = 0
    for word in range((n_bins + 63) >> 6):
        bits, sheet.used[word] = sheet.used[word], 0
        while bits:
            bin_index, bits = 64 * word + lowest_bit(bits), bits & (bits - 1)
            if bin_index > last_bin:
                if last_bin <= high:
                    lead = _try(search, feature, last_bin, values, missing, lead)
                last_bin = bin_index
            cell = 2 * bin_index
            values = Sums(values.gradient + cells[cell], values.hessian + cells[cell + 1])
            cells[cell] = cells[cell + 1] = 0
    if last_bin <= min(high, n_bins - 1) and missing.gradient | missing.hessian != 0:
        lead = _try(search, feature, last_bin, values, missing, lead)
    return lead


def _best_set(search: Search, sheet: Sheet, feature: int, bar: float) -> Split:
    split = set_split(search, sheet.cells, None, 0, 2, feature, bar)
    for index in range(2 * search.candidates.n_bins[feature]):
        sheet.cells[index] = 0
    sheet.used[0] = 0
    return split


def _no_lead() -> Lead:
    return Lead(NO_MERIT, 0, Sums(0, 0), Sums(0, 0))


def _as_split(search: Search, lead: Lead) -> Split:
    split = threshold_split(lead.merit, lead.rank, lead.left, lead.missing, search.judge.total)
    return split if lead.merit > NO_MERIT else no_split()


def best_dense_split(
    search: Search, bins: DenseBins, groups: Groups, sheet: Sheet, n_entries: int
) -> Split:
    lead, by_set, listed = _no_lead(), no_split(), sheet.rows
    for position in range(groups.first * GROUP, min(groups.stop * GROUP, len(search.order))):
        feature, (rows, pitch) = search.order[position], slab_rows(bins, position // SLAB)
        low, high = searched_bins(search, feature)
        if low > high:
            continue
        for index in range(n_entries):
            bin_index = rows[listed[index, 0] * pitch + position % SLAB]
            _note(sheet, bin_index, listed[index, 1], listed[index, 2])
        if search.candidates.categorical[feature]:
            bar = max(by_set.merit, lead.merit)
            by_set = better_split(by_set, _best_set(search, sheet, feature, bar))
        else:
            lead = _scan(search, sheet, feature, low, high, lead)
    return better_split(by_set, _as_split(search, lead))


def _link_cells(bins: SparseBins, groups: Groups, sheet: Sheet, n_entries: int) -> int:
    count = 0
    for index in range(n_entries):
        row = sheet.rows[index, 0]
        first, stop = stored_within(bins, row, groups)
        for position in range(first, stop):
            feature, link = bins.features[position], sheet.links[count]
            link[0], link[1], link[2] = feature, bins.bins[position], index
            link[3], sheet.last_cells[feature] = sheet.last_cells[feature], count
            count += 1
    return count


def best_sparse_split(
    search: Search, bins: SparseBins, groups: Groups, sheet: Sheet, n_entries: int
) -> Split:
    """A feature with no stored cell here has all its rows in one bin, and so no split."""
    lead, links, listed = _no_lead(), sheet.links, sheet.rows
    for first in range(_link_cells(bins, groups, sheet, n_entries)):
        if links[first, 3] != NO_CELL:
            continue
        feature = links[first, 0]
        cell, sheet.last_cells[feature] = sheet.last_cells[feature], NO_CELL
        (low, high), (gradient, hessian) = searched_bins(search, feature), search.judge.total
        if low > high:
            continue
        while cell != NO_CELL:
            own = listed[links[cell, 2]]
            _note(sheet, links[cell, 1], own[1], own[2])
            gradient, hessian, cell = gradient - own[1], hessian - own[2], links[cell, 3]
        _note(sheet, bins.zero_bins[feature], gradient, hessian)
        lead = _scan(search, sheet, feature, low, high, lead)
    return _as_split(search, lead)
