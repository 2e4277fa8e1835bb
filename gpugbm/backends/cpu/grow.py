"""Growing a round's trees on the CPU: the team's steps, and the memory that they work in."""

import numpy as np

from gpugbm.backends.cpu import partition
from gpugbm.backends.cpu.bins import aligned_empty, group_count, slab_count
from gpugbm.backends.cpu.histogram import (
    LINE,
    Scratch,
    add_cells,
    build_slab,
    group_cells,
    make_layout,
    make_scratch,
)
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
from gpugbm.backends.cpu.subtree import (
    NO_NODE,
    Branch,
    Growth,
    entries_of,
    grow_subtree,
    search_children,
)
from gpugbm.backends.cpu.team import Team, share
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Dataset
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array, Records
from gpugbm.maths.splits import Split, no_split

# The pool stays under this, unless one depth-first path alone needs more.
POOL_BYTES = 512 << 20
SUBTREES_PER_THREAD = 4


def _partition_part(
    task: int, worker: int, growth: Growth, schedule: Schedule, n_parts: int, scratch: Array
) -> None:
    position, part = divmod(task, n_parts)
    parent = schedule.opening[position]
    if parent.node != NO_NODE:
        node = growth.trees.nodes[parent.output, parent.node]
        start, stop = share(parent.end - parent.begin, part, n_parts)
        partition_shared(
            entries_of(growth.gradients, parent, parent.depth)[start:stop],
            growth.layout.bins.columns[node.feature],
            node,
            schedule.cursors[position],
            scratch[worker],
            growth.gradients.entries[(parent.depth + 1) & 1, parent.output],
        )


def _build_part(
    task: int, worker: int, growth: Growth, schedule: Schedule, scratch: Scratch
) -> None:
    part, slab = divmod(task, slab_count(len(growth.layout.bins.columns)))
    position, histogram = schedule.parts[part, 0], growth.pool[schedule.parts[part, 1]]
    first, next_first = schedule.first_parts[position], schedule.first_parts[position + 1]
    small = opened_children(growth, schedule, position)[0]
    start, stop = share(small.end - small.begin, part - first, next_first - first)
    entries = entries_of(growth.gradients, small, small.depth)[start:stop]
    build_slab(
        entries, growth.gradients, small.output, growth.layout, slab, scratch, worker, histogram
    )


def _search_group(task: int, worker: int, growth: Growth, schedule: Schedule) -> None:
    position, group = divmod(task, schedule.splits.shape[1])
    small, large = opened_children(growth, schedule, position)
    cells = group_cells(growth.layout, growth.pool[small.slot], group, group + 1)
    for part in range(schedule.first_parts[position] + 1, schedule.first_parts[position + 1]):
        histogram = growth.pool[schedule.parts[part, 1]]
        add_cells(cells, group_cells(growth.layout, histogram, group, group + 1), 1)
    best = schedule.splits[position, group]
    best[0] = best[1] = no_split()
    search_children(growth, small, large, group, group + 1, best)


def _make_schedule(
    slots: range, width: int, n_groups: int, small_rows: int, target_parts: int, reserve: int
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
        splits=Records.empty(np, Split, width, n_groups, 2),
        small_rows=small_rows,
        target_parts=target_parts,
        reserve=reserve,
    )


class Grower:
    def __init__(
        self, team: Team, data: Dataset, gradients: Gradients, trees: Trees, max_depth: int
    ) -> None:
        (n_features, n_rows), n_outputs = data.bins.columns.shape, len(trees.sizes)
        layout, scratch = make_layout(data.bins, data.edges.n_bins), make_scratch(team.size)
        n_cells = int(layout.group_starts[-1]) * LINE
        self._n_slabs, self._n_groups = slab_count(n_features), group_count(n_features)
        self._n_pieces = 1 if team.size == 1 else 2 * team.size

        target_parts = -(-self._n_pieces // self._n_slabs)
        reserve = max_depth + target_parts
        height = min(max_depth, n_rows.bit_length()) + 1
        width = SUBTREES_PER_THREAD * team.size
        spare = POOL_BYTES // (8 * n_cells) - reserve
        if spare < team.size * height + width:
            # Histograms this large give the team enough to share at any node.
            height = small_rows = 0
        else:
            small_rows = n_rows if team.size == 1 else n_outputs * n_rows // width
        private = team.size * height
        n_slots = private + reserve + min(max(spare - private, 1), 3 * width)

        growth = Growth(
            layout, gradients, trees, aligned_empty((n_slots, n_cells), np.int64), max_depth
        )
        schedule = _make_schedule(
            range(private, n_slots), width, self._n_groups, small_rows, target_parts, reserve
        )
        blocks = np.empty((team.size, partition.BLOCK_ROWS), np.int64)
        stacks = Records.empty(np, Branch, team.size, height)
        splits = Records.empty(np, Split, team.size, 4)  # two in use, and a cache line apart
        self._counts = schedule.counts
        self._plan = team.launch(plan, 1, growth, schedule)
        self._partition = team.launch(_partition_part, 0, growth, schedule, self._n_pieces, blocks)
        self._build = team.launch(_build_part, 0, growth, schedule, scratch)
        self._search = team.launch(_search_group, 0, growth, schedule)
        self._subtrees = team.launch(
            grow_subtree, 0, growth, schedule.small, stacks, splits, scratch
        )

    def __call__(self) -> None:
        while True:
            self._plan()
            counts = self._counts.tolist()
            if counts[N_OPENING]:
                self._partition.run(counts[N_OPENING] * self._n_pieces)
                self._build.run(counts[N_PARTS] * self._n_slabs)
                self._search.run(counts[N_OPENING] * self._n_groups)
            elif counts[N_SUBTREES]:
                self._subtrees.run(counts[N_SUBTREES])
            else:
                return
