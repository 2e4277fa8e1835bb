"""Which nodes the CPU's threads work on next.

Large nodes are opened by the whole team, a *step* at a time: partition, histogram, search. Small
ones wait until there are enough to give each thread whole subtrees.
"""

from typing import Any, NamedTuple

from gpugbm.backends.cpu.subtree import NO_SLOT, Branch, above_root, children_of, settle
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Growth
from gpugbm.compiler.arguments import Array
from gpugbm.maths.splits import better_split, no_split

# Words of `Schedule.counts`.
N_LARGE, N_SMALL, N_FREE, N_ROOTS, N_OPENING, N_PIECES, N_SUBTREES, N_COUNTS = range(8)
# The launches of a turn of the `Program` that grows trees. A plan sets their numbers of tasks.
PLAN, PARTITION, SHARE_LEADS, BUILD, SHARE_SUMS, SEARCH, SUBTREES, AGAIN = range(8)

LEAST_PIECE_ROWS = 2048
LEAD = 2  # the word of a node's cursors that `children_of` takes as its lead


class Schedule(NamedTuple):
    counts: Array
    tasks: Array  # by launch
    large: Array  # Branch: a stack of split nodes for the team
    small: Array  # Branch: split nodes for one thread each, the largest first
    free: Array  # a stack of unused pool slots
    opening: Array  # Branch: this step's parents
    cursors: Array  # (opening, 8): see `partition_shared`
    first_parts: Array  # (opening + 1,): a child's rows are summed in parts, a slot each
    parts: Array  # (parts, 2): the position in `opening`, and the slot
    splits: Array  # Split, (opening, runs of groups, 2): for the small and the large child
    n_alone: int  # so many of the trees are each grown by one thread
    small_rows: int  # the most rows of a small node
    part_rows: int  # the least rows of a node for each part
    target_parts: int
    build_runs: int  # of groups, in each part
    n_threads: int
    is_shared: int  # 1 with other workers
    reserve: int  # slots that let the team finish any one node depth first


def opened_children(growth: Growth, schedule: Schedule, position: int) -> tuple[Branch, Branch]:
    parent, slot = schedule.opening[position], schedule.parts[schedule.first_parts[position], 1]
    cursors = schedule.cursors[position]
    return children_of(growth.trees, parent, cursors[0], cursors[LEAD], slot)


def is_built_apart(schedule: Schedule, position: int) -> bool:
    """If not, a run of groups is built by the thread that searches it, and stays in its cache."""
    n_parts = schedule.first_parts[position + 1] - schedule.first_parts[position]
    return n_parts + schedule.is_shared > 1


def release(schedule: Schedule, slot: int) -> None:
    if slot != NO_SLOT:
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
    for launch in range(PLAN + 1, AGAIN + 1):
        schedule.tasks[launch] = 0


def _choose_parents(schedule: Schedule, gradients: Gradients) -> int:
    counts, count = schedule.counts, 0
    while count < len(schedule.opening):
        must_advance = count == 0 and counts[N_SMALL] == 0
        if counts[N_FREE] - count <= schedule.reserve and not must_advance:
            break
        if counts[N_LARGE]:
            counts[N_LARGE] -= 1
            schedule.opening[count] = schedule.large[counts[N_LARGE]]
        elif counts[N_ROOTS] < len(gradients.cursors):
            schedule.opening[count] = above_root(gradients, counts[N_ROOTS])
            counts[N_ROOTS] += 1
        else:
            break
        count += 1
    return count


def _take_slots(schedule: Schedule, position: int, n_parts: int) -> None:
    first = schedule.first_parts[position]
    for part in range(first, first + n_parts):
        schedule.counts[N_FREE] -= 1
        schedule.parts[part, 0] = position
        schedule.parts[part, 1] = schedule.free[schedule.counts[N_FREE]]
    schedule.first_parts[position + 1] = first + n_parts


def set_up_step(schedule: Schedule, count: int) -> None:
    """For the first `count` of `schedule.opening`."""
    tasks, total_rows, n_moved = schedule.tasks, 0, 0
    for position in range(count):
        parent = schedule.opening[position]
        total_rows += parent.end - parent.begin
        n_moved += (parent.end - parent.begin + 1) * int(parent.node >= 0)
        schedule.cursors[position, 0], schedule.cursors[position, 1] = parent.begin, parent.end
    n_runs, any_apart = schedule.splits.shape[1], False
    for position in range(count):
        rows = schedule.opening[position].end - schedule.opening[position].begin
        fair = (rows * schedule.target_parts + total_rows // 2) // max(total_rows, 1)
        _take_slots(schedule, position, max(min(fair, rows // schedule.part_rows), 1))
        any_apart |= is_built_apart(schedule, position)
    n_pieces = max(min(n_moved // (count * LEAST_PIECE_ROWS), schedule.n_threads), 1)
    schedule.counts[N_OPENING], schedule.counts[N_PIECES] = count, n_pieces
    tasks[PARTITION] = count * n_pieces * int(n_moved > 0)
    tasks[BUILD] = schedule.first_parts[count] * schedule.build_runs * int(any_apart)
    tasks[SHARE_LEADS] = tasks[SHARE_SUMS] = schedule.is_shared
    tasks[SEARCH], tasks[AGAIN] = count * n_runs, 1


def plan(task: int, worker: int, growth: Growth, schedule: Schedule) -> None:
    """Set up a step, or else a batch of subtrees. With neither, the round's trees are grown."""
    counts = schedule.counts
    collect(growth, schedule, _enqueue, schedule)
    while counts[N_ROOTS] < schedule.n_alone:
        schedule.small[counts[N_ROOTS]] = above_root(growth.gradients, counts[N_ROOTS])
        counts[N_ROOTS] = counts[N_SMALL] = counts[N_ROOTS] + 1
    count = _choose_parents(schedule, growth.gradients)
    if count:
        set_up_step(schedule, count)
    elif counts[N_SMALL]:
        counts[N_SUBTREES] = schedule.tasks[SUBTREES] = counts[N_SMALL]
        counts[N_SMALL], schedule.tasks[AGAIN] = 0, 1
    else:
        counts[N_ROOTS] = 0
