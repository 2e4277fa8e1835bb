"""The tasks of a step, in which the whole team opens some nodes."""

from gpugbm.backends.cpu.bins import Groups
from gpugbm.backends.cpu.board import share
from gpugbm.backends.cpu.layouts import slab_from
from gpugbm.backends.cpu.partition import partition_node, partition_shared
from gpugbm.backends.cpu.schedule import (
    N_OPENING,
    N_PIECES,
    Schedule,
    is_built_apart,
    opened_children,
)
from gpugbm.backends.cpu.subtree import (
    Workshop,
    add_slot,
    build_slab,
    count_thin,
    entries_of,
    partition_branch,
    search_children,
)
from gpugbm.backends.trees import ByNode
from gpugbm.compiler.arguments import Array
from gpugbm.maths.counts import Tally


def partition_piece(
    task: int, worker: int, shop: Workshop, schedule: Schedule, scratch: Array
) -> None:
    n_pieces, gradients = schedule.counts[N_PIECES], shop.growth.gradients
    position, piece = divmod(task, n_pieces)
    parent, cursors = schedule.opening[position], schedule.cursors[position]
    if parent.node < 0:
        return
    if n_pieces == 1:
        cursors[0] = partition_branch(shop, parent)
        return
    entries = entries_of(gradients, parent, parent.depth)
    start, stop = share(len(entries), piece, n_pieces)
    router = ByNode(shop.layout.bins, shop.growth.trees.nodes[parent.output, parent.node])
    out = gradients.entries[(parent.depth + 1) & 1, parent.output]
    partition_shared(entries[start:stop], partition_node, router, cursors, scratch[worker], out)


def _run_of(shop: Workshop, run: int, n_runs: int) -> Groups:
    first, stop = share(len(shop.layout.group_starts) - 1, run, n_runs)
    return Groups(first, stop)


def build_part(
    task: int, worker: int, shop: Workshop, tally: Tally | None, schedule: Schedule
) -> None:
    part, run = divmod(task, schedule.build_runs)
    position, slot = schedule.parts[part, 0], schedule.parts[part, 1]
    children = opened_children(shop.growth, schedule, position)
    if not is_built_apart(schedule, position) or count_thin(shop, children):
        return
    small, first_part = children[0], schedule.first_parts[position]
    n_parts = schedule.first_parts[position + 1] - first_part
    begin, end = share(small.end - small.begin, part - first_part, n_parts)
    entries = entries_of(shop.growth.gradients, small, small.depth)[begin:end]
    first, stop = _run_of(shop, run, schedule.build_runs)
    while first < stop:
        slab = slab_from(shop.layout, first, stop)
        build_slab(shop, tally, worker, small.output, entries, slab, slot)
        first = slab.stop


def search_run(
    task: int, worker: int, shop: Workshop, tally: Tally | None, schedule: Schedule
) -> None:
    run, position = divmod(task, schedule.counts[N_OPENING])  # a thread keeps to its own groups
    groups = _run_of(shop, run, schedule.splits.shape[1])
    children = opened_children(shop.growth, schedule, position)
    if not count_thin(shop, children):
        for part in range(schedule.first_parts[position] + 1, schedule.first_parts[position + 1]):
            add_slot(shop, tally, children[0].slot, schedule.parts[part, 1], groups, 1)
    is_built, best = is_built_apart(schedule, position), schedule.splits[position, run]
    search_children(shop, tally, worker, children, groups, is_built, best)
