"""The trees of the round in progress, on the device.

Threads claim node numbers as they come, so the numbers differ from run to run. `history` puts
the nodes in order.
"""

from typing import Any, NamedTuple

from gpugbm.backends.gradients import Settings
from gpugbm.compiler.arguments import Array, Int32
from gpugbm.compiler.primitives import atomic_add, to_float
from gpugbm.maths.candidates import child_salt
from gpugbm.maths.fixed_point import Scales, Sums, entry_row
from gpugbm.maths.hashing import random_bits
from gpugbm.maths.splits import (
    Node,
    Split,
    can_split,
    goes_right,
    leaf_node,
    unrank,
)
from gpugbm.tables.bins import Bins


class Trees(NamedTuple):
    """Each tree serves `width` consecutive outputs. Trees are always grown at a width of 1."""

    sizes: Array  # (trees,): nodes in use
    nodes: Array  # Node, (trees, capacity)
    amounts: Array  # (outputs, capacity): a split's gain, or a leaf's shrunk value
    sums: Array  # (outputs, 2 * capacity): each leaf's gradient and hessian, in fine units
    salts: Array  # (trees, capacity)
    leaf_of_row: Array  # (trees, rows)
    width: int
    first_output: Array  # `Gradients.first_output`


class FinishedNode(NamedTuple):
    left: Int32
    feature: Int32
    rule: int
    amount: float
    cover: float


def is_leaf(trees: Trees, output: int, index: int) -> bool:
    tree = output // trees.width
    return index < trees.sizes[tree] and trees.nodes[tree, index].left == index


def make_leaf(trees: Trees, output: int, index: int, salt: int) -> None:
    trees.nodes[output, index] = leaf_node(index)
    trees.salts[output, index], trees.amounts[output, index] = salt, 0.0
    trees.sums[output, 2 * index] = trees.sums[output, 2 * index + 1] = 0


def plant_root(_: int, output: int, trees: Trees, scales: Array) -> None:
    trees.sizes[output] = 1
    make_leaf(trees, output, 0, random_bits(scales[output].salt, -2))


def apply_split(
    trees: Trees, output: int, index: int, split: Split, scales: Scales, rules: Any
) -> bool:
    """Give a leaf two children if that gains anything. True if one of them may split in turn."""
    judge = rules.judge(output, index, Sums(split.total_gradient, split.total_hessian), scales)
    gain, feature = judge.gain(split), unrank(split.rank)[0]
    if not gain > 0.0:
        return False
    left = atomic_add(trees.sizes, output, 2)
    trees.nodes[output, index] = Node(left, feature, split.rule)
    rules.hand_down(judge, output, left, feature, split)
    trees.amounts[output, index] = gain / scales.gradient * scales.hessian / scales.gradient
    for side in range(2):
        make_leaf(trees, output, left + side, child_salt(trees.salts[output, index], side))
    return can_split(max(split.left_hessian, split.total_hessian - split.left_hessian), scales)


def leaf_cover(trees: Trees, output: int, index: int, scales: Scales) -> float:
    return to_float(trees.sums[output, 2 * index + 1]) / scales.fine_hessian


def _place_in_batch(rounds: Array, settings: Settings, tree: int, batch_trees: int) -> int:
    return ((rounds[0] - settings.first_round - 1) * len(rounds) + tree) % batch_trees


def finish_node(
    output: int,
    index: int,
    trees: Trees,
    scales: Array,
    settings: Settings,
    rounds: Array,
    batch: Array,
    batch_sizes: Array,
) -> None:
    """Shrink a leaf's value, and copy the node to the batch that the host will fetch."""
    if index >= trees.sizes[output]:
        return
    node, cover = trees.nodes[output, index], 0.0
    if node.left == index:
        cover = leaf_cover(trees, output, index, scales[output])
        trees.amounts[output, index] *= settings.learning_rate
    tree = _place_in_batch(rounds, settings, trees.first_output[0] + output, len(batch))
    batch[tree, index] = FinishedNode(
        node.left, node.feature, node.rule, trees.amounts[output, index], cover
    )
    if index == 0:
        batch_sizes[tree] = trees.sizes[output]


def finish_vector(
    output: int, index: int, trees: Trees, settings: Settings, rounds: Array, batch: Array
) -> None:
    """The same for one output's value in a vector leaf. It clears the sums for the next round."""
    tree, part = divmod(output, trees.width)
    if index < trees.sizes[tree]:
        value = trees.amounts[output, index] if is_leaf(trees, output, index) else 0.0
        value = trees.amounts[output, index] = value * settings.learning_rate
        batch[_place_in_batch(rounds, settings, tree, len(batch)), index, part] = value
        trees.sums[output, 2 * index] = trees.sums[output, 2 * index + 1] = 0


def add_leaf_value(output: int, row: int, trees: Trees, scores: Array) -> None:
    leaf = trees.leaf_of_row[output // trees.width, row]
    scores[trees.first_output[0] + output, row] += trees.amounts[output, leaf]


def find_leaf(nodes: Array, bins: Bins, row: int) -> int:
    index, node = 0, nodes[0]
    while node.left != index:
        index = node.left + goes_right(node.rule, bins.bin_at(node.feature, row))
        node = nodes[index]
    return index


def note_leaf(tree: int, row: int, trees: Trees, bins: Bins) -> None:
    trees.leaf_of_row[tree, row] = find_leaf(trees.nodes[tree], bins, row)


class ByNode(NamedTuple):
    """Routes entries to a node's children."""

    bins: Bins
    node: Node

    def side(self, entry: int) -> int:
        return goes_right(self.node.rule, self.bins.bin_at(self.node.feature, entry_row(entry)))

    def look_ahead(self, entry: int) -> None:
        """On the CPU, start fetching what `side` will read."""
        self.bins.prefetch_bin(self.node.feature, entry_row(entry))
