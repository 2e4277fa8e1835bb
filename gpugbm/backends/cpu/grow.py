"""Growing a round's trees on the CPU: the team's steps, and the memory that they work in."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu import best_first, partition
from gpugbm.backends.cpu.bins import aligned_empty
from gpugbm.backends.cpu.counts import add_counts
from gpugbm.backends.cpu.exchange import share_histograms, share_leads
from gpugbm.backends.cpu.histogram import LINE, add_cells, group_cells, make_scratch
from gpugbm.backends.cpu.layouts import Layout, SparseLayout, slab_count, thin_limit
from gpugbm.backends.cpu.partition import partition_shared
from gpugbm.backends.cpu.schedule import (
    N_COUNTS,
    N_FREE,
    N_OPENING,
    N_PARTS,
    N_SUBTREES,
    Schedule,
    opened_children,
    plan,
)
from gpugbm.backends.cpu.split import SCRATCH_WORDS
from gpugbm.backends.cpu.subtree import (
    Branch,
    Workshop,
    build_slab,
    count_thin,
    entries_of,
    grow_subtree,
    partition_branch,
    search_children,
    search_thin,
)
from gpugbm.backends.cpu.team import Team, share
from gpugbm.backends.cpu.thin import make_sheets
from gpugbm.backends.protocol import Growth, Step, blocks_for, in_order
from gpugbm.backends.shards import Shard
from gpugbm.backends.trees import ByNode
from gpugbm.compiler.arguments import Array, Records
from gpugbm.maths.counts import Tally
from gpugbm.maths.splits import Split, no_split

# The pool stays under this, unless one depth-first path alone needs more.
POOL_BYTES = 512 << 20
SUBTREES_PER_THREAD = 2
SHARED_WIDTH = 128  # nodes in a step, where each step waits for other workers


def _partition_part(
    task: int, worker: int, shop: Workshop, schedule: Schedule, n_parts: int, scratch: Array
) -> None:
    (position, part), gradients = divmod(task, n_parts), shop.growth.gradients
    parent = schedule.opening[position]
    if parent.node < 0:
        return
    entries, cursors = entries_of(gradients, parent, parent.depth), schedule.cursors[position]
    if n_parts == 1:
        cursors[0] = partition_branch(shop, parent)
        return
    start, stop = share(len(entries), part, n_parts)
    router = ByNode(shop.layout.bins, shop.growth.trees.nodes[parent.output, parent.node])
    out = gradients.entries[(parent.depth + 1) & 1, parent.output]
    partition_shared(entries[start:stop], router, cursors, scratch[worker], out)


def _build_part(
    task: int, worker: int, shop: Workshop, tally: Tally | None, schedule: Schedule
) -> None:
    part, slab = divmod(task, slab_count(shop.layout))
    position = schedule.parts[part, 0]
    first, next_first = schedule.first_parts[position], schedule.first_parts[position + 1]
    children, best = opened_children(shop.growth, schedule, position), schedule.splits[position, 0]
    small, n_thin = children[0], count_thin(shop, children)
    if part == first and slab == 0:
        best[0] = best[1] = no_split()
        search_thin(shop, worker, children, n_thin, best)
    if n_thin:
        return
    start, stop = share(small.end - small.begin, part - first, next_first - first)
    entries = entries_of(shop.growth.gradients, small, small.depth)[start:stop]
    build_slab(shop, tally, worker, small.output, entries, slab, schedule.parts[part, 1])


def _search_run(
    task: int, worker: int, shop: Workshop, tally: Tally | None, schedule: Schedule
) -> None:
    starts, n_runs = shop.layout.group_starts, schedule.splits.shape[1]
    position, run = divmod(task, n_runs)
    first, stop = share(len(starts) - 1, run, n_runs)
    children = opened_children(shop.growth, schedule, position)
    cells, n_thin = (
        group_cells(starts, shop.pool[children[0].slot], first, stop),
        count_thin(shop, children),
    )
    first_part, stop_part = schedule.first_parts[position], schedule.first_parts[position + 1]
    for part in range(first_part + 1, 0 if n_thin else stop_part):
        add_cells(cells, group_cells(starts, shop.pool[schedule.parts[part, 1]], first, stop), 1)
        if tally is not None:
            add_counts(tally, children[0].slot, schedule.parts[part, 1], starts, first, stop, 1)
    best = schedule.splits[position, run]
    if run:  # the first run's has the thin children's
        best[0] = best[1] = no_split()
    search_children(shop, tally, worker, children, n_thin, first, stop, best)


class Room(NamedTuple):
    """How the pool's slots are shared out."""

    n_slots: int
    height: int  # each thread's own, for its subtrees
    width: int  # the most nodes in a step
    small_rows: int
    reserve: int


def _depth_first_room(n_threads: int, growth: Growth, n_affordable: int, n_parts: int) -> Room:
    n_outputs, n_rows = growth.gradients.derivatives.shape
    height, width = min(growth.max_depth, n_rows.bit_length()) + 1, SUBTREES_PER_THREAD * n_threads
    reserve = height + n_parts
    spare = n_affordable - reserve
    if spare < n_threads * height + width:
        # Histograms this large give the team enough to share at any node.
        height = small_rows = 0
    else:
        small_rows = n_rows if n_threads == 1 else n_outputs * n_rows // width
    private = n_threads * height
    n_slots = private + reserve + min(max(spare - private, 1), 3 * width)
    return Room(n_slots, height, width, small_rows, reserve)


