"""Histograms of sparse rows on the GPU. Only stored cells are added; zero bins get the rest.

A sparse table has too many bins for shared memory, and its rows seldom meet in one, so the adds
go straight to the pool.
"""

from gpugbm.backends.cuda.bins import GROUP
from gpugbm.backends.cuda.levels import Frontier, Level, Pool, Queue, child_in_slot
from gpugbm.backends.cuda.warps import lane_index
from gpugbm.backends.gradients import Gradients
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import WARP, atomic_add, block_index, thread_index
from gpugbm.maths.fixed_point import Sums, entry_row, entry_units
from gpugbm.tables.bins import SparseBins

THREADS = 512


def sum_sparse_histograms(
    queue: Queue, depth: int, bins: SparseBins, gradients: Gradients, pool: Pool
) -> None:
    """A block for each stretch, a warp for each row, and a lane for each stored cell."""
    if block_index() >= queue.length[0]:
        return
    output, slot, begin, end = queue.stretches[block_index()]
    words, gradient, hessian = pool.words[slot], 0, 0
    for index in range(begin + (thread_index() >> 5), end, THREADS // WARP):
        entry = gradients.entries[depth & 1, output, index]
        units = entry_units(entry, gradients.unrounded(output))
        gradient, hessian, row = (
            gradient + units.gradient,
            hessian + units.hessian,
            entry_row(entry),
        )
        for position in range(bins.row_starts[row] + lane_index(), bins.row_starts[row + 1], WARP):
            feature = bins.features[position]
            line = pool.group_starts[feature // GROUP] + bins.bins[position]
            atomic_add(words, 2 * (line * GROUP + feature % GROUP), units.gradient)
            atomic_add(words, 2 * (line * GROUP + feature % GROUP) + 1, units.hessian)
    if lane_index() < 2:
        atomic_add(pool.totals[slot], lane_index(), hessian if lane_index() else gradient)


def fill_zero_bin(
    slot: int, feature: int, frontier: Frontier, level: Level, zero_bins: Array, pool: Pool
) -> None:
    child = child_in_slot(frontier, level, slot)
    if not child.is_built():
        return
    cells, zero = (
        pool.group_cells(slot, feature // GROUP),
        zero_bins[feature] * GROUP + feature % GROUP,
    )
    gradient, hessian = pool.totals[slot, 0], pool.totals[slot, 1]
    for index in range(feature % GROUP, len(cells), GROUP):
        if index != zero:
            gradient, hessian = gradient - cells[index].gradient, hessian - cells[index].hessian
    cells[zero] = Sums(gradient, hessian)
