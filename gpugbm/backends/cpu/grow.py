"""Growing a round's trees on the CPU: the team's steps, and the memory that they work in."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu import best_first, partition
from gpugbm.backends.cpu.exchange import share_histograms, share_leads
from gpugbm.backends.cpu.histogram import LINE, make_scratch
from gpugbm.backends.cpu.layouts import Layout, SparseLayout, part_rows, thin_limit
from gpugbm.backends.cpu.schedule import AGAIN, N_COUNTS, N_FREE, PLAN, Schedule, plan
from gpugbm.backends.cpu.split import CEILINGS_SHAPE, SCRATCH_WORDS
from gpugbm.backends.cpu.steps import build_part, partition_piece, search_run
from gpugbm.backends.cpu.subtree import Branch, Workshop, grow_subtree
from gpugbm.backends.cpu.team import Program, Team
from gpugbm.backends.cpu.thin import make_sheets
from gpugbm.backends.protocol import Growth, Step, blocks_for, in_order
from gpugbm.backends.shards import Shard
from gpugbm.compiler.arguments import Records, aligned_empty
from gpugbm.maths.counts import Tally
from gpugbm.maths.fixed_point import fine_bits
from gpugbm.maths.splits import Split

# The pool stays under this, unless one depth-first path alone needs more.
POOL_BYTES = 512 << 20
SUBTREES_PER_THREAD = 2
SHARED_WIDTH = 128  # nodes in a step, where each step waits for other workers
LEAST_KEPT, LEAVES_PER_KEPT = 16, 6


class Division(NamedTuple):
    """How the threads share a step's histograms."""

    n_threads: int
    n_parts: int  # of the rows, in all
    build_runs: int  # of each part's groups
    search_runs: int


def _division(n_threads: int, layout: Layout) -> Division:
    n_groups = len(layout.group_starts) - 1
    build_runs = min(blocks_for(n_groups, layout.slab_groups), n_threads)
    return Division(
        n_threads, blocks_for(n_threads, build_runs), build_runs, min(n_groups, n_threads)
    )


class Room(NamedTuple):
    """How the pool's slots are shared out."""

    n_slots: int
    height: int  # each thread's own, for its subtrees
    width: int  # the most nodes in a step
    small_rows: int
    reserve: int
    n_alone: int = 0


def _depth_first_room(n_threads: int, growth: Growth, n_affordable: int, n_parts: int) -> Room:
    n_outputs, n_rows = growth.gradients.derivatives.shape
    height = min(growth.max_depth, n_rows.bit_length() + 1) + 1
    width = SUBTREES_PER_THREAD * n_threads
    reserve = height + n_parts
    spare = n_affordable - reserve
    if spare < n_threads * height + width:
        # Histograms this large give the team enough to share at any node.
        height = small_rows = n_alone = 0
    else:
        n_alone = n_outputs - n_outputs % n_threads
        small_rows = (n_outputs - n_alone) * n_rows // width
    private = n_threads * height
    n_slots = private + reserve + min(max(spare - private, 1), 3 * width)
    return Room(n_slots, height, width, small_rows, reserve, n_alone)


def _shared_room(growth: Growth, n_rows: int, n_affordable: int, n_parts: int) -> Room:
    """With other workers, no node is small enough for a thread to go on alone."""
    height = min(growth.max_depth, n_rows.bit_length()) + 1
    reserve, n_nodes = height + n_parts, math.prod(growth.trees.nodes.shape)
    n_spare = min(max(n_affordable - reserve, 1), height * SHARED_WIDTH, n_nodes)
    return Room(reserve + n_spare, 0, SHARED_WIDTH, -1, reserve)


