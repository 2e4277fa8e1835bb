"""Finished trees: fetched from the device in batches, and put in an order that every run shares."""

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.backends.trees import FinishedNode
from gpugbm.compiler.arguments import Records, record_dtype
from gpugbm.forest import LEAF, Forest
from gpugbm.tables.bins import Features

# A fetch is the only wait for a GPU, so these also bound how far the host runs ahead of it.
BATCH_ROUNDS = 32
BATCH_BYTES = 4 << 20


def _breadth_first(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of a (trees, capacity) array, tree after tree and renumbered; and the sizes.

    Splits get their cover here, from their children's.
    """
    n_trees, capacity = nodes.shape
    nodes = nodes.ravel()
    left, cover = nodes["left"], nodes["cover"]
    level, levels, families = np.arange(n_trees) * capacity, [], []
    while len(level):
        levels.append(level)
        parents = level[left[level] != level % capacity]
        children = parents - parents % capacity + left[parents]
        families.append((parents, children))
        level = np.column_stack([children, children + 1]).ravel()
    order = np.concatenate(levels)
    order = order[np.argsort(order // capacity, kind="stable")]
    sizes = np.bincount(order // capacity)
    numbers = np.empty(len(nodes), np.int32)
    numbers[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    left[order] = LEAF
    for parents, children in reversed(families):
        left[parents] = numbers[children]
        cover[parents] = cover[children] + cover[children + 1]
    return nodes[order], sizes


class History:
    def __init__(self, backend: Backend, n_outputs: int, capacity: int) -> None:
        round_bytes = n_outputs * capacity * record_dtype(FinishedNode).itemsize
        n_trees = n_outputs * min(max(BATCH_BYTES // round_bytes, 1), BATCH_ROUNDS)
        self.batch = Records.empty(backend.xp, FinishedNode, n_trees, capacity)
        self.batch_sizes = backend.xp.zeros(n_trees, np.int64)
        self._backend = backend
        self._n_outputs = n_outputs
        self._waiting = 0
        self._fetched: list[tuple[np.ndarray, np.ndarray]] = []

    def end_round(self) -> None:
        self._waiting += self._n_outputs
        if self._waiting == len(self.batch_sizes):
            self._fetch()

    def _fetch(self) -> None:
        to_host = self._backend.to_host
        largest = int(to_host(self.batch_sizes)[: self._waiting].max())
        words = to_host(self.batch.words[: self._waiting, :largest])
        self._fetched.append(_breadth_first(Records(FinishedNode, words).fields()))
        self._waiting = 0

    def forest(self, base_scores: list[float], features: Features) -> Forest:
        """All the trees, in terms of the table's columns and values."""
        if self._waiting:
            self._fetch()
        nodes, sizes = map(np.concatenate, zip(*self._fetched, strict=True))
        if not np.isfinite(nodes["amount"]).all():
            raise ValueError(
                "the fit diverged until it overflowed: lower learning_rate or raise reg_lambda"
            )
        leaves, rules, feature = nodes["left"] == LEAF, nodes["rule"], nodes["feature"]
        sets, first_bins = rules < 0, rules & 255
        bounds = features.starts[feature] + first_bins + (rules >> 8 & 255)
        keys = features.bounds[np.minimum(bounds, features.starts[feature + 1] - 1)]
        thresholds = np.copysign(np.abs(keys).view(np.float64), keys)
        return Forest(
            n_features=features.n_columns,
            base_scores=np.array(base_scores),
            tree_starts=np.concatenate([[0], np.cumsum(sizes)]),
            left=nodes["left"].copy(),
            feature=np.where(leaves, LEAF, features.columns[feature]).astype(np.int32),
            threshold=np.where(leaves | sets, 0.0, thresholds),
            missing_left=~leaves & (first_bins & 1 == 0),
            right_categories=np.where(sets, rules & np.iinfo(np.int64).max, 0),
            value=np.where(leaves, nodes["amount"], 0.0),
            gain=np.where(leaves, 0.0, nodes["amount"]),
            cover=nodes["cover"].copy(),
        )
