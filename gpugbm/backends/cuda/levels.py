"""How the kernels of one level find their nodes, without the host knowing the tree.

A level's nodes are consecutive in each tree, siblings side by side. A *unit* is one tree's place
for a pair of siblings; there are `width` for each tree, and the kernels skip those not in use.
A root is the only child of its unit.
"""

from typing import NamedTuple

from gpugbm.backends.best_first import Selection, first_splits, is_split
from gpugbm.backends.cuda.bins import GROUP
from gpugbm.backends.cuda.warps import lane_index
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array, Int32
from gpugbm.compiler.primitives import WARP, atomic_add, shuffle

ABSENT = BUILT = -1


class Family(NamedTuple):
    """A pair of siblings: their parent and its entries."""

    parent: Int32  # ABSENT if neither may split
    begin: Int32
    end: Int32
    wanted: Int32  # 0 once the parent is known to be outside the best-first tree


class Stretch(NamedTuple):
    """One block's share of a node's entries."""

    output: Int32
    target: Int32  # a histogram's slot, or the node to partition
    begin: Int32
    end: Int32


class Queue(NamedTuple):
    """Work that one kernel lists for the next, whose grid is large enough for any length."""

    length: Array  # (1,)
    stretches: Array
    stretch_rows: int

    def is_alone(self, position: int) -> bool:
        """Whether no other stretch has its target. A target's stretches are consecutive."""
        target, last = self.stretches[position].target, self.length[0] - 1
        is_first = position == 0 or self.stretches[position - 1].target != target
        return is_first and (position == last or self.stretches[position + 1].target != target)


class Frontier(NamedTuple):
    level_starts: Array  # (max_depth + 1, outputs): the first node at each depth
    families: Array  # Family, (outputs, pairs); the pair with left node k is at k // 2
    cursors: Array  # int32, (outputs, 2 * pairs): the ends of what partitioning has yet to fill
    root_cursors: Array  # `Gradients.cursors`
    leads: Array  # by unit: how many more of all workers' rows go left than right; empty if alone


class Level(NamedTuple):
    """Some units of one depth. Child c of the unit `first_unit + u` has the slot 2 * u + c."""

    depth: int
    width: int
    first_unit: int
    parent_width: int  # 0 if the parents' histograms are not at hand to subtract from


class Pool(NamedTuple):
    """Histograms. A slot has *lines* of GROUP (gradient, hessian) pairs: one bin of a group."""

    cells: Array  # Sums, (slots, lines * GROUP)
    words: Array  # the same memory as int64, (slots, 2 * lines * GROUP)
    totals: Array  # (slots, 2), for sparse rows
    group_starts: Array  # (groups + 1,): each group's first line

    def cells_of(self, slot: int, group: int, n_groups: int) -> Array:
        starts = self.group_starts
        return self.cells[slot][starts[group] * GROUP : starts[group + n_groups] * GROUP]

    def group_cells(self, slot: int, group: int) -> Array:
        return self.cells_of(slot, group, 1)

    def words_from(self, slot: int, group: int) -> Array:
        return self.words[slot][self.group_starts[group] * 2 * GROUP : self.words.shape[1]]


class Child(NamedTuple):
    output: int
    node: int  # ABSENT if there is no such node to search
    begin: int
    end: int
    parent_slot: int  # BUILT if its histogram is summed from its rows

    def is_built(self) -> bool:
        return self.node != ABSENT and self.parent_slot == BUILT


def child_in_slot(frontier: Frontier, level: Level, slot: int) -> Child:
    unit, side = level.first_unit + (slot >> 1), slot & 1
    output, position = divmod(unit, level.width)
    if level.depth == 0:
        return Child(output, ABSENT if side else 0, 0, frontier.root_cursors[output, 0], BUILT)
    left = frontier.level_starts[level.depth, output] + 2 * position
    if left >= frontier.level_starts[level.depth + 1, output]:
        return Child(output, ABSENT, 0, 0, BUILT)
    parent, begin, end, wanted = frontier.families[output, left >> 1]
    if parent == ABSENT or not wanted:
        return Child(output, ABSENT, 0, 0, BUILT)
    middle = frontier.cursors[output, left - 1]
    lead = frontier.leads[unit] if len(frontier.leads) else 2 * middle - begin - end
    parent_slot = BUILT
    if level.parent_width and side == int(lead <= 0):  # the larger child
        parent_position = parent - frontier.level_starts[level.depth - 1, output]
        parent_slot = 2 * output * level.parent_width + parent_position
    return Child(
        output, left + side, middle if side else begin, end if side else middle, parent_slot
    )


def enqueue(queue: Queue, child: Child, target: int) -> None:
    """List a node's entries in stretches. A whole warp calls it."""
    count = (child.end - child.begin + queue.stretch_rows - 1) // queue.stretch_rows
    first = atomic_add(queue.length, 0, count) if lane_index() == 0 else 0
    first = shuffle(first, 0)
    for index in range(lane_index(), count, WARP):
        begin = child.begin + index * queue.stretch_rows
        end = min(begin + queue.stretch_rows, child.end)
        queue.stretches[first + index] = Stretch(child.output, target, begin, end)


def _set_wanted(frontier: Frontier, draft: Trees, output: int, node: int, wanted: int) -> None:
    pair = draft.nodes[output, node].left >> 1
    parent, begin, end, _ = frontier.families[output, pair]
    frontier.families[output, pair] = Family(parent, begin, end, wanted)


def cull_level(
    _: int, output: int, frontier: Frontier, depth: int, draft: Trees, selection: Selection
) -> None:
    """Stop below the level's splits that come too late. Deeper ones can only delay them more."""
    first, limit = frontier.level_starts[depth, output], selection.taken.shape[1] - 1
    if draft.sizes[output] <= 2 * limit + 1:
        return
    for node in range(first, frontier.level_starts[depth + 1, output]):
        if is_split(draft, output, node):
            _set_wanted(frontier, draft, output, node, 0)
    taken = first_splits(draft, output, selection, limit)
    for turn in range(len(taken)):
        _set_wanted(frontier, draft, output, taken[turn], 1)
