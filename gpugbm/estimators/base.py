"""What the estimators share: fitting, raw scores, leaves and importances."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpugbm.backends.binning import make_dataset
from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.boosting import boost
from gpugbm.callbacks import progress_bar
from gpugbm.compiler.arguments import Array
from gpugbm.devices import Job, backend_for_fit, backend_for_prediction, card_holding, on_host
from gpugbm.estimators.inputs import checked_table, checked_vector, relative_weights
from gpugbm.forest import Forest
from gpugbm.objectives import Objective
from gpugbm.params import Parameters, check_parameters, seed_of

# (backend, raw scores on its device) -> what the caller is given.
Finish = Callable[[Backend, Array], Array]


class Task(NamedTuple):
    objective: Objective
    targets: Array


def _beside(table: Array, result: Array) -> Array:
    """A result is a CuPy array only if the input was one."""
    return on_host(result) if card_holding(table) is None else result


class GBMEstimator(Parameters, BaseEstimator):
    forest_: Forest
    device_: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _task(self, backend: Backend, y: Array, kept_rows: Array) -> Task:
        """Check `y`, and say what to learn from its `kept_rows` (all, if that is empty)."""
        raise NotImplementedError

    def _guess_outputs(self, y: Array) -> int:
        return 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on a NumPy or CuPy array, in which NaN is a missing value.

        Weights are relative: they are divided by their positive median, and rows of weight 0 are
        dropped. A fit that fails or is interrupted leaves the estimator as it was.
        """
        check_parameters(self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        table = checked_table(X)
        y = checked_vector(y, "y", len(table))
        if sample_weight is not None:
            sample_weight = checked_vector(sample_weight, "sample_weight", len(table))
        job = Job(len(table), table.shape[1], self._guess_outputs(y), int(self.n_estimators))
        backend = backend_for_fit(self, table, job)
        if backend.name == "cpu":
            table, y, sample_weight = map(on_host, (table, y, sample_weight))

        fitted = copy.copy(self)
        validate_data(fitted, X if hasattr(X, "columns") else table, skip_check_array=True)
        with backend, progress_bar(self.n_estimators) as advance:
            weights, kept_rows = relative_weights(backend, sample_weight)
            objective, targets = fitted._task(backend, y, kept_rows)
            labels = Labels(targets, weights, kept_rows)
            data = make_dataset(backend, table, labels, self.max_bin, seed_of(self))
            del labels, kept_rows
            fitted.forest_ = boost(backend, data, objective, self, advance)
        fitted.device_ = backend.name
        self.__dict__ = fitted.__dict__
        return self

    def _open(self, X: Any) -> tuple[Backend, Array]:
        check_is_fitted(self, "forest_")
        check_parameters(self)
        table, forest = checked_table(X), self.forest_
        validate_data(
            self, X if hasattr(X, "columns") else table, skip_check_array=True, reset=False
        )
        job = Job(len(table), table.shape[1], forest.n_outputs, forest.n_trees // forest.n_outputs)
        return backend_for_prediction(self, self.device_, table, job), table

    def _predict(self, X: Any, finish: Finish) -> Array:
        backend, table = self._open(X)
        with backend:
            predictor = Predictor(backend, self.forest_)
            scores = predictor.base_scores(len(table))
            predictor.add_trees(table, range(self.forest_.n_trees), scores)
            return _beside(table, finish(backend, scores))

    def _predict_stages(self, X: Any, finish: Finish) -> Iterator[Array]:
        (backend, table), forest = self._open(X), self.forest_
        with backend:
            predictor, resident = Predictor(backend, forest), backend.to_device(table)
            scores = predictor.base_scores(len(table))
        for first in range(0, forest.n_trees, forest.n_outputs):
            with backend:  # left before each yield: the caller's device and stream stay its own
                predictor.add_trees(resident, range(first, first + forest.n_outputs), scores)
                stage = _beside(table, finish(backend, scores.copy()))
            yield stage

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, as its node number within the tree.

        The shape is (rows, rounds), or (rows, rounds, classes) with three or more classes.
        """
        backend, table = self._open(X)
        with backend:
            leaves = _beside(table, Predictor(backend, self.forest_).leaves(table))
        n_outputs = self.forest_.n_outputs
        return leaves if n_outputs == 1 else leaves.reshape(len(table), -1, n_outputs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total gain of all splits; zeros if there is no split."""
        check_is_fitted(self, "forest_")
        gains = self.forest_.gain_by_feature()
        return gains / (gains.sum() or 1.0)