def _best_first_room(max_leaves: int, n_large: int, n_affordable: int, n_parts: int) -> Room:
    """A histogram of few rows is quicker to build again than to fetch from beyond the cache."""
    n_kept = LEAST_KEPT + max(n_large, max_leaves // LEAVES_PER_KEPT)
    n_kept = max(min(n_kept, max_leaves, n_affordable - n_parts), 2)
    return Room(n_parts + n_kept, 0, 1, 0, n_parts)


def _make_schedule(layout: Layout, shard: Shard, room: Room, division: Division) -> Schedule:
    slots = range(division.n_threads * room.height, room.n_slots)
    counts, tasks = np.zeros(N_COUNTS, np.int64), np.zeros(AGAIN + 1, np.int64)
    counts[N_FREE], tasks[PLAN] = len(slots), 1
    return Schedule(
        counts,
        tasks,
        large=Records.empty(np, Branch, len(slots)),
        small=Records.empty(np, Branch, len(slots) + room.n_alone),
        free=np.array(slots[::-1], np.int64),
        opening=Records.empty(np, Branch, room.width),
        cursors=np.zeros((room.width, 8), np.int64),
        first_parts=np.zeros(room.width + 1, np.int64),
        parts=np.empty((room.width + division.n_parts, 2), np.int64),
        splits=Records.empty(np, Split, room.width, division.search_runs, 2),
        n_alone=room.n_alone,
        small_rows=room.small_rows,
        part_rows=part_rows(layout),
        target_parts=division.n_parts,
        build_runs=division.build_runs,
        n_threads=division.n_threads,
        is_shared=int(not shard.is_whole),
        reserve=room.reserve,
    )


def _make_workshop(
    n_threads: int, layout: Layout, growth: Growth, n_slots: int, shard: Shard
) -> Workshop:
    n_cells = int(layout.group_starts[-1]) * LINE
    most_bins = int(np.diff(layout.group_starts).max())
    pool = aligned_empty((n_slots * n_cells + most_bins * LINE,), np.int64)
    limit = thin_limit(layout) if shard.is_whole and growth.least_rows == 1 else -1
    n_sparse = len(layout.order) * isinstance(layout, SparseLayout)
    return Workshop(
        layout,
        growth,
        pool[: n_slots * n_cells].reshape(n_slots, n_cells),
        make_scratch(n_threads, most_bins),
        aligned_empty((n_threads, SCRATCH_WORDS), np.int64),
        aligned_empty((n_threads, *CEILINGS_SHAPE), np.float32),
        2.0 ** fine_bits(shard.n_rows),
        shard.n_rows - shard.n_own,
        2 * growth.least_rows * shard.is_whole,
        make_sheets(n_threads, most_bins, max(limit, 0), n_sparse),
        limit,
    )


def _exchanges(
    shard: Shard, schedule: Schedule, shop: Workshop, tally: Tally | None
) -> tuple[Step, Step]:
    pools = [shop.pool] if tally is None else [shop.pool, tally.counts.view(np.int64)]  # two a word
    sums = [partial(share_histograms, shard.crew, schedule, pool) for pool in pools]
    return partial(share_leads, shard.crew, schedule), in_order(sums)


def _choose_room(layout: Layout, growth: Growth, shard: Shard, division: Division) -> Room:
    """It is the same at every worker, or they would open different nodes."""
    n_affordable = POOL_BYTES // (8 * LINE * int(layout.group_starts[-1]))
    most_parts = max(shard.crew.gather(division.n_parts))
    if growth.max_leaves:
        n_large = max(shard.crew.gather(shard.n_own // part_rows(layout)))
        return _best_first_room(growth.max_leaves, n_large, n_affordable, most_parts)
    if shard.is_whole:
        return _depth_first_room(division.n_threads, growth, n_affordable, most_parts)
    return _shared_room(growth, shard.n_rows, n_affordable, most_parts)


def _unplanned() -> None:
    raise AssertionError("the plan asks for a launch that was not compiled")


def grower(team: Team, layout: Layout, growth: Growth, shard: Shard) -> Program:
    """A launch that no plan of this fit can ask for is not compiled."""
    division = _division(team.size, layout)
    room = _choose_room(layout, growth, shard, division)
    shop, tally = _make_workshop(team.size, layout, growth, room.n_slots, shard), None
    if growth.least_rows > 1:
        tally = Tally(
            np.empty((room.n_slots, shop.pool.shape[1] // 2), np.int32), growth.least_rows
        )
    schedule = _make_schedule(layout, shard, room, division)
    unplanned: Step = _unplanned
    partitioning = building = searching = subtrees = unplanned
    if has_steps := room.n_alone < len(growth.trees.sizes):
        blocks = np.empty((team.size, partition.BLOCK_ROWS), np.int64)
        partitioning = team.launch(partition_piece, 0, shop, schedule, blocks)
        searching = team.launch(search_run, 0, shop, tally, schedule)
        if division.n_parts > 1 or not shard.is_whole:
            building = team.launch(build_part, 0, shop, tally, schedule)
    if room.height:
        stacks = Records.empty(np, Branch, team.size, room.height)
        splits = Records.empty(np, Split, team.size, 4)  # two in use, and a cache line apart
        subtrees = launch = team.launch(
            grow_subtree, 0, shop, tally, schedule.small, stacks, splits
        )
        if has_steps:
            launch.n_shares = 1  # the largest first
    if growth.max_leaves:
        front = best_first.make_front(growth.max_leaves)
        planning = team.launch(best_first.plan, 1, growth, schedule, front)
    else:
        planning = team.launch(plan, 1, growth, schedule)
    leads, sums = _exchanges(shard, schedule, shop, tally)
    steps = planning, partitioning, leads, building, sums, searching, subtrees  # PLAN to SUBTREES
    return Program(team, steps, schedule.tasks)
