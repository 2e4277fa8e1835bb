"""Finished trees: fetched from the device in batches, and put in an order that every run shares."""

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.backends.trees import FinishedNode
from gpugbm.compiler.arguments import Records, record_dtype
from gpugbm.forest import LEAF, Forest
from gpugbm.maths.splits import LAST_BIN
from gpugbm.tables.bins import Features

# A fetch is the only wait for a GPU, so these also bound how far the host runs ahead of it.
BATCH_ROUNDS = 32
BATCH_BYTES = 4 << 20


def _breadth_first(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Renumber a (trees, capacity) array's nodes; return their flat positions and the sizes.

    Splits get their cover here, from their children's.
    """
    n_trees, capacity = nodes.shape
    nodes = nodes.reshape(-1)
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
    return order, sizes


class History:
    def __init__(self, backend: Backend, round_trees: int, capacity: int, width: int) -> None:
        width = width if width > 1 else 0  # a lone value is in its node
        round_bytes = round_trees * capacity * (record_dtype(FinishedNode).itemsize + 8 * width)
        n_trees = round_trees * min(max(BATCH_BYTES // round_bytes, 1), BATCH_ROUNDS)
        self.batch = Records.empty(backend.xp, FinishedNode, n_trees, capacity)
        self.batch_sizes = backend.xp.zeros(n_trees, np.int64)
        self.vectors = backend.xp.empty((n_trees, capacity, width), np.float64)
        self._backend = backend
        self._taken = self._filled = 0  # trees of the batch
        self._fetched: list[tuple[np.ndarray, ...]] = []

    def count(self, n_trees: int) -> None:
        """As finished."""
        self._filled += n_trees
        if self._filled == len(self.batch_sizes):
            self._fetch()
            self._taken = self._filled = 0

    def _fetch(self) -> None:
        to_host, waiting = self._backend.to_host, slice(self._taken, self._filled)
        largest = int(to_host(self.batch_sizes)[waiting].max())
        filled, width = np.s_[waiting, :largest], self.vectors.shape[2]
        nodes = Records(
            FinishedNode, np.ascontiguousarray(to_host(self.batch.words[filled]))
        ).fields()
        order, sizes = _breadth_first(nodes)
        nodes = nodes.reshape(-1)[order]
        if width:
            values = to_host(self.vectors[filled]).reshape(-1, width)[order]
        else:
            values = np.where(nodes["left"] == LEAF, nodes["amount"], 0.0)
        self._fetched.append((nodes, values, sizes))
        self._taken = self._filled

    def forest(self, base_scores: list[float], features: Features) -> Forest | None:
        """All the trees so far, in terms of the table's columns and values."""
        if self._taken < self._filled:
            self._fetch()
        if not self._fetched:
            return None
        nodes, values, sizes = map(np.concatenate, zip(*self._fetched, strict=True))
        leaves, rules, feature = nodes["left"] == LEAF, nodes["rule"], nodes["feature"]
        gains = np.where(leaves, 0.0, nodes["amount"])
        if not (np.isfinite(values).all() and np.isfinite(gains).all()):
            raise ValueError(
                "the fit diverged until it overflowed: lower learning_rate or raise reg_lambda"
            )
        sets, first_bins = rules < 0, rules & LAST_BIN
        bounds = features.starts[feature] + first_bins + (rules >> 16 & LAST_BIN)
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
            value=values,
            gain=gains,
            cover=nodes["cover"].copy(),
        )
