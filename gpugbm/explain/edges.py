"""What Shapley values need to know of the edge from each node's parent to it.

A *player* is one of the user's columns, which may have given the trees several features.
"""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array, Int32, Records
from gpugbm.forest import LEAF, Forest
from gpugbm.params import MAX_EXPLAINED_DEPTH


class Edge(NamedTuple):
    """An unknown player sends a row down both sides, in shares that follow the covers."""

    parent: Int32
    player: Int32
    line: Int32  # twice the node's depth, plus 1 for a second child
    earlier: Int32  # the line of the player's last edge above this one, or 0
    own_share: float
    earlier_share: float  # the product over the player's edges above this one
    reach: float  # the product over the whole path


class Game(NamedTuple):
    columns: np.ndarray  # each player's: those that some split uses
    edges: Records
    depth: int
    expected: np.ndarray  # (outputs,): the raw score with no player known


def _describe_tree(
    _: int, tree: int, starts: Array, left: Array, players: Array, cover: Array, edges: Array
) -> None:
    root = starts[tree]
    edges[root] = Edge(-1, -1, 0, 0, 1.0, 1.0, 1.0)
    for node in range(root, starts[tree + 1]):
        if left[node] == LEAF:
            continue
        own, above, first = edges[node], edges[node], root + left[node]
        while above.line and above.player != players[node]:
            above = edges[above.parent]
        earlier_share, total = (
            above.own_share * above.earlier_share,
            cover[first] + cover[first + 1],
        )
        for child in range(first, first + 2):
            share = cover[child] / total if total > 0.0 else 0.5
            edges[child] = Edge(
                node,
                players[node],
                (own.line | 1) + 1 + child - first,
                above.line,
                share,
                earlier_share,
                own.reach * share,
            )


def _checked_depth(forest: Forest) -> int:
    """Time and memory grow with its square."""
    lefts, level = forest.routes.forks.fields()["left"], forest.routes.roots
    for depth in range(MAX_EXPLAINED_DEPTH + 1):
        children = lefts[level[forest.left[level] != LEAF]]
        if not len(children):
            return depth
        level = np.concatenate([children, children + 1])
    raise ValueError(
        f"the model has a tree over {MAX_EXPLAINED_DEPTH:,} splits deep, which is the limit for "
        "SHAP values: fit it with a max_depth"
    )


def make_game(host: Backend, forest: Forest, feature_columns: np.ndarray) -> Game:
    depth = forest.remembered(_checked_depth)
    splits, n_nodes = forest.left != LEAF, len(forest.left)
    used = np.zeros(feature_columns[-1] + 1, bool)
    used[feature_columns[forest.feature[splits]]] = True
    players = (np.cumsum(used) - 1)[feature_columns[np.where(splits, forest.feature, 0)]]
    edges = Records.empty(np, Edge, n_nodes)
    arrays = forest.tree_starts, forest.left, players, forest.cover
    host.each(_describe_tree, (1, forest.n_trees), *arrays, edges)()
    means = forest.value.reshape(n_nodes, -1) * (edges.fields()["reach"] * ~splits)[:, None]
    by_round = np.add.reduceat(means, forest.tree_starts[:-1]).reshape(-1, forest.n_outputs)
    expected = forest.base_scores + by_round.sum(axis=0)
    return Game(np.flatnonzero(used), edges, depth, expected)
