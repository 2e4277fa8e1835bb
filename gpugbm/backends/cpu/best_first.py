"""The CPU's plan under `max_leaves`: the team opens the best waiting split, one tree at a time."""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.best_first import is_split, take_top
from gpugbm.backends.cpu.schedule import (
    N_FREE,
    N_ROOTS,
    Schedule,
    collect,
    release,
    set_up_step,
)
from gpugbm.backends.cpu.subtree import NO_SLOT, Branch, above_root, closed_branch
from gpugbm.backends.protocol import Growth
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array, Records

N_WAITING, N_TAKEN = range(2)


class Front(NamedTuple):
    counts: Array
    heap: Array
    branches: Array  # Branch, by node: with a negative depth unless the node is yet to be opened


def make_front(max_leaves: int) -> Front:
    branches = Records.empty(np, Branch, 4 * max_leaves)
    branches.words.fill(-1)
    return Front(np.zeros(2, np.int64), np.empty(max_leaves, np.int64), branches)


def _keep(front: Front, branch: Branch) -> None:
    front.branches[branch.node] = branch


def _is_unopened(front: Front, node: int) -> bool:
    return front.branches[node].depth >= 0


def _claim(front: Front, node: int) -> Branch:
    branch = front.branches[node]
    front.branches[node] = closed_branch()
    return branch


def _drop_histogram(front: Front, schedule: Schedule, node: int) -> None:
    output, _, depth, begin, end, slot = front.branches[node]
    if _is_unopened(front, node) and slot != NO_SLOT:
        release(schedule, slot)
        front.branches[node] = Branch(output, ~node, depth, begin, end, NO_SLOT)


def _has_more(draft: Trees, output: int, front: Front) -> bool:
    """Take splits until the best one needs opening. The last of a tree never does."""
    counts, heap = front.counts, front.heap
    while (
        counts[N_WAITING] and counts[N_TAKEN] < len(heap) - 2 and is_split(draft, output, heap[0])
    ):
        if _is_unopened(front, heap[0]):
            return True
        counts[N_WAITING] = take_top(draft, output, heap, counts[N_WAITING])
        counts[N_TAKEN] += 1
    return False


def plan(task: int, worker: int, growth: Growth, schedule: Schedule, front: Front) -> None:
    """Set up a step. With none, the round's drafts are grown."""
    counts, output = schedule.counts, schedule.counts[N_ROOTS] - 1
    collect(growth, schedule, _keep, front)
    if output >= 0 and _has_more(growth.trees, output, front):
        position = front.counts[N_WAITING] - 1
        while counts[N_FREE] < schedule.reserve and position:  # the least promising give way
            _drop_histogram(front, schedule, front.heap[position])
            position -= 1
        schedule.opening[0] = _claim(front, front.heap[0])
    else:
        for node in range(growth.trees.sizes[output] if output >= 0 else 0):
            _drop_histogram(front, schedule, node)
            _claim(front, node)
        output += 1
        if output == len(growth.trees.sizes):
            counts[N_ROOTS] = 0
            return
        schedule.opening[0] = above_root(growth.gradients, output)
        counts[N_ROOTS], front.counts[N_WAITING], front.counts[N_TAKEN] = output + 1, 1, 0
        front.heap[0] = 0
    set_up_step(schedule, 1)
