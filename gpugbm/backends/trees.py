"""The trees of the round in progress, on the device.

Threads claim node numbers as they come, so the numbers differ from run to run. `history` puts
the nodes in order.
"""

from typing import NamedTuple

from gpugbm.backends.gradients import Settings
from gpugbm.compiler.arguments import Array, Int32
from gpugbm.compiler.primitives import atomic_add, to_float
from gpugbm.maths.fixed_point import Scales
from gpugbm.maths.splits import Split, can_split, leaf_node, leaf_value, split_gain, split_node


class Trees(NamedTuple):
    sizes: Array  # (outputs,): nodes in use
    nodes: Array  # Node, (outputs, capacity)
    amounts: Array  # (outputs, capacity): a split's gain, or a leaf's shrunk value
    sums: Array  # (outputs, 2 * capacity): each leaf's gradient and hessian, in fine units
    leaf_of_row: Array  # int32, (outputs, rows)


class FinishedNode(NamedTuple):
    left: Int32
    feature: Int32
    first_bin: Int32
    last_bin: Int32
    amount: float
    cover: float


def node_capacity(n_rows: int, max_depth: int) -> int:
    """No leaf is empty, so the rows bound a deep tree."""
    return 2 * min(2**max_depth, n_rows) - 1


def _make_leaf(trees: Trees, output: int, index: int) -> None:
    trees.nodes[output, index] = leaf_node(index)
    trees.sums[output, 2 * index] = trees.sums[output, 2 * index + 1] = 0


def plant_root(_: int, output: int, trees: Trees) -> None:
    trees.sizes[output] = 1
    _make_leaf(trees, output, 0)


def apply_split(trees: Trees, output: int, index: int, split: Split, scales: Scales) -> bool:
    """Give a leaf two children if that gains anything. True if one of them may split in turn."""
    gain = split_gain(split, scales)
    if not gain > 0.0:
        return False
    left = atomic_add(trees.sizes, output, 2)
    trees.nodes[output, index] = split_node(split, left)
    trees.amounts[output, index] = gain / scales.gradient * scales.hessian / scales.gradient
    _make_leaf(trees, output, left)
    _make_leaf(trees, output, left + 1)
    return can_split(max(split.left_hessian, split.total_hessian - split.left_hessian), scales)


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
    """Give a leaf its value, and copy the node to the batch that the host will fetch."""
    if index >= trees.sizes[output]:
        return
    node, cover = trees.nodes[output, index], 0.0
    if node.left == index:
        gradient = to_float(trees.sums[output, 2 * index]) / scales[output].fine_gradient
        cover = to_float(trees.sums[output, 2 * index + 1]) / scales[output].fine_hessian
        value = leaf_value(gradient, cover, settings.reg_lambda)
        trees.amounts[output, index] = settings.learning_rate * value
    tree = ((rounds[output] - 1) * len(rounds) + output) % len(batch)
    batch[tree, index] = FinishedNode(
        node.left, node.feature, node.first_bin, node.last_bin, trees.amounts[output, index], cover
    )
    if index == 0:
        batch_sizes[tree] = trees.sizes[output]


def add_leaf_value(output: int, row: int, trees: Trees, scores: Array) -> None:
    scores[output, row] += trees.amounts[output, trees.leaf_of_row[output, row]]
