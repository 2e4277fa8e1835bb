"""Finished trees: fetched from the device in batches, and put in an order that every run shares."""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.backends.trees import FinishedNode
from gpugbm.compiler.arguments import Array, Records, record_dtype
from gpugbm.forest import LEAF, NODE_ARRAYS, Forest
from gpugbm.maths.elementary import MAGNITUDE_BITS
from gpugbm.maths.keys import value_of
from gpugbm.maths.splits import LAST_BIN
from gpugbm.tables.bins import Features

# A fetch is the only wait for a GPU, so these also bound how far the host runs ahead of it.
BATCH_ROUNDS = 32
BATCH_BYTES = 4 << 20


class Nodes(NamedTuple):
    """The `NODE_ARRAYS` of a forest, as a kernel writes them."""

    left: Array
    feature: Array
    threshold: Array
    missing_left: Array
    right_categories: Array
    value: Array
    gain: Array
    cover: Array


def _write_split(node: FinishedNode, features: Features, out: Nodes, place: int) -> None:
    """In terms of the table's columns and values."""
    out.feature[place], out.gain[place] = features.columns[node.feature], node.amount
    out.missing_left[place] = 1 - (node.rule & 1)
    if node.rule < 0:
        out.right_categories[place] = node.rule & MAGNITUDE_BITS
        return
    bounds = features.bounds[features.starts[node.feature] : features.starts[node.feature + 1]]
    last_bin = (node.rule & LAST_BIN) + (node.rule >> 16 & LAST_BIN)
    out.threshold[place] = value_of(bounds[min(last_bin, len(bounds) - 1)])


def _write_tree(
    _: int, tree: int, batch: Array, starts: Array, features: Features, order: Array, out: Nodes
) -> None:
    """Breadth first, over zeros. `order` gets each node's number in the batch."""
    start, count = starts[tree], 1
    for place in range(start, starts[tree + 1]):
        node = batch[tree, order[place]]
        if node.left == order[place]:
            out.left[place] = out.feature[place] = LEAF
            out.value[place], out.cover[place] = node.amount, node.cover
            continue
        _write_split(node, features, out, place)
        order[start + count], order[start + count + 1] = node.left, node.left + 1
        out.left[place], count = count, count + 2
    for place in range(starts[tree + 1] - 1, start - 1, -1):
        if out.left[place] != LEAF:
            left = start + out.left[place]
            out.cover[place] = out.cover[left] + out.cover[left + 1]


class History:
    def __init__(
        self, backend: Backend, features: Features, round_trees: int, capacity: int, width: int
    ) -> None:
        width = width if width > 1 else 0  # a lone value is in its node
        round_bytes = round_trees * capacity * (record_dtype(FinishedNode).itemsize + 8 * width)
        n_trees = round_trees * min(max(BATCH_BYTES // round_bytes, 1), BATCH_ROUNDS)
        self.batch = Records.empty(backend.xp, FinishedNode, n_trees, capacity)
        self.batch_sizes = backend.xp.zeros(n_trees, np.int64)
        self.vectors = backend.xp.empty((n_trees, capacity, width), np.float64)
        self._backend, self._features = backend, features
        self._taken = self._filled = 0  # trees of the batch
        self._sizes: list[np.ndarray] = []
        self._fetched: dict[str, list[np.ndarray]] = {name: [] for name in NODE_ARRAYS}

    def count(self, n_trees: int) -> None:
        """As finished."""
        self._filled += n_trees
        if self._filled == len(self.batch_sizes):
            self._fetch()
            self._taken = self._filled = 0

    def _fetch(self) -> None:
        to_host, waiting = self._backend.to_host, slice(self._taken, self._filled)
        sizes = to_host(self.batch_sizes)[waiting].copy()
        filled, starts = np.s_[waiting, : int(sizes.max())], np.concatenate([[0], sizes.cumsum()])
        batch = Records(FinishedNode, np.ascontiguousarray(to_host(self.batch.words[filled])))
        arrays = {name: np.zeros(starts[-1], dtype) for name, dtype in NODE_ARRAYS.items()}
        out = Nodes(**arrays | {"missing_left": arrays["missing_left"].view(np.uint8)})
        order = np.zeros(starts[-1], np.int32)
        features = self._features._replace(categorical=self._features.categorical.view(np.uint8))
        host = self._backend.host
        host.each_alone(_write_tree, len(sizes), batch, starts, features, order, out)()
        if self.vectors.shape[2]:
            trees = np.repeat(np.arange(len(sizes)), sizes)
            arrays["value"] = to_host(self.vectors[filled])[trees, order]
        if not (np.isfinite(arrays["value"]).all() and np.isfinite(arrays["gain"]).all()):
            raise ValueError(
                "the fit diverged until it overflowed: lower learning_rate or raise reg_lambda"
            )
        for name, array in arrays.items():
            self._fetched[name].append(array)
        self._sizes.append(sizes)
        self._taken = self._filled

    def forest(self, base_scores: list[float]) -> Forest | None:
        """All the trees so far."""
        if self._taken < self._filled:
            self._fetch()
        if not self._sizes:
            return None
        arrays: dict[str, Any] = {}
        for name, parts in self._fetched.items():  # one at a time, so as not to hold two forests
            arrays[name] = np.concatenate(parts)
            parts[:] = [arrays[name]]
        starts = np.concatenate([[0], *self._sizes]).cumsum()
        return Forest(self._features.n_columns, np.array(base_scores), starts, **arrays)
