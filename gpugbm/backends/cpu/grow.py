"""Growing a round's trees on the CPU: the team's steps, and the memory that they work in."""

import numpy as np

from gpugbm.backends.cpu import partition
from gpugbm.backends.cpu.bins import aligned_empty
from gpugbm.backends.cpu.histogram import LINE, add_cells, group_cells, make_scratch
from gpugbm.backends.cpu.layouts import Layout, slab_count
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
from gpugbm.backends.cpu.split import OVERRUN, SCRATCH_WORDS
from gpugbm.backends.cpu.subtree import (
    NO_NODE,
    Branch,
    Workshop,
    build_slab,
    entries_of,
    grow_subtree,
    search_children,
)
from gpugbm.backends.cpu.team import Team, share
from gpugbm.backends.protocol import Growth, blocks_for
from gpugbm.backends.trees import ByNode
from gpugbm.compiler.arguments import Array, Records
from gpugbm.maths.splits import Split, no_split

# The pool stays under this, unless one depth-first path alone needs more.
POOL_BYTES = 512 << 20
SUBTREES_PER_THREAD = 4


def _partition_part(
    task: int, worker: int, shop: Workshop, schedule: Schedule, n_parts: int, scratch: Array
) -> None:
    (position, part), gradients = divmod(task, n_parts), shop.growth.gradients
    parent = schedule.opening[position]
    if parent.node != NO_NODE:
        start, stop = share(parent.end - parent.begin, part, n_parts)
        partition_shared(
            entries_of(gradients, parent, parent.depth)[start:stop],
            ByNode(shop.layout.bins, shop.growth.trees.nodes[parent.output, parent.node]),
            schedule.cursors[position],
            scratch[worker],
            gradients.entries[(parent.depth + 1) & 1, parent.output],
        )


def _build_part(task: int, worker: int, shop: Workshop, schedule: Schedule) -> None:
    part, slab = divmod(task, slab_count(shop.layout))
    position = schedule.parts[part, 0]
    first, next_first = schedule.first_parts[position], schedule.first_parts[position + 1]
    small = opened_children(shop.growth, schedule, position)[0]
    start, stop = share(small.end - small.begin, part - first, next_first - first)
    entries = entries_of(shop.growth.gradients, small, small.depth)[start:stop]
    build_slab(shop, worker, small.output, entries, slab, schedule.parts[part, 1])


def _search_run(task: int, worker: int, shop: Workshop, schedule: Schedule) -> None:
    starts, n_runs = shop.layout.group_starts, schedule.splits.shape[1]
    position, run = divmod(task, n_runs)
    first, stop = share(len(starts) - 1, run, n_runs)
    children = opened_children(shop.growth, schedule, position)
    cells = group_cells(starts, shop.pool[children[0].slot], first, stop)
    for part in range(schedule.first_parts[position] + 1, schedule.first_parts[position + 1]):
        add_cells(cells, group_cells(starts, shop.pool[schedule.parts[part, 1]], first, stop), 1)
    best = schedule.splits[position, run]
    best[0] = best[1] = no_split()
    search_children(shop, worker, children, first, stop, best)


def _make_schedule(
    slots: range, width: int, n_runs: int, small_rows: int, target_parts: int, reserve: int
) -> Schedule:
    counts = np.zeros(N_COUNTS, np.int64)
    counts[N_FREE] = len(slots)
    return Schedule(
        counts,
        large=Records.empty(np, Branch, len(slots)),
        small=Records.empty(np, Branch, len(slots)),
        free=np.array(slots[::-1], np.int64),
        opening=Records.empty(np, Branch, width),
        cursors=np.empty((width, 8), np.int64),
        first_parts=np.empty(width + 1, np.int64),
        parts=np.empty((width + target_parts, 2), np.int64),
        splits=Records.empty(np, Split, width, n_runs, 2),
        small_rows=small_rows,
        target_parts=target_parts,
        reserve=reserve,
    )


class Grower:
    def __init__(self, team: Team, layout: Layout, growth: Growth) -> None:
        n_outputs, n_rows = growth.gradients.derivatives.shape
        n_cells, self._n_slabs = int(layout.group_starts[-1]) * LINE, slab_count(layout)
        self._n_pieces = 1 if team.size == 1 else 2 * team.size
        self._n_runs = min(len(layout.group_starts) - 1, self._n_pieces)

        target_parts = blocks_for(self._n_pieces, self._n_slabs)
        reserve = growth.max_depth + target_parts
        height = min(growth.max_depth, n_rows.bit_length()) + 1
        width = SUBTREES_PER_THREAD * team.size
        spare = POOL_BYTES // (8 * n_cells) - reserve
        if spare < team.size * height + width:
            # Histograms this large give the team enough to share at any node.
            height = small_rows = 0
        else:
            small_rows = n_rows if team.size == 1 else n_outputs * n_rows // width
        private = team.size * height
        n_slots = private + reserve + min(max(spare - private, 1), 3 * width)

        pool = aligned_empty((n_slots * n_cells + OVERRUN,), np.int64)
        pool = pool[:-OVERRUN].reshape(n_slots, n_cells)
        search_scratch = aligned_empty((team.size, SCRATCH_WORDS), np.int64)
        shop = Workshop(layout, growth, pool, make_scratch(team.size), search_scratch)
        schedule = _make_schedule(
            range(private, n_slots), width, self._n_runs, small_rows, target_parts, reserve
        )
        blocks = np.empty((team.size, partition.BLOCK_ROWS), np.int64)
        stacks = Records.empty(np, Branch, team.size, height)
        splits = Records.empty(np, Split, team.size, 4)  # two in use, and a cache line apart
        self._counts = schedule.counts
        self._plan = team.launch(plan, 1, growth, schedule)
        self._partition = team.launch(_partition_part, 0, shop, schedule, self._n_pieces, blocks)
        self._build = team.launch(_build_part, 0, shop, schedule)
        self._search = team.launch(_search_run, 0, shop, schedule)
        self._subtrees = team.launch(grow_subtree, 0, shop, schedule.small, stacks, splits)

    def __call__(self) -> None:
        while True:
            self._plan()
            counts = self._counts.tolist()
            if counts[N_OPENING]:
                self._partition.run(counts[N_OPENING] * self._n_pieces)
                self._build.run(counts[N_PARTS] * self._n_slabs)
                self._search.run(counts[N_OPENING] * self._n_runs)
            elif counts[N_SUBTREES]:
                self._subtrees.run(counts[N_SUBTREES])
            else:
                return
