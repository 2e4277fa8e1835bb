"""What the estimators share: fitting, raw scores, leaves, importances and saving."""

import copy
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.backends.trainer import add_offsets
from gpugbm.compiler.arguments import Array
from gpugbm.devices import Job, backend_for_fit, backend_for_prediction, on_host
from gpugbm.estimators.inputs import (
    Given,
    checked_given,
    checked_groups,
    checked_offsets,
    checked_source,
)
from gpugbm.estimators.weights import relative_weights
from gpugbm.fitting.fit import Fitted, Watched, fit_forest, planned_rounds, transfer_for
from gpugbm.forest import Forest
from gpugbm.objectives import Objective
from gpugbm.params import Parameters, check_parameters
from gpugbm.tables.schema import Schema
from gpugbm.tables.sources import Source

# (backend, raw scores on its device) -> what the caller is given.
Finish = Callable[[Backend, Array], Array]


class GBMEstimator(Parameters, BaseEstimator):
    forest_: Forest
    schema_: Schema
    device_: str
    objective_: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _fitted_objective(self) -> Objective:
        """What predictions go through. It does not follow `set_params`."""
        return self._objective()

    def _targets(self, backend: Backend, y: Array, kept_rows: Array, learn: bool) -> Array:
        """Check `y`, and give its `kept_rows` (all, if that is empty) as float64 on the device.

        `learn` says that these are the training rows.
        """
        raise NotImplementedError

    def _training_weights(self, backend: Backend, given: Given) -> Array | None:
        return given.weights

    def _n_outputs(self) -> int:
        raise NotImplementedError

    def _guess_outputs(self, y: Array) -> int:
        return self._n_outputs()

    def _labels(self, backend: Backend, given: Given, learn: bool) -> Labels:
        raw_weights = self._training_weights(backend, given) if learn else given.weights
        weights, kept_rows = relative_weights(backend, raw_weights)
        targets, n_rows = self._targets(backend, given.y, kept_rows, learn), given.source.n_rows
        offsets = checked_offsets(
            backend, given.offsets, n_rows, self._n_outputs(), self._objective()
        )
        if offsets is not None and len(kept_rows):
            offsets = backend.xp.ascontiguousarray(offsets[:, kept_rows])
        return Labels(targets, weights, kept_rows, offsets)

    def _watched(self, backend: Backend, eval_set: Any, needs_offset: bool) -> Iterator[Watched]:
        if eval_set is None:
            return
        sets = list(eval_set) if isinstance(eval_set, Iterable) else [eval_set]
        if not all(isinstance(rows, tuple | list) and len(rows) in (2, 3, 4) for rows in sets):
            raise ValueError(
                "eval_set must be a list of (X, y), each perhaps with sample_weight and offset"
            )
        for index, rows in enumerate(sets):
            try:
                given = checked_given(*rows).suited_to(backend)
                if needs_offset and given.offsets is None:
                    raise ValueError("the fit has an offset, so give (X, y, sample_weight, offset)")
                yield Watched(given.source, self._labels(backend, given, learn=False))
            except ValueError as error:
                raise ValueError(f"eval_set[{index}]: {error}") from None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: Any = None,
        groups: Any = None,
        offset: Any = None,
    ) -> Self:
        """Train on a data frame, an array or a sparse matrix. docs/tables.md says what it may hold.

        Weights are relative: they are divided by their positive median, and rows of weight 0 are
        dropped. `eval_set` is a list of (X, y), each perhaps with weights and offsets, to measure
        after each round. Rows with the same value in `groups` are held out together. `offset` is
        added to the raw scores. A fit that fails or is interrupted leaves the estimator as it was.
        """
        check_parameters(self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        given = checked_given(X, y, sample_weight, offset)
        job = Job.of(given.source, self._guess_outputs(given.y), planned_rounds(self))
        backend = backend_for_fit(self, given.source.card, job)
        given, fresh = given.suited_to(backend), self._unfitted_copy()
        with backend:
            labels = fresh._labels(backend, given, learn=True)
            fitted = fit_forest(
                backend,
                self,
                fresh._objective(),
                fresh._n_outputs(),
                Watched(given.source, labels),
                list(fresh._watched(backend, eval_set, offset is not None)),
                checked_groups(backend, groups, given.source.n_rows, labels.kept_rows),
            )
        fresh._adopt(fitted, backend.name)
        if given.source.labels and all(isinstance(label, str) for label in given.source.labels):
            fresh.feature_names_in_ = np.array(given.source.labels, object)
        self.__dict__ = fresh.__dict__
        return self

    def _unfitted_copy(self) -> Self:
        fresh = copy.copy(self)
        fresh.__dict__ = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        return fresh

    def _adopt(self, fitted: Fitted, device: str) -> None:
        self.schema_, self.forest_, self.device_ = fitted.schema, fitted.forest, device
        self.objective_ = self._objective().name
        self.n_features_in_ = fitted.schema.n_columns
        self.best_iteration_ = fitted.forest.n_rounds - 1
        self.evals_result_, self.recipe_ = fitted.history, fitted.recipe
        self.out_of_sample_ = fitted.out_of_sample

    def _open(self, X: Any) -> tuple[Backend, Source]:
        check_is_fitted(self, "forest_")
        check_parameters(self)
        source = checked_source(X)
        job = Job.of(source, self.forest_.n_outputs, self.forest_.n_rounds)
        return backend_for_prediction(self, self.device_, source.card, job), source

    def _predictor(self, backend: Backend, source: Source) -> Predictor:
        table = self.schema_.encode(source, transfer_for(backend, source), type(self).__name__)
        return Predictor(backend, self.forest_, table)

    def _with_offsets(
        self, backend: Backend, source: Source, offset: Any, finish: Finish
    ) -> Finish:
        objective = self._fitted_objective()
        offsets = checked_offsets(backend, offset, source.n_rows, self.forest_.n_outputs, objective)

        def finish_with_offsets(backend: Backend, scores: Array) -> Array:
            add_offsets(scores.T, offsets, objective)
            return _beside(source, finish(backend, scores))

        return finish_with_offsets

    def _predict(self, X: Any, offset: Any, finish: Finish) -> Array:
        backend, source = self._open(X)
        with backend:
            finish = self._with_offsets(backend, source, offset, finish)
            return finish(backend, self._predictor(backend, source).scores())

    def _predict_stages(self, X: Any, offset: Any, finish: Finish) -> Iterator[Array]:
        backend, source = self._open(X)
        with backend:
            finish = self._with_offsets(backend, source, offset, finish)
            stages = self._predictor(backend, source).staged_scores()
        for _ in range(self.forest_.n_rounds):
            with backend:  # left before each yield: the caller's device and stream stay its own
                stage = finish(backend, next(stages).copy())
            yield stage

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as its node number within the tree.

        The shape is (rows, rounds), or (rows, rounds, outputs) with several outputs.
        """
        backend, source = self._open(X)
        with backend:
            leaves = _beside(source, self._predictor(backend, source).leaves())
        n_outputs = self.forest_.n_outputs
        return leaves if n_outputs == 1 else leaves.reshape(source.n_rows, -1, n_outputs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the total gain of all splits; zeros if there is no split."""
        check_is_fitted(self, "forest_")
        gains = np.bincount(self.schema_.feature_columns(), self.forest_.gain_by_feature())
        return gains / (gains.sum() or 1.0)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `gpugbm.load` opens on any machine."""
        from gpugbm.estimators.persistence import save

        check_is_fitted(self, "forest_")
        save(self, path)


def _beside(source: Source, result: Array) -> Array:
    """A result is a CuPy array only if the input was on a GPU."""
    return on_host(result) if source.card is None else result
