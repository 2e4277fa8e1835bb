"""The search for each node's best split on the GPU."""

from typing import Any

import numpy as np

from gpugbm.backends.cuda.bins import GROUP
from gpugbm.backends.cuda.levels import (
    ABSENT,
    BUILT,
    Child,
    Family,
    Frontier,
    Level,
    Pool,
    Queue,
    child_in_slot,
    enqueue,
)
from gpugbm.backends.cuda.warps import lane_index, warp_best
from gpugbm.backends.protocol import Growth
from gpugbm.backends.trees import apply_split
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
from gpugbm.compiler.ptx import needs_registers
from gpugbm.maths.candidates import Salts, allowed_bins
from gpugbm.maths.categories import ORDER_WORDS, category_split
from gpugbm.maths.counts import Census, Tally, census_of, counted_range
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.splits import (
    MISSING_BIN,
    NO_MERIT,
    Split,
    beats,
    better_split,
    can_split,
    rank_of,
    threshold_split,
)

# A thread scans one *segment* of one feature's bins.
SEGMENTS = 16
THREADS = GROUP * SEGMENTS
WARPS = THREADS // WARP
MISSING_AT = 2 * THREADS  # in shared memory: the segments' sums, then these
WINNERS_AT = MISSING_AT + 2 * GROUP
ORDERS_AT = WINNERS_AT + 2 * WARPS
ORDER_PITCH = ORDER_WORDS + 1  # keeps the features in different banks
SHARED_BYTES = 8 * (ORDERS_AT + GROUP * ORDER_PITCH)


# The bins that may end the left side, with missing values on the right and on the left.
Ranges = tuple[tuple[int, int], tuple[int, int]]


def _plus(first: Sums, second: Sums, sign: int) -> Sums:
    return Sums(first.gradient + sign * second.gradient, first.hessian + sign * second.hessian)


def _sums_at(shared: Array, position: int) -> Sums:
    return Sums(shared[position], shared[position + 1])


def _unbeaten() -> Split:
    """No split, under a rank that no other thread has."""
    return Split(NO_MERIT, -1 - thread_index(), 0, 0, 0, 0, 0)


def _own_lines(cells: Array) -> tuple[int, int]:
    n_lines = len(cells) // GROUP
    length = (n_lines + SEGMENTS - 1) // SEGMENTS
    first = (thread_index() >> 4) * length
    return first, min(first + length, n_lines)


def _sum_segment(
    cells: Array, parent: Array, sibling: Array, subtract: bool, shared: Array
) -> None:
    """Post this thread's sums. A larger child's cells are worked out on the way."""
    (first, stop), feature, total = _own_lines(cells), thread_index() & (GROUP - 1), Sums(0, 0)
    for line in range(first, stop):
        index = line * GROUP + feature
        cell = _plus(parent[index], sibling[index], -1) if subtract else cells[index]
        if subtract:
            cells[index] = cell
        if line == MISSING_BIN:
            shared[MISSING_AT + 2 * feature], shared[MISSING_AT + 2 * feature + 1] = cell
        else:
            total = _plus(total, cell, 1)
    shared[2 * thread_index()], shared[2 * thread_index() + 1] = total


def _posted_sums(shared: Array) -> tuple[Sums, Sums, Sums]:
    """Of this thread's feature: its missing rows, its values in earlier segments, and all rows."""
    feature, segment = thread_index() & (GROUP - 1), thread_index() >> 4
    missing = total = _sums_at(shared, MISSING_AT + 2 * feature)
    earlier = Sums(0, 0)
    for other in range(SEGMENTS):
        sums = _sums_at(shared, 2 * (other * GROUP + feature))
        total, earlier = _plus(total, sums, 1), _plus(earlier, sums, int(other < segment))
    return missing, earlier, total


def _scan_segment(
    cells: Array, feature: int, ranges: Ranges, missing: Sums, values: Sums, judge: Any
) -> Split:
    """Float64 is slow on most cards, so empty bins, which only repeat a candidate, are skipped."""
    low, high = max(ranges[0][0], ranges[1][0]), max(ranges[0][1], ranges[1][1])
    (first, stop), direction = _own_lines(cells), judge.direction(feature)
    best, best_rank, best_left = NO_MERIT, 0, values
    for last_bin in range(max(first, 1), min(stop, high + 1)):
        cell = cells[last_bin * GROUP + (feature & (GROUP - 1))]
        values = _plus(values, cell, 1)
        if last_bin > low and cell.gradient | cell.hessian == 0:
            continue
        for missing_left in range(1 + int(missing.gradient | missing.hessian != 0)):
            begin, end = ranges[1] if missing_left else ranges[0]
            if last_bin < begin or last_bin > end:
                continue
            left = _plus(values, missing, missing_left)
            rank = rank_of(feature, missing_left, last_bin)
            merit = judge.merit(left.gradient, left.hessian, direction)
            if beats(merit, rank, best, best_rank):
                best, best_rank, best_left = merit, rank, left
    return threshold_split(best, best_rank, best_left, missing, judge.total)


