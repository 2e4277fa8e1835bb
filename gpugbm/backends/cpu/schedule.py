"""Which nodes the CPU's threads work on next.

Large nodes are opened by the whole team, a *step* at a time: partition, histogram, search. Small
ones wait until there are enough to give each thread whole subtrees.
"""

from typing import Any, NamedTuple

from gpugbm.backends.cpu.subtree import NO_NODE, Branch, children_of, settle
from gpugbm.backends.protocol import Growth
from gpugbm.compiler.arguments import Array
from gpugbm.maths.splits import better_split, no_split

# Words of `Schedule.counts`.
N_LARGE, N_SMALL, N_FREE, N_ROOTS, N_OPENING, N_PARTS, N_SUBTREES, N_COUNTS = range(8)

LEAST_PART_ROWS = 2048
LEAD = 2  # the word of a node's cursors that `children_of` takes as its lead


class Schedule(NamedTuple):
    counts: Array
    large: Array  # Branch: a stack of split nodes for the team
    small: Array  # Branch: split nodes for one thread each, the largest first
    free: Array  # a stack of unused pool slots
    opening: Array  # Branch: this step's parents. The number ~n stands above node n alone.
    cursors: Array  # (opening, 8): see `partition_shared`
    first_parts: Array  # (opening + 1,): a child's rows are summed in parts, a slot each
    parts: Array  # (parts, 2): the position in `opening`, and the slot
    splits: Array  # Split, (opening, runs of groups, 2): for the small and the large child
    small_rows: int  # the most rows of a small node
    target_parts: int
    reserve: int  # slots that let the team finish any one node depth first


def opened_children(growth: Growth, schedule: Schedule, position: int) -> tuple[Branch, Branch]:
    parent, slot = schedule.opening[position], schedule.parts[schedule.first_parts[position], 1]
    if parent.node < 0:
        return Branch(
            parent.output, ~parent.node, parent.depth, parent.begin, parent.end, slot
        ), parent
    cursors = schedule.cursors[position]
    return children_of(growth.trees, parent, cursors[0], cursors[LEAD], slot)


def release(schedule: Schedule, slot: int) -> None:
    schedule.free[schedule.counts[N_FREE]] = slot
    schedule.counts[N_FREE] += 1


def _enqueue(schedule: Schedule, branch: Branch) -> None:
    counts, small, size = schedule.counts, schedule.small, branch.end - branch.begin
    if size > schedule.small_rows:
        schedule.large[counts[N_LARGE]] = branch
        counts[N_LARGE] += 1
        return
    position = counts[N_SMALL]
    while position > 0 and small[position - 1].end - small[position - 1].begin < size:
        small[position] = small[position - 1]
        position -= 1
    small[position] = branch
    counts[N_SMALL] += 1


def collect(growth: Growth, schedule: Schedule, keep: Any, keeper: Any) -> None:
    """Take in the last step or the last subtrees. `keep(keeper, branch)` gets the nodes to open."""
    counts = schedule.counts
    for position in range(counts[N_SUBTREES]):
        release(schedule, schedule.small[position].slot)
    for position in range(counts[N_OPENING]):
        for part in range(schedule.first_parts[position] + 1, schedule.first_parts[position + 1]):
            release(schedule, schedule.parts[part, 1])
        children = opened_children(growth, schedule, position)
        # The smaller child comes last, and so is opened first.
        for child in range(int(children[1].node >= 0), -1, -1):
            best = no_split()
            for run in range(schedule.splits.shape[1]):
                best = better_split(best, schedule.splits[position, run, child])
            if settle(growth, children[child], best):
                keep(keeper, children[child])
            else:
                release(schedule, children[child].slot)
    counts[N_SUBTREES] = counts[N_OPENING] = 0


def _choose_parents(schedule: Schedule, cursors: Array) -> int:
    counts, count = schedule.counts, 0
    while count < len(schedule.opening):
        must_advance = count == 0 and counts[N_SMALL] == 0
        if counts[N_FREE] - count <= schedule.reserve and not must_advance:
            break
        if counts[N_LARGE]:
            counts[N_LARGE] -= 1
            schedule.opening[count] = schedule.large[counts[N_LARGE]]
        elif counts[N_ROOTS] < len(cursors):
            output = counts[N_ROOTS]
            schedule.opening[count] = Branch(output, NO_NODE, 0, 0, cursors[output, 0], 0)
            counts[N_ROOTS] += 1
        else:
            break
        count += 1
    return count


def divide_into_parts(schedule: Schedule, count: int) -> None:
    counts, total_rows, part = schedule.counts, 0, 0
    for position in range(count):
        total_rows += schedule.opening[position].end - schedule.opening[position].begin
    for position in range(count):
        parent = schedule.opening[position]
        schedule.cursors[position, 0], schedule.cursors[position, 1] = parent.begin, parent.end
        schedule.first_parts[position] = part
        rows = parent.end - parent.begin
        fair = (rows * schedule.target_parts + total_rows // 2) // max(total_rows, 1)
        for _ in range(max(min(fair, rows // LEAST_PART_ROWS), 1)):
            counts[N_FREE] -= 1
            schedule.parts[part, 0], schedule.parts[part, 1] = (
                position,
                schedule.free[counts[N_FREE]],
            )
            part += 1
    schedule.first_parts[count] = counts[N_PARTS] = part


def plan(task: int, worker: int, growth: Growth, schedule: Schedule) -> None:
    """Set up a step, or else a batch of subtrees. With neither, the round's trees are grown."""
    counts = schedule.counts
    collect(growth, schedule, _enqueue, schedule)
    counts[N_OPENING] = _choose_parents(schedule, growth.gradients.cursors)
    if counts[N_OPENING]:
        divide_into_parts(schedule, counts[N_OPENING])
    elif counts[N_SMALL]:
        counts[N_SUBTREES], counts[N_SMALL] = counts[N_SMALL], 0
    else:
        counts[N_ROOTS] = 0
