"""Histograms of sparse rows on the CPU. Only stored cells are added; zero bins get the rest."""

from gpugbm.backends.cpu.bins import GROUP, Groups
from gpugbm.backends.cpu.histogram import LINE, first_cell, sum_bins
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import add_pair, prefetch
from gpugbm.maths.fixed_point import Sums, Unrounded, entry_row, entry_units
from gpugbm.tables.bins import SparseBins

LOOKAHEAD = 8


def features_of(bins: SparseBins, groups: Groups) -> tuple[int, int]:
    return groups.first * GROUP, min(groups.stop * GROUP, len(bins.zero_bins))


def stored_within(bins: SparseBins, row: int, groups: Groups) -> tuple[int, int]:
    """The positions of a row's cells in some groups."""
    low, high = features_of(bins, groups)
    start = bins.row_starts[row]
    stop = bins.row_starts[row + 1]
    if high - low == len(bins.zero_bins):
        return start, stop
    n_before = n_after = 0
    for position in range(start, stop):
        n_before += int(bins.features[position] < low)
        n_after += int(bins.features[position] >= high)
    return start + n_before, stop - n_after


def _fill_zero_bins(
    bins: SparseBins, group_starts: Array, groups: Groups, total: Sums, out: Array
) -> None:
    low, high = features_of(bins, groups)
    for feature in range(low, high):
        first, group = first_cell(group_starts, feature), feature // GROUP
        stored = sum_bins(out, first, group_starts[group + 1] - group_starts[group])
        zero_cell = first + bins.zero_bins[feature] * LINE
        add_pair(out, zero_cell, total.gradient - stored.gradient, total.hessian - stored.hessian)


def add_sparse_rows(
    bins: SparseBins,
    group_starts: Array,
    groups: Groups,
    entries: Array,
    values: Unrounded,
    out: Array,
) -> None:
    """Add some rows to groups of a histogram that are all zero."""
    total, last = Sums(0, 0), len(entries) - 1
    for index in range(len(entries)):
        prefetch(bins.row_starts, entry_row(entries[min(index + 2 * LOOKAHEAD, last)]))
        coming = bins.row_starts[entry_row(entries[min(index + LOOKAHEAD, last)])]
        prefetch(bins.features, coming)
        prefetch(bins.bins, coming)
        row, units = entry_row(entries[index]), entry_units(entries[index], values)
        total = Sums(total.gradient + units.gradient, total.hessian + units.hessian)
        start, stop = stored_within(bins, row, groups)
        for position in range(start, stop):
            cell = first_cell(group_starts, bins.features[position]) + bins.bins[position] * LINE
            add_pair(out, cell, units.gradient, units.hessian)
    _fill_zero_bins(bins, group_starts, groups, total, out)


def remove_sparse_rows(
    bins: SparseBins,
    group_starts: Array,
    groups: Groups,
    entries: Array,
    values: Unrounded,
    out: Array,
) -> None:
    """Take a few rows away from a histogram."""
    total = Sums(0, 0)
    for index in range(len(entries)):
        row, (gradient, hessian) = entry_row(entries[index]), entry_units(entries[index], values)
        total = Sums(total.gradient + gradient, total.hessian + hessian)
        start, stop = stored_within(bins, row, groups)
        for position in range(start, stop):
            feature = bins.features[position]
            first = first_cell(group_starts, feature)
            add_pair(out, first + bins.bins[position] * LINE, -gradient, -hessian)
            add_pair(out, first + bins.zero_bins[feature] * LINE, gradient, hessian)
    low, high = features_of(bins, groups)
    for feature in range(low, high):
        zero_cell = first_cell(group_starts, feature) + bins.zero_bins[feature] * LINE
        add_pair(out, zero_cell, -total.gradient, -total.hessian)


def has_at_most(bins: SparseBins, entries: Array, n_cells: int) -> bool:
    """Each row counts as a cell too."""
    room, index = n_cells - len(entries), 0
    while room >= 0 and index < len(entries):
        row, index = entry_row(entries[index]), index + 1
        room -= bins.row_starts[row + 1] - bins.row_starts[row]
    return room >= 0
