"""What any fitted estimator does: raw scores, leaves and saving."""

from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpugbm.backends.cpu import few
from gpugbm.backends.prediction import Predictor, adder_for
from gpugbm.backends.protocol import Backend
from gpugbm.backends.trainer import add_offsets
from gpugbm.compiler.arguments import Array
from gpugbm.devices import Job, backend_for_prediction, on_host
from gpugbm.estimators.dataset import to_predict
from gpugbm.estimators.inputs import checked_offsets
from gpugbm.fitting.preparation import encode
from gpugbm.forest import Forest
from gpugbm.objectives import Objective
from gpugbm.params import (
    Parameters,
    check_each,
)
from gpugbm.tables.few import plain_features
from gpugbm.tables.schema import Schema
from gpugbm.tables.sources import Source

# (backend, raw scores on its device) -> what the caller is given.
Finish = Callable[[Backend, Array], Array]


class FittedModel(Parameters, BaseEstimator):
    objective: Any
    forest_: Forest
    schema_: Schema
    device_: str
    objective_: str
    objective_settings_: dict[str, Any]
    n_targets_ = 1  # y's columns, where each has an output of its own

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _objective(self) -> Objective:
        """As fitted: it does not follow `set_params`. For a custom one, all but its derivatives."""
        raise NotImplementedError

    def _open(self, source: Source, effort: int = 1) -> Backend:
        """`effort` is the work on a row and a tree, in walks."""
        check_is_fitted(self, "forest_")
        check_each(self, "device", "n_jobs")
        job = Job.of(source, self.forest_.n_outputs, self.forest_.n_rounds * effort)
        return backend_for_prediction(self, self.device_, source.card, job)

    def _predictor(self, backend: Backend, source: Source) -> Predictor:
        table = encode(backend, self.schema_, source, type(self).__name__)
        return Predictor(backend, self.forest_, table)

    def _with_offsets(
        self, backend: Backend, source: Source, offset: Any, finish: Finish
    ) -> Finish:
        objective = self._objective()
        offsets = checked_offsets(backend, offset, source.n_rows, self.forest_.n_outputs, objective)

        def finish_with_offsets(backend: Backend, scores: Array) -> Array:
            add_offsets(scores.T, offsets, objective)
            return _beside(source, finish(backend, scores))

        return finish_with_offsets

    def _predict(self, X: Any, offset: Any, finish: Finish) -> Array:
        if offset is None and "forest_" in self.__dict__ and self.device in ("auto", "cpu"):
            features = plain_features(self.schema_, X, few.MOST_ROWS)
            if features is not None:
                return finish(
                    few.BACKEND, few.scores(self.forest_, adder_for(self.forest_), features)
                )
        source, offset = to_predict(X, offset)
        with self._open(source) as backend:
            finish = self._with_offsets(backend, source, offset, finish)
            return finish(backend, self._predictor(backend, source).scores())

    def _predict_stages(self, X: Any, offset: Any, finish: Finish) -> Iterator[Array]:
        source, offset = to_predict(X, offset)
        with self._open(source) as backend:
            finish = self._with_offsets(backend, source, offset, finish)
            stages = self._predictor(backend, source).staged_scores()
        for _ in range(self.forest_.n_rounds):
            with backend:  # left before each yield: the caller's device and stream stay its own
                stage = finish(backend, next(stages).copy())
            yield stage

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as its node number within the tree.

        The shape is (rows, rounds), or (rows, rounds, outputs) with a tree for each output.
        """
        source = to_predict(X, None)[0]
        with self._open(source) as backend:
            leaves = _beside(source, self._predictor(backend, source).leaves())
        n_trees = self.forest_.round_trees
        return leaves if n_trees == 1 else leaves.reshape(source.n_rows, -1, n_trees)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `gpugbm.load` opens on any machine."""
        from gpugbm.estimators.persistence import save

        check_is_fitted(self, "forest_")
        save(self, path)


def _beside(source: Source, result: Array) -> Array:
    """A result is a CuPy array only if the input was on a GPU."""
    return on_host(result) if source.card is None else result
