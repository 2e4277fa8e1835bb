"""Going through a checkpoint's rounds again, which takes only a walk down each tree."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.backends.scores import scoring_steps
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array, Records
from gpugbm.forest import Forest
from gpugbm.maths.keys import key_of
from gpugbm.maths.splits import Node, leaf_node, range_rule, set_rule
from gpugbm.tables.bins import Bins, Features
from gpugbm.tables.matrix import first_not_below


def _bin_split(
    _: int, index: int, nodes: tuple[Array, ...], starts: Array, bounds: Array, out: Array
) -> None:
    """The way back from what `History` makes of a split."""
    left, features, thresholds, missing_left, right_categories = nodes
    feature = features[index]
    own = bounds[starts[feature] : starts[feature + 1]]
    last_bin = first_not_below(own, key_of(thresholds[index], 0), 1, len(own) - 1)
    rule = range_rule(1 - missing_left[index], last_bin)
    rule = set_rule(right_categories[index]) if right_categories[index] else rule
    out[index] = Node(left[index], feature, rule)


def _load_node(
    output: int, index: int, nodes: Array, values: Array, starts: Array, first: Array, trees: Trees
) -> None:
    """`first` holds the number of the round's first tree."""
    tree, part = divmod(output, trees.width)
    start, stop = starts[first[0] + tree], starts[first[0] + tree + 1]
    if start + index < stop:
        node, trees.amounts[output, index] = nodes[start + index], values[start + index, part]
        if part == 0:
            trees.nodes[tree, index] = leaf_node(index) if node.left < 0 else node
        if part + index == 0:
            trees.sizes[tree] = stop - start


def _binned_nodes(host: Backend, forest: Forest, features: Features) -> Records:
    order = np.argsort(features.columns)
    own = order.take(features.columns[order].searchsorted(forest.feature), mode="clip")
    arrays = forest.left, own, forest.threshold, forest.missing_left.view(np.uint8)
    nodes, edges = Records.empty(np, Node, len(own)), (features.starts, features.bounds)
    host.each(_bin_split, (1, len(own)), (*arrays, forest.right_categories), *edges, nodes)()
    return nodes


def replayed_rounds(
    backend: Backend, forest: Forest, features: Features, rows: Sequence[tuple[Bins, Array]]
) -> Iterator[None]:
    """Adds one round to each set of binned rows' scores, and yields."""
    xp, capacity, n_trees = backend.xp, int(np.diff(forest.tree_starts).max()), forest.round_trees
    unused, first = xp.empty((0, 0), np.int64), xp.zeros(1, np.int64)
    trees = Trees(
        xp.empty(n_trees, np.int64),
        Records.empty(xp, Node, n_trees, capacity),
        xp.empty((forest.n_outputs, capacity), np.float64),
        *(unused, unused, unused, forest.width, xp.zeros(1, np.int64)),
    )
    nodes = Records(Node, backend.to_device(_binned_nodes(backend.host, forest, features).words))
    stored = map(backend.to_device, (forest.value.reshape(-1, forest.width), forest.tree_starts))
    steps = [backend.each(_load_node, trees.amounts.shape, nodes, *stored, first, trees)]
    for bins, scores in rows:
        steps += scoring_steps(backend, trees, bins, features, scores)
    add_round = backend.chain(steps)
    for tree in range(0, forest.n_trees, n_trees):
        first.fill(tree)
        add_round()
        yield
