"""The search for each node's best split on the GPU."""

import numpy as np

from gpugbm.backends.cuda.bins import GROUP
from gpugbm.backends.cuda.levels import (
    BUILT,
    Child,
    Family,
    Frontier,
    Level,
    Queue,
    child_in_slot,
    enqueue,
)
from gpugbm.backends.cuda.warps import lane_index, warp_best
from gpugbm.backends.trees import Trees, apply_split
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    WARP,
    ballot,
    barrier,
    bits_float,
    block_index,
    float_bits,
    shared_array,
    thread_index,
)
from gpugbm.maths.fixed_point import Scales, Sums
from gpugbm.maths.splits import (
    BINS,
    NO_MERIT,
    Split,
    beats,
    better_split,
    make_split,
    rank_of,
    split_merit,
)

# A thread scans one *segment* of one feature's bins.
SEGMENT = 16
THREADS = GROUP * BINS // SEGMENT
WARPS = THREADS // WARP
MISSING_AT = 2 * THREADS  # in shared memory: the segments' sums, then these
WINNERS_AT = MISSING_AT + 2 * GROUP
SHARED_BYTES = 8 * (WINNERS_AT + 2 * WARPS)


def _plus(first: Sums, second: Sums, sign: int) -> Sums:
    return Sums(first.gradient + sign * second.gradient, first.hessian + sign * second.hessian)


def _sums_at(shared: Array, position: int) -> Sums:
    return Sums(shared[position], shared[position + 1])


def _unbeaten() -> Split:
    """No split, under a rank that no other thread has."""
    return Split(NO_MERIT, -1 - thread_index(), 0, 0, 0, 0, 0, 0)


def _sum_segment(
    cells: Array, parent: Array, sibling: Array, subtract: bool, shared: Array
) -> None:
    """Post this thread's sums. A larger child's cells are worked out on the way."""
    feature, segment = thread_index() & (GROUP - 1), thread_index() >> 4
    total = Sums(0, 0)
    for step in range(SEGMENT):
        index = (segment * SEGMENT + step) * GROUP + feature
        cell = _plus(parent[index], sibling[index], -1) if subtract else cells[index]
        if subtract:
            cells[index] = cell
        if step == 0 and segment == 0:
            shared[MISSING_AT + 2 * feature], shared[MISSING_AT + 2 * feature + 1] = cell
        else:
            total = _plus(total, cell, 1)
    shared[2 * thread_index()], shared[2 * thread_index() + 1] = total


def _scan_segment(cells: Array, group: int, shared: Array, scales: Scales) -> Split:
    """Float64 is slow on most cards, so empty bins, which never win, are skipped."""
    feature, segment = thread_index() & (GROUP - 1), thread_index() >> 4
    missing = total = _sums_at(shared, MISSING_AT + 2 * feature)
    values = Sums(0, 0)
    for other in range(BINS // SEGMENT):
        sums = _sums_at(shared, 2 * (other * GROUP + feature))
        total, values = _plus(total, sums, 1), _plus(values, sums, int(other < segment))
    best = _unbeaten()
    for last_bin in range(max(segment * SEGMENT, 1), (segment + 1) * SEGMENT):
        cell = cells[last_bin * GROUP + feature]
        if cell.gradient | cell.hessian == 0:
            continue
        values = _plus(values, cell, 1)
        for missing_left in range(1 + int(missing.gradient | missing.hessian != 0)):
            left = _plus(values, missing, missing_left)
            merit = split_merit(left.gradient, left.hessian, total, scales)
            rank = rank_of(group * GROUP + feature, missing_left, last_bin)
            best = better_split(best, make_split(merit, rank, left, missing, total))
    return best


def _wins_block(split: Split, shared: Array) -> bool:
    merit, rank = warp_best(split.merit, split.rank)
    if lane_index() == 0:
        position = WINNERS_AT + 2 * (thread_index() >> 5)
        shared[position], shared[position + 1] = float_bits(merit), rank
    barrier()
    beaten = False
    for position in range(WINNERS_AT, WINNERS_AT + 2 * WARPS, 2):
        beaten |= beats(bits_float(shared[position]), shared[position + 1], split.merit, split.rank)
    return not beaten


def search_groups(
    frontier: Frontier,
    level: Level,
    pool: Array,
    parent_pool: Array,
    scales: Array,
    summed: Queue,
    splits: Array,
) -> None:
    """A block for each slot and group, which finds the group's best split."""
    slot, group = divmod(block_index(), pool.shape[1])
    if block_index() == 0 and thread_index() == 0:
        summed.length[0] = 0
    child = child_in_slot(frontier, level, slot)
    if child.begin == child.end:
        return
    shared, cells = shared_array(np.int64, SHARED_BYTES // 8), pool[slot, group]
    parent = parent_pool[max(child.parent_slot, 0), group]
    _sum_segment(cells, parent, pool[slot ^ 1, group], child.parent_slot != BUILT, shared)
    barrier()
    split = _scan_segment(cells, group, shared, scales[child.output])
    if _wins_block(split, shared):
        splits[slot, group] = split


def _settle(
    frontier: Frontier, child: Child, split: Split, trees: Trees, scales: Scales, deeper: bool
) -> bool:
    """Apply a split. True if its children are to be searched."""
    fertile = apply_split(trees, child.output, child.node, split, scales) and deeper
    left = trees.nodes[child.output, child.node].left
    if left != child.node:
        end = child.end if fertile else child.begin
        frontier.families[child.output, left >> 1] = Family(child.node, child.begin, end, 0)
        frontier.cursors[child.output, left - 1] = child.begin
        frontier.cursors[child.output, left] = end
    return fertile


def choose_splits(
    frontier: Frontier,
    level: Level,
    splits: Array,
    trees: Trees,
    scales: Array,
    to_partition: Queue,
) -> None:
    """A warp for each slot, which applies the best of its groups' splits."""
    slot = block_index()
    child = child_in_slot(frontier, level, slot)
    if child.begin == child.end:
        return
    best = _unbeaten()
    for group in range(lane_index(), splits.shape[1], WARP):
        best = better_split(best, splits[slot, group])
    fertile = False
    if warp_best(best.merit, best.rank)[1] == best.rank and best.merit > NO_MERIT:
        deeper = level.depth + 2 < len(frontier.level_starts)
        fertile = _settle(frontier, child, best, trees, scales[child.output], deeper)
    if ballot(fertile):
        enqueue(to_partition, child, child.node)
