"""A forest's scores, probabilities and leaves, on either device."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpugbm.backends.cpu import few
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.backends.scores import add_offsets
from gpugbm.backends.shards import merged_rows
from gpugbm.compiler.arguments import Array, Records
from gpugbm.forest import Forest, Probe, Routes
from gpugbm.objectives import Objective
from gpugbm.tables.matrix import Table, is_sparse, moved, sparse_columns
from gpugbm.tables.pieces import Pieces


def _add_value(scores: Array, output: int, routes: Routes, leaf: int) -> None:
    scores[output] += routes.values[leaf]


def _add_vector(scores: Array, _: int, routes: Routes, leaf: int) -> None:
    for output in range(len(scores)):
        scores[output] += routes.values[leaf, output]


def adder_for(forest: Forest) -> Callable[..., None]:
    return _add_value if forest.width == 1 else _add_vector


def _note_leaf(leaves: Array, tree: int, routes: Routes, leaf: int) -> None:
    leaves[tree] = leaf - routes.roots[tree]


def _convert_row(_: int, row: int, convert: Any, scores: Array, out: Array) -> None:
    convert(scores[row], out[row])


class Predictor:
    """A forest and a table, on a device. Results stay there."""

    def __init__(self, backend: Backend, forest: Forest, table: Table) -> None:
        (probes, forks, values, roots), self.given = forest.routes, table
        if is_sparse(table):
            # Keep only what the trees read, a column for each probe.
            table = sparse_columns(table, probes.fields()["column"])
            probes = Records(Probe, probes.words.copy())
            probes.fields()["column"] = np.arange(table.shape[1])
        self.backend, self.forest, self.table = backend, forest, table
        self._add = adder_for(forest)
        self.routes = Routes(
            Records(Probe, backend.to_device(probes.words)),
            forks,  # on the host: a GPU packs its own
            backend.to_device(values),
            backend.to_device(roots),
        )

    def _base_scores(self) -> Array:
        scores = self.backend.xp.empty((self.table.shape[0], self.forest.n_outputs), np.float64)
        scores[...] = self.backend.to_device(self.forest.base_scores)
        return scores

    def scores(self, start: Array | None = None) -> Array:
        """(rows, outputs). The trees are added to `start`, or else to the base scores."""
        scores, trees = self._base_scores() if start is None else start, range(self.forest.n_trees)
        self.backend.predict(self.table, self.forest, self.routes, trees, self._add, scores)
        return scores

    def staged_scores(self) -> Iterator[Array]:
        """One array, as it stands after each round."""
        scores, table = self._base_scores(), moved(self.table, self.backend.to_device)
        for first in range(0, self.forest.n_trees, self.forest.round_trees):
            trees = range(first, first + self.forest.round_trees)
            self.backend.predict(table, self.forest, self.routes, trees, self._add, scores)
            yield scores

    def leaves(self) -> Array:
        """(rows, trees)"""
        trees = range(self.forest.n_trees)
        leaves = self.backend.xp.empty((self.table.shape[0], len(trees)), np.int32)
        self.backend.predict(self.table, self.forest, self.routes, trees, _note_leaf, leaves)
        return leaves


def convert_scores(
    backend: Backend, convert: Callable[[Array, Array], None], scores: Array, width: int
) -> Array:
    """(rows, width), filled in by `convert(a row's scores, its results)`."""
    if backend is few.BACKEND:
        return few.converted(convert, scores, width)
    out = backend.xp.empty((len(scores), width), np.float64)
    backend.each(_convert_row, (1, len(scores)), convert, scores, out)()
    return out


def linked(backend: Backend, objective: Objective, scores: Array) -> Array:
    """The predictions for (rows, outputs) raw scores. Two classes get a column each."""
    if objective.link is None:
        return scores
    apart = scores.reshape(-1, scores.shape[1] // objective.n_targets)
    width = max(apart.shape[1], 2 * objective.classifies)
    return convert_scores(backend, objective.link, apart, width).reshape(len(scores), -1)


def _all_rows(
    backend: Backend, table: Pieces, parts: Iterable[tuple[range, Array]], width: int
) -> Array:
    own = ((slice(span.start, span.stop), part) for span, part in parts)
    return merged_rows(backend.xp, table.crew, (table.shape[0], width), np.float64, own)


def table_scores(
    backend: Backend, forest: Forest, table: Table, start: Array | None = None
) -> Array:
    """`Predictor.scores` of a table that may be in pieces."""
    if not isinstance(table, Pieces):
        return Predictor(backend, forest, table).scores(start)

    def scores(span: range, piece: Table) -> Array:
        own = None if start is None else start[span.start : span.stop]
        return table_scores(backend, forest, piece, own)

    return _all_rows(backend, table, table.map(scores), forest.n_outputs)


def _table_stages(backend: Backend, forest: Forest, table: Table) -> Iterator[Array]:
    """The same for `Predictor.staged_scores`. It holds all of this worker's pieces at once."""
    if not isinstance(table, Pieces):
        yield from Predictor(backend, forest, table).staged_scores()
        return
    stages = [(span, _table_stages(backend, forest, piece)) for span, piece in table]
    for _ in range(forest.n_rounds):
        parts = ((span, next(own)) for span, own in stages)
        yield _all_rows(backend, table, parts, forest.n_outputs)


def _as_labelled(scores: Array, labels: Labels, objective: Objective) -> Array:
    scores = (scores[labels.kept_rows] if len(labels.kept_rows) else scores).T.copy()
    add_offsets(scores, labels.offsets, objective)
    return scores


def labelled_scores(
    backend: Backend, objective: Objective, forest: Forest, table: Table, labels: Labels
) -> Array:
    """(outputs, kept rows), with the offsets: what a metric reads."""
    return _as_labelled(table_scores(backend, forest, table), labels, objective)


def labelled_stages(
    backend: Backend, objective: Objective, forest: Forest, table: Table, labels: Labels
) -> Iterator[Array]:
    """`labelled_scores` after each round."""
    for stage in _table_stages(backend, forest, table):
        yield _as_labelled(stage, labels, objective)
