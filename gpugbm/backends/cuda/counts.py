"""Counting each node's rows in each bin on the GPU, for `min_samples_leaf`."""

import numpy as np

from gpugbm.backends.cuda.bins import GROUP, bin_in_row
from gpugbm.backends.cuda.levels import BUILT, Frontier, Level, Queue, child_in_slot
from gpugbm.backends.cuda.warps import lane_index
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    WARP,
    atomic_add,
    barrier,
    block_index,
    shared_array,
    thread_index,
)
from gpugbm.maths.fixed_point import entry_row
from gpugbm.maths.splits import BYTE_BINS
from gpugbm.tables.bins import DenseBins, SparseBins

THREADS = 512
WARPS = THREADS // WARP
SHARED_BYTES = 4 * BYTE_BINS * WARP


def _cell(group_starts: Array, feature: int, bin_index: int) -> int:
    return (group_starts[feature // GROUP] + bin_index) * GROUP + feature % GROUP


def count_dense_rows(
    queue: Queue, entries: Array, bins: DenseBins, group_starts: Array, counts: Array
) -> None:
    """A block for each stretch and 32 features: a warp for each row, a lane for each feature."""
    position, tile_index = divmod(block_index(), len(group_starts) >> 1)
    if position >= queue.length[0]:
        return
    output, slot, begin, end = queue.stretches[position]
    feature, warp = tile_index * WARP + lane_index(), thread_index() >> 5
    tile, inside = shared_array(np.int32, BYTE_BINS * WARP), feature < len(bins.columns)
    for index in range(thread_index(), len(tile), THREADS):
        tile[index] = 0
    barrier()
    for index in range(begin + warp, end if inside else 0, WARPS):
        found = bin_in_row(bins, entry_row(entries[output, index]), feature)
        if found < BYTE_BINS:
            atomic_add(tile, found * WARP + lane_index(), 1)
        else:
            atomic_add(counts[slot], _cell(group_starts, feature, found), 1)
    barrier()
    for found in range(warp, BYTE_BINS, WARPS):
        count = tile[found * WARP + lane_index()]
        if count != 0:
            atomic_add(counts[slot], _cell(group_starts, feature, found), count)


def count_sparse_rows(
    queue: Queue, entries: Array, bins: SparseBins, group_starts: Array, counts: Array
) -> None:
    """A block for each stretch. All rows start in the zero bins, and a stored cell moves one."""
    if block_index() >= queue.length[0]:
        return
    output, slot, begin, end = queue.stretches[block_index()]
    for feature in range(thread_index(), len(bins.zero_bins), THREADS):
        atomic_add(counts[slot], _cell(group_starts, feature, bins.zero_bins[feature]), end - begin)
    for index in range(begin + (thread_index() >> 5), end, WARPS):
        row = entry_row(entries[output, index])
        for position in range(bins.row_starts[row] + lane_index(), bins.row_starts[row + 1], WARP):
            feature = bins.features[position]
            atomic_add(counts[slot], _cell(group_starts, feature, bins.bins[position]), 1)
            atomic_add(counts[slot], _cell(group_starts, feature, bins.zero_bins[feature]), -1)


def clear_count(slot: int, cell: int, counts: Array) -> None:
    counts[slot, cell] = 0


def subtract_count(
    slot: int, cell: int, frontier: Frontier, level: Level, counts: Array, parents: Array
) -> None:
    child = child_in_slot(frontier, level, slot)
    if child.parent_slot != BUILT:
        counts[slot, cell] = parents[child.parent_slot, cell] - counts[slot ^ 1, cell]
