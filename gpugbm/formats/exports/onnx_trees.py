"""A forest as ONNX's TreeEnsemble, which numbers splits and leaves apart."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpugbm.forest import LEAF, NODE_ARRAYS, Forest
from gpugbm.formats.exports.onnx_graph import ML, Graph, tensor
from gpugbm.formats.exports.portable import goes_right

_AT_MOST, _MEMBER = 0, 6
_MOST_NODES = 2**26  # protobuf stops at 2 GiB


def _trees_of_nodes(forest: Forest) -> np.ndarray:
    return np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_starts))


def _without_lone_leaves(forest: Forest) -> Forest:
    """A root must be a split. ONNX allows one leaf on both sides, but some runtimes misread it."""
    sizes = np.diff(forest.tree_starts)
    copies = np.where(np.repeat(sizes, sizes) == 1, 3, 1)
    arrays: dict[str, Any] = {
        name: np.repeat(getattr(forest, name), copies) for name in NODE_ARRAYS
    }
    starts = np.cumsum([0, *np.maximum(sizes, 3)])
    arrays["left"][starts[:-1][sizes == 1]] = 1
    return replace(forest, tree_starts=starts, **arrays)


def _ensemble(graph: Graph, features: str, forest: Forest, n_targets: int) -> str:
    """Tree t adds its scalar leaves to target t modulo `n_targets`."""
    forest = _without_lone_leaves(forest)
    trees, roots, is_leaf = _trees_of_nodes(forest), forest.tree_starts[:-1], forest.left == LEAF
    splits = np.flatnonzero(~is_leaf)
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    true = roots[trees[splits]] + forest.left[splits]
    false = true + 1
    is_set, members = forest.right_categories[splits] != 0, []
    for index in np.flatnonzero(is_set):
        listed = ~goes_right(forest, splits[index], np.arange(64))
        if listed.mean() > 0.5:  # the shorter list
            listed, true[index], false[index] = ~listed, false[index], true[index]
        members += [*np.flatnonzero(listed), np.nan]
    return graph.apply(
        "TreeEnsemble",
        features,
        domain=ML,
        n_targets=n_targets,
        tree_roots=numbers[roots].tolist(),
        nodes_modes=tensor(np.where(is_set, _MEMBER, _AT_MOST), np.uint8),
        nodes_featureids=forest.feature[splits].clip(0).tolist(),
        nodes_splits=tensor(forest.threshold[splits]),
        nodes_missing_value_tracks_true=forest.missing_left[splits].astype(int).tolist(),
        nodes_truenodeids=numbers[true].tolist(),
        nodes_trueleafs=is_leaf[true].astype(int).tolist(),
        nodes_falsenodeids=numbers[false].tolist(),
        nodes_falseleafs=is_leaf[false].astype(int).tolist(),
        membership_values=tensor(members, np.float64) if members else None,
        leaf_targetids=(trees[is_leaf] % n_targets).tolist(),
        leaf_weights=tensor(forest.value[is_leaf], np.float64),
    )


def _with_scalar_leaves(forest: Forest) -> Forest:
    """An ONNX leaf adds to one target, so a tree of vectors is repeated for each."""
    if forest.value.size > _MOST_NODES:
        raise ValueError(f"the model needs {forest.value.size:,} nodes, too many for an ONNX file")
    if forest.width == 1:
        return forest
    trees = np.repeat(np.arange(forest.n_trees), forest.width)
    numbered = replace(forest, value=np.arange(len(forest.left))).with_trees(trees)
    outputs = _trees_of_nodes(numbered) % forest.width
    return replace(numbered, value=forest.value[numbered.value, outputs])


def scores(graph: Graph, features: str, forest: Forest) -> str:
    """(rows, outputs)"""
    sums = _ensemble(graph, features, _with_scalar_leaves(forest), forest.n_outputs)
    return graph.apply("Add", sums, forest.base_scores)


def leaves(graph: Graph, features: str, forest: Forest) -> str:
    """(rows, trees)"""
    numbers = np.arange(len(forest.left)) - forest.tree_starts[_trees_of_nodes(forest)]
    reached = _ensemble(graph, features, replace(forest, value=numbers), forest.n_trees)
    return graph.cast(reached, np.int64)
