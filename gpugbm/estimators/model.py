"""What any fitted estimator does: raw scores, leaves and saving."""

from collections.abc import Callable, Iterator
from itertools import chain, starmap
from os import PathLike
from typing import Any

import numpy as np

from gpugbm.backends.cpu import few
from gpugbm.backends.prediction import Predictor, adder_for
from gpugbm.backends.protocol import Backend
from gpugbm.backends.scores import add_offsets
from gpugbm.compiler.arguments import Array
from gpugbm.devices import Job, backend_for_prediction, on_host
from gpugbm.estimators.dataset import to_predict
from gpugbm.estimators.inputs import checked_offsets
from gpugbm.fitting.preparation import encode
from gpugbm.forest import Forest
from gpugbm.objectives import Objective
from gpugbm.params import Parameters, check_each
from gpugbm.tables.few import plain_features
from gpugbm.tables.matrix import Table, rows_of
from gpugbm.tables.outlines import refuse_pieces
from gpugbm.tables.pieces import pieces_of
from gpugbm.tables.schema import Schema
from gpugbm.tables.sources import Source

BATCH_NUMBERS = 2**24

# (backend, raw scores on its device) -> what the caller is given.
Finish = Callable[[Backend, Array], Array]


class FittedModel(Parameters):
    objective: Any
    forest_: Forest
    schema_: Schema
    device_: str
    feature_names_in_: np.ndarray
    out_of_sample_: Any
    objective_: str
    objective_settings_: dict[str, Any]
    file_settings_: dict[str, Any]  # only if the shell trained it
    n_targets_ = 1  # y's columns, where each has an output of its own

    def _check_fitted(self) -> None:
        if "forest_" not in vars(self):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self, "forest_")

    def _objective(self) -> Objective:
        """As fitted: it does not follow `set_params`. For a custom one, all but its derivatives."""
        raise NotImplementedError

    def _open(self, source: Source, effort: int = 1) -> Backend:
        """`effort` is the work on a row and a tree, in walks."""
        self._check_fitted()
        check_each(self, "device", "n_jobs")
        job = Job.of(source, self.forest_.n_outputs, self.forest_.n_rounds * effort)
        return backend_for_prediction(self, self.device_, source.card, job)

    def _encoded(self, backend: Backend, source: Source) -> Table:
        return encode(backend, self.schema_, source, type(self).__name__)

    def _predictor(self, backend: Backend, source: Source) -> Predictor:
        if source.pieces is not None:
            refuse_pieces()
        return Predictor(backend, self.forest_, self._encoded(backend, source))

    def _offsets(self, backend: Backend, source: Source, offset: Any) -> Array | None:
        """On the host if the rows are."""
        where, n_outputs = backend.host if source.card is None else backend, self.forest_.n_outputs
        return checked_offsets(where, offset, source.n_rows, n_outputs, self._objective())

    def _add_offsets(self, backend: Backend, scores: Array, offsets: Any, rows: slice) -> Array:
        if offsets is not None:
            add_offsets(scores.T, backend.to_device(offsets[:, rows]), self._objective())
        return scores

    def _in_batches(
        self,
        backend: Backend,
        source: Source,
        width: int,
        work: Callable[[Predictor, slice], Array],
    ) -> Array:
        """Host rows cross a GPU in batches, so that their results need not fit its memory."""
        table = self._encoded(backend, source)
        is_streamed = source.card is None and backend is not backend.host
        if not is_streamed and source.pieces is None:
            return work(Predictor(backend, self.forest_, table), slice(None))
        stored = 0 if source.n_stored is None else source.cell_count() // source.n_rows
        size = max(BATCH_NUMBERS // (width + stored), 1)

        def results(span: range, piece: Table) -> Iterator[tuple[range, np.ndarray]]:
            for first in range(0, len(span), size):
                own, rows = rows_of(piece, slice(first, first + size)), span[first : first + size]
                result = work(Predictor(backend, self.forest_, own), slice(rows.start, rows.stop))
                yield rows, on_host(result)

        pieces = pieces_of(table)
        return np.concatenate(pieces.joined(chain.from_iterable(starmap(results, pieces))))

    def _finished(self, X: Any, offset: Any, finish: Callable[[Predictor, Array], Array]) -> Array:
        source, offset = to_predict(X, offset)
        with self._open(source) as backend:
            offsets = self._offsets(backend, source, offset)

            def work(predictor: Predictor, rows: slice) -> Array:
                return finish(
                    predictor, self._add_offsets(backend, predictor.scores(), offsets, rows)
                )

            return self._in_batches(backend, source, self.forest_.n_outputs, work)

    def _predict(self, X: Any, offset: Any, finish: Finish) -> Array:
        if offset is None and "forest_" in self.__dict__ and self.device in ("auto", "cpu"):
            features = plain_features(self.schema_, X, few.MOST_ROWS)
            if features is not None:
                scores = few.scores(self.forest_, adder_for(self.forest_), features)
                return finish(few.BACKEND, scores)
        return self._finished(
            X, offset, lambda predictor, scores: finish(predictor.backend, scores)
        )

    def _predict_stages(self, X: Any, offset: Any, finish: Finish) -> Iterator[Array]:
        source, offset = to_predict(X, offset)
        with self._open(source) as backend:
            offsets = self._offsets(backend, source, offset)
            stages = self._predictor(backend, source).staged_scores()
        for _ in range(self.forest_.n_rounds):
            with backend:  # left before each yield: the caller's device and stream stay its own
                scores = self._add_offsets(backend, next(stages).copy(), offsets, slice(None))
                stage = finish(backend, scores)
                stage = on_host(stage) if source.card is None else stage
            yield stage

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as its node number within the tree.

        The shape is (rows, rounds), or (rows, rounds, outputs) with a tree for each output.
        """
        source = to_predict(X, None)[0]
        with self._open(source) as backend:
            leaves = self._in_batches(
                backend, source, self.forest_.n_trees, lambda one, _: one.leaves()
            )
        n_trees = self.forest_.round_trees
        return leaves if n_trees == 1 else leaves.reshape(source.n_rows, -1, n_trees)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `gpugbm.load` opens on any machine."""
        from gpugbm.estimators.persistence import save

        self._check_fitted()
        save(self, path)
