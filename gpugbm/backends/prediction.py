"""A forest's scores, probabilities and leaves, on either device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array, Records
from gpugbm.forest import Forest, Fork, Routes


def _add_value(scores: Array, output: int, routes: Routes, leaf: int) -> None:
    scores[output] += routes.values[leaf]


def _note_leaf(leaves: Array, tree: int, routes: Routes, leaf: int) -> None:
    leaves[tree] = leaf - routes.roots[tree]


def _convert_row(_: int, row: int, convert: Any, scores: Array, out: Array) -> None:
    convert(scores[row], out[row])


class Predictor:
    """A forest on a device. Results stay there."""

    def __init__(self, backend: Backend, forest: Forest) -> None:
        forks, values, roots = forest.routes
        self._backend, self._forest = backend, forest
        self._routes = Routes(
            Records(Fork, backend.to_device(forks.words)),
            backend.to_device(values),
            backend.to_device(roots),
        )

    def base_scores(self, n_rows: int) -> Array:
        """(rows, outputs)"""
        scores = self._backend.xp.empty((n_rows, self._forest.n_outputs), np.float64)
        scores[...] = self._backend.to_device(self._forest.base_scores)
        return scores

    def add_trees(self, table: Array, trees: range, scores: Array) -> None:
        self._backend.predict(table, self._routes, trees, _add_value, scores)

    def leaves(self, table: Array) -> Array:
        """(rows, trees)"""
        leaves = self._backend.xp.empty((len(table), self._forest.n_trees), np.int32)
        self._backend.predict(table, self._routes, range(leaves.shape[1]), _note_leaf, leaves)
        return leaves


def convert_scores(
    backend: Backend, convert: Callable[[Array, Array], None], scores: Array, width: int
) -> Array:
    """(rows, width), filled in by `convert(a row's scores, its results)`."""
    out = backend.xp.empty((len(scores), width), np.float64)
    backend.each(_convert_row, (1, len(scores)), convert, scores, out)()
    return out
