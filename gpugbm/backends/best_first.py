"""The best-first tree within a larger *draft*.

Best-first growth always takes the waiting split with the greatest gain. Which of two splits comes
first depends only on their paths, so any draft that holds the right splits gives the same tree.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.trees import Trees, make_leaf
from gpugbm.compiler.arguments import Array
from gpugbm.maths.splits import Node, beats


class Selection(NamedTuple):
    """Room for choosing each tree's splits."""

    heaps: Array  # (trees, max_leaves): the splits that wait, the best on top
    taken: Array  # (trees, max_leaves - 1): the splits in the order of taking
    places: Array  # (trees, the draft's capacity): a node's number in the final tree


def make_selection(xp: Any, draft: Trees, max_leaves: int) -> Selection:
    n_trees, capacity = draft.nodes.shape
    lengths = (max_leaves, max_leaves - 1, capacity) if max_leaves else (0, 0, 0)
    return Selection(*(xp.empty((n_trees, length), np.int32) for length in lengths))


def is_split(draft: Trees, output: int, node: int) -> bool:
    return draft.nodes[output, node].left != node


def _precedes(draft: Trees, output: int, node: int, other: int) -> bool:
    """Salts break ties, as they do not depend on who numbered the nodes."""
    gains, salts = draft.amounts[output], draft.salts[output]
    return beats(gains[node], salts[node], gains[other], salts[other])


def _push(draft: Trees, output: int, heap: Array, size: int, node: int) -> None:
    position = size
    while position and _precedes(draft, output, node, heap[(position - 1) >> 1]):
        heap[position] = heap[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap[position] = node


def take_top(draft: Trees, output: int, heap: Array, size: int) -> int:
    """Replace the heap's top by those of its children that are splits; return the new size."""
    left, hole = draft.nodes[output, heap[0]].left, 0
    size -= 1
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += int(child + 1 < size and _precedes(draft, output, heap[child + 1], heap[child]))
        heap[hole], hole = heap[child], child
    _push(draft, output, heap, hole, heap[size])
    for child in range(left, left + 2):
        if is_split(draft, output, child):
            _push(draft, output, heap, size, child)
            size += 1
    return size


def first_splits(draft: Trees, output: int, selection: Selection, limit: int) -> Array:
    heap, taken = selection.heaps[output], selection.taken[output]
    heap[0], size, count = 0, int(is_split(draft, output, 0)), 0
    while size and count < limit:
        taken[count] = heap[0]
        size, count = take_top(draft, output, heap, size), count + 1
    return taken[0:count]


def keep_best(_: int, output: int, draft: Trees, selection: Selection, trees: Trees) -> None:
    taken = first_splits(draft, output, selection, selection.taken.shape[1])
    places = selection.places[output]
    places[0], trees.sizes[output] = 0, 2 * len(taken) + 1
    for index in range(trees.sizes[output]):
        make_leaf(trees, output, index, 0)
    for turn in range(len(taken)):
        node, place = draft.nodes[output, taken[turn]], places[taken[turn]]
        places[node.left], places[node.left + 1] = 2 * turn + 1, 2 * turn + 2
        trees.nodes[output, place] = Node(2 * turn + 1, node.feature, node.rule)
        trees.amounts[output, place] = draft.amounts[output, taken[turn]]
