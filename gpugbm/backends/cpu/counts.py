"""Counting a node's rows in each bin on the CPU, for `min_samples_leaf`."""

from gpugbm.backends.cpu.bins import GROUP, Groups
from gpugbm.backends.cpu.histogram import (
    BLOCK_ROWS,
    LOOKAHEAD,
    Slab,
    add_cells,
    add_lanes,
    first_cell,
)
from gpugbm.backends.cpu.sparse import features_of, stored_within
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import prefetch
from gpugbm.maths.counts import Tally
from gpugbm.maths.fixed_point import entry_row
from gpugbm.tables.bins import SparseBins


def group_counts(tally: Tally, slot: int, group_starts: Array, first: int, stop: int) -> Array:
    return tally.counts[slot][group_starts[first] * GROUP : group_starts[stop] * GROUP]


def add_counts(
    tally: Tally, slot: int, other: int, group_starts: Array, first: int, stop: int, sign: int
) -> None:
    added = group_counts(tally, other, group_starts, first, stop)
    add_cells(group_counts(tally, slot, group_starts, first, stop), added, sign)


def count_dense_rows(slab: Slab, entries: Array, offsets: Array, out: Array) -> None:
    rows, pitch, width, group_starts = slab
    for start in range(0, len(entries), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(entries) - start)
        for index in range(count):
            offsets[index] = entry_row(entries[start + index]) * pitch
        for group in range(len(group_starts) - 1):
            own = rows[group * GROUP : len(rows)]
            counts = out[group_starts[group] * GROUP : len(out)]
            for index in range(count):
                prefetch(own, offsets[index + LOOKAHEAD])
                add_lanes(counts, own, offsets[index], width - group * GROUP, 1)


def count_sparse_rows(
    bins: SparseBins, group_starts: Array, groups: Groups, entries: Array, out: Array
) -> None:
    """All rows start in the zero bins, and a stored cell moves one."""
    low, high = features_of(bins, groups)
    for feature in range(low, high):
        out[first_cell(group_starts, feature) // 2 + bins.zero_bins[feature] * GROUP] = len(entries)
    for index in range(len(entries)):
        start, stop = stored_within(bins, entry_row(entries[index]), groups)
        for position in range(start, stop):
            feature = bins.features[position]
            first = first_cell(group_starts, feature) // 2
            out[first + bins.bins[position] * GROUP] += 1
            out[first + bins.zero_bins[feature] * GROUP] -= 1