def _shared_room(growth: Growth, n_rows: int, n_affordable: int, n_parts: int) -> Room:
    """With other workers, no node is small enough for a thread to go on alone."""
    height = min(growth.max_depth, n_rows.bit_length()) + 1
    reserve, n_nodes = height + n_parts, math.prod(growth.trees.nodes.shape)
    n_spare = min(max(n_affordable - reserve, 1), height * SHARED_WIDTH, n_nodes)
    return Room(reserve + n_spare, 0, SHARED_WIDTH, -1, reserve)


def _best_first_room(max_leaves: int, n_affordable: int, n_parts: int) -> Room:
    return Room(n_parts + max(min(max_leaves, n_affordable - n_parts), 2), 0, 1, 0, n_parts)


def _make_schedule(slots: range, room: Room, n_runs: int, target_parts: int) -> Schedule:
    counts = np.zeros(N_COUNTS, np.int64)
    counts[N_FREE] = len(slots)
    return Schedule(
        counts,
        large=Records.empty(np, Branch, len(slots)),
        small=Records.empty(np, Branch, len(slots)),
        free=np.array(slots[::-1], np.int64),
        opening=Records.empty(np, Branch, room.width),
        cursors=np.zeros((room.width, 8), np.int64),
        first_parts=np.empty(room.width + 1, np.int64),
        parts=np.empty((room.width + target_parts, 2), np.int64),
        splits=Records.empty(np, Split, room.width, n_runs, 2),
        small_rows=room.small_rows,
        target_parts=target_parts,
        reserve=room.reserve,
    )


def _make_workshop(
    n_threads: int, layout: Layout, growth: Growth, n_slots: int, shard: Shard
) -> Workshop:
    n_cells, most_bins = (
        int(layout.group_starts[-1]) * LINE,
        int(np.diff(layout.group_starts).max()),
    )
    pool = aligned_empty((n_slots * n_cells + most_bins * LINE,), np.int64)
    limit = thin_limit(layout) if shard.is_whole and growth.least_rows == 1 else -1
    n_sparse = len(layout.order) * isinstance(layout, SparseLayout)
    return Workshop(
        layout,
        growth,
        pool[: n_slots * n_cells].reshape(n_slots, n_cells),
        make_scratch(n_threads, most_bins),
        aligned_empty((n_threads, SCRATCH_WORDS), np.int64),
        2 * growth.least_rows * shard.is_whole,
        make_sheets(n_threads, most_bins, max(limit, 0), n_sparse),
        limit,
    )


def _exchanges(
    shard: Shard, schedule: Schedule, shop: Workshop, tally: Tally | None
) -> tuple[Step, Step]:
    if shard.is_whole:
        return in_order([]), in_order([])
    pools = [shop.pool] if tally is None else [shop.pool, tally.counts.view(np.int64)]  # two a word
    sums = [partial(share_histograms, shard.crew, schedule, pool) for pool in pools]
    return partial(share_leads, shard.crew, schedule), in_order(sums)


class Grower:
    def __init__(self, team: Team, layout: Layout, growth: Growth, shard: Shard) -> None:
        n_cells, self._n_slabs = int(layout.group_starts[-1]) * LINE, slab_count(layout)
        self._n_pieces = 1 if team.size == 1 else 2 * team.size
        self._n_runs = min(len(layout.group_starts) - 1, self._n_pieces)
        n_parts = blocks_for(self._n_pieces, self._n_slabs)
        n_affordable = POOL_BYTES // (8 * n_cells)
        most_parts = max(shard.crew.gather(n_parts))
        if growth.max_leaves:
            room = _best_first_room(growth.max_leaves, n_affordable, most_parts)
        elif shard.is_whole:
            room = _depth_first_room(team.size, growth, n_affordable, n_parts)
        else:
            room = _shared_room(growth, shard.n_rows, n_affordable, most_parts)

        shop, tally = _make_workshop(team.size, layout, growth, room.n_slots, shard), None
        if growth.least_rows > 1:
            tally = Tally(np.empty((room.n_slots, n_cells // 2), np.int32), growth.least_rows)
        shared_slots = range(team.size * room.height, room.n_slots)
        schedule = _make_schedule(shared_slots, room, self._n_runs, n_parts)
        blocks = np.empty((team.size, partition.BLOCK_ROWS), np.int64)
        self._counts = schedule.counts
        self._share_leads, self._share_sums = _exchanges(shard, schedule, shop, tally)
        self._partition = team.launch(_partition_part, 0, shop, schedule, self._n_pieces, blocks)
        self._build = team.launch(_build_part, 0, shop, tally, schedule)
        self._search = team.launch(_search_run, 0, shop, tally, schedule)
        if growth.max_leaves:
            front = best_first.make_front(growth.max_leaves)
            self._plan = team.launch(best_first.plan, 1, growth, schedule, front)
            return
        stacks = Records.empty(np, Branch, team.size, room.height)
        splits = Records.empty(np, Split, team.size, 4)  # two in use, and a cache line apart
        self._plan = team.launch(plan, 1, growth, schedule)
        self._subtrees = team.launch(grow_subtree, 0, shop, tally, schedule.small, stacks, splits)

    def __call__(self) -> None:
        while True:
            self._plan()
            counts = self._counts.tolist()
            if counts[N_OPENING]:
                self._partition.run(counts[N_OPENING] * self._n_pieces)
                self._share_leads()
                self._build.run(counts[N_PARTS] * self._n_slabs)
                self._share_sums()
                self._search.run(counts[N_OPENING] * self._n_runs)
            elif counts[N_SUBTREES]:
                self._subtrees.run(counts[N_SUBTREES])
            else:
                return