def _counted_ranges(
    histogram: Array, census: Census, first: int, n_bins: int, low: int, high: int
) -> Ranges:
    right = counted_range(histogram, census, first, 2 * GROUP, n_bins, 0)
    left = counted_range(histogram, census, first, 2 * GROUP, n_bins, 1)
    return (max(right[0], low), min(right[1], high)), (max(left[0], low), min(left[1], high))


def _search_feature(
    pool: Pool,
    census: Census | None,
    slot: int,
    group: int,
    child: Child,
    growth: Growth,
    shared: Array,
) -> Split:
    """This thread's best. One thread takes the whole of a categorical feature."""
    lane, candidates = thread_index() & (GROUP - 1), growth.candidates
    feature, scales = group * GROUP + lane, growth.gradients.scales[child.output]
    salts = Salts(scales.salt, growth.trees.salts[child.output, child.node])
    (low, high), split = allowed_bins(candidates, feature, salts), _unbeaten()
    missing, earlier, total = _posted_sums(shared)
    judge = growth.rules.judge(child.output, child.node, total, scales)
    if not (high and judge.allows(feature) and can_split(total.hessian, scales)):
        return split
    words, first = pool.words[slot], 2 * (pool.group_starts[group] * GROUP + lane)
    if not candidates.categorical[feature]:
        cells, ranges = pool.group_cells(slot, group), ((low, high), (low, high))
        if census is not None:
            ranges = _counted_ranges(words, census, first, candidates.n_bins[feature], low, high)
        split = _scan_segment(cells, feature, ranges, missing, earlier, judge)
    elif thread_index() < GROUP:
        order = shared[ORDERS_AT + lane * ORDER_PITCH : len(shared)]
        split = category_split(words, census, first, 2 * GROUP, candidates, feature, judge, order)
    return split if split.merit > NO_MERIT else _unbeaten()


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


@needs_registers
def search_groups(
    frontier: Frontier,
    level: Level,
    pools: tuple[Pool, Pool],
    tally: Tally | None,
    growth: Growth,
    summed: Queue,
    splits: Array,
) -> None:
    """A block for each slot and group, which finds the group's best split.

    Siblings both read the smaller one's cells, so their blocks are neighbours.
    """
    (pair, group), (pool, parents) = divmod(block_index() >> 1, splits.shape[1]), pools
    slot = 2 * pair + (block_index() & 1)
    if block_index() == 0 and thread_index() == 0:
        summed.length[0] = 0
    child = child_in_slot(frontier, level, slot)
    if child.node == ABSENT:
        return
    shared, cells = shared_array(np.int64, SHARED_BYTES // 8), pool.group_cells(slot, group)
    parent, sibling = (
        parents.group_cells(max(child.parent_slot, 0), group),
        pool.group_cells(slot ^ 1, group),
    )
    _sum_segment(cells, parent, sibling, child.parent_slot != BUILT, shared)
    barrier()
    if tally is None:
        split = _search_feature(pool, None, slot, group, child, growth, shared)
    else:
        split = _search_feature(pool, census_of(tally, slot), slot, group, child, growth, shared)
    if _wins_block(split, shared):
        splits[slot, group] = split


def _settle(frontier: Frontier, child: Child, split: Split, growth: Growth, deeper: bool) -> bool:
    """Apply a split. True if its children are to be searched."""
    trees, scales = growth.trees, growth.gradients.scales[child.output]
    fertile = apply_split(trees, child.output, child.node, split, scales, growth.rules) and deeper
    left = trees.nodes[child.output, child.node].left
    if left != child.node:
        parent = child.node if fertile else ABSENT
        frontier.families[child.output, left >> 1] = Family(parent, child.begin, child.end, 1)
        frontier.cursors[child.output, left - 1] = child.begin
        frontier.cursors[child.output, left] = child.end
    return fertile


def _choose_split(
    frontier: Frontier, level: Level, splits: Array, growth: Growth, to_partition: Queue, slot: int
) -> None:
    child = child_in_slot(frontier, level, slot)
    if child.node == ABSENT:
        return
    best = _unbeaten()
    for group in range(lane_index(), splits.shape[1], WARP):
        best = better_split(best, splits[slot, group])
    fertile = False
    if warp_best(best.merit, best.rank)[1] == best.rank and best.merit > NO_MERIT:
        deeper = level.depth + 2 < len(frontier.level_starts)
        fertile = _settle(frontier, child, best, growth, deeper)
    if ballot(fertile):
        enqueue(to_partition, child, child.node)


def choose_splits(
    frontier: Frontier, level: Level, splits: Array, growth: Growth, to_partition: Queue
) -> None:
    """A warp for each slot, which applies the best of its groups' splits."""
    _choose_split(frontier, level, splits, growth, to_partition, block_index())


def choose_splits_in_order(
    frontier: Frontier,
    level: Level,
    splits: Array,
    growth: Growth,
    to_partition: Queue,
    n_slots: int,
) -> None:
    """A warp for each tree, so that every worker gives the new nodes the same numbers."""
    first = 2 * (block_index() * level.width - level.first_unit)
    for slot in range(max(first, 0), min(first + 2 * level.width, n_slots)):
        _choose_split(frontier, level, splits, growth, to_partition, slot)
