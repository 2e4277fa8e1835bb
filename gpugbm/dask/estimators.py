"""The estimators' faces for Dask collections. The work is that of the local ones."""

import copy
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import dask
import distributed
from dask.delayed import Delayed
from sklearn.utils.validation import check_is_fitted

from gpugbm.dask.jobs import Rows, run_job
from gpugbm.dask.lazy import lazy_results
from gpugbm.estimators import validation
from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.batch import LABELS
from gpugbm.estimators.dataset import Dataset, watched_arguments
from gpugbm.estimators.faces import GBMClassifier, GBMRanker, GBMRegressor
from gpugbm.fitting.cross_validation import CrossValidation
from gpugbm.params import check_combination, check_parameters, seed_of

Path = str | os.PathLike[str]


def _as_kind(kind: type[Any], model: GBMEstimator) -> Any:
    other = object.__new__(kind)
    other.__dict__.update(vars(model))
    return other


def _on_worker(model: GBMEstimator, function: Callable[..., Any], *sets: Dataset) -> Any:
    """Dask sets OMP_NUM_THREADS to 1, whatever number of threads it gives a worker."""
    own = copy.copy(model)
    own.n_jobs = model.n_jobs or distributed.get_worker().state.nthreads
    return function(own, *sets)


def _fit(init_model: Any, checkpoint: Any, model: Any, data: Dataset, *watched: Dataset) -> Any:
    return model._fit(data, watched, init_model, checkpoint)


def _call(method: str, model: GBMEstimator, data: Dataset) -> Any:
    return getattr(model, method)(data)


class DaskModel(GBMEstimator):
    """Methods that are given a table in memory work on it where it is."""

    _local: ClassVar[type[Any]]

    def to_local(self) -> Any:
        """The same model as an ordinary estimator."""
        return _as_kind(self._local, self)

    @classmethod
    def from_local(cls, model: GBMEstimator) -> Self:
        """An ordinary estimator, such as a loaded one, with the methods for Dask collections."""
        if not isinstance(model, cls._local):
            raise TypeError(f"this takes a {cls._local.__name__}, not a {type(model).__name__}")
        return _as_kind(cls, model)

    def _on_cluster(self, function: Callable[..., Any], *sets: Rows) -> Any:
        if isinstance(X := sets[0]["X"], Delayed) or not dask.is_dask_collection(X):
            raise TypeError(
                f"X must be a Dask array or data frame: for a {type(X).__name__}, use "
                f"{self._local.__name__}"
            )
        check_parameters(self)
        model = self.to_local()
        model.random_state = seed_of(self)
        return run_job(partial(_on_worker, model, function), sets)

    def _learn(self, function: Callable[..., Any], *sets: Rows) -> Self:
        fitted, fresh = self._on_cluster(function, *sets), self._unfitted_copy()
        learnt = {name: value for name, value in vars(fitted).items() if name[-1] == "_"}
        self.__dict__ = vars(fresh) | learnt
        return self

    def _fit_rows(self, rows: Rows, watched: list[Any], init_model: Any, checkpoint: Any) -> Self:
        check_combination(self)
        if any(isinstance(one, Dataset) for one, _ in watched):
            raise TypeError("eval_set takes tuples of Dask collections or of tables, not a Dataset")
        sets = [dict(zip(("X", *LABELS), one, strict=False), qid=qid) for one, qid in watched]
        path = None if checkpoint is None else os.path.abspath(checkpoint)
        return self._learn(partial(_fit, init_model, path), rows, *sets)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        eval_set: Any = None,
        groups: Any = None,
        offset: Any = None,
        init_model: Any = None,
        checkpoint: Path | None = None,
    ) -> Self:
        """As the local estimator's, and with the same result, on the current client's cluster."""
        rows = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        return self._fit_rows(rows, watched_arguments(eval_set), init_model, checkpoint)

    def _results(self, method: str, X: Any, offset: Any, **keywords: Any) -> Any:
        if not dask.is_dask_collection(X):
            keywords |= {} if offset is None else {"offset": offset}
            return getattr(self._local, method)(self, X, **keywords)
        check_is_fitted(self, "forest_")
        return lazy_results(self.to_local(), method, X, offset, **keywords)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Lazy, like all the methods that give a result for each row of a Dask collection."""
        return self._results("predict", X, offset)

    def apply(self, X: Any) -> Any:
        return self._results("apply", X, None)

    def shap_values(self, X: Any, offset: Any = None) -> Any:
        return self._results("shap_values", X, offset)

    def shap_interaction_values(self, X: Any, offset: Any = None) -> Any:
        return self._results("shap_interaction_values", X, offset)

    def _score(self, X: Any, **labels: Any) -> float:
        if not dask.is_dask_collection(X):
            return self.to_local().score(X, **labels)
        check_is_fitted(self, "forest_")
        return self._on_cluster(partial(_call, "score"), {"X": X, **labels})

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        return self._score(X, y=y, sample_weight=sample_weight, offset=offset)


class DaskGBMRegressor(DaskModel, GBMRegressor):
    """`GBMRegressor` for Dask arrays and data frames."""

    _local = GBMRegressor

    def calibrate(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        if not dask.is_dask_collection(X):
            return super().calibrate(X, y, sample_weight, offset)
        self._check_has_errors()
        rows = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset}
        return self._learn(partial(_call, "calibrate"), rows)

    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Any:
        return self._results("predict_interval", X, offset, coverage=coverage)


class DaskGBMClassifier(DaskModel, GBMClassifier):
    """`GBMClassifier` for Dask arrays and data frames."""

    _local = GBMClassifier

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        return self._results("predict_proba", X, offset)

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        return self._results("decision_function", X, offset)


class DaskGBMRanker(DaskModel, GBMRanker):
    """`GBMRanker` for Dask arrays and data frames. A query's rows may be on any workers."""

    _local = GBMRanker

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        *,
        qid: Any = None,
        sample_weight: Any = None,
        eval_set: Any = None,
        eval_qid: Any = None,
        groups: Any = None,
        offset: Any = None,
        init_model: Any = None,
        checkpoint: Path | None = None,
    ) -> Self:
        rows = {"X": X, "y": y, "qid": qid, "sample_weight": sample_weight}
        rows |= {"offset": offset, "groups": groups}
        return self._fit_rows(rows, watched_arguments(eval_set, eval_qid), init_model, checkpoint)

    def score(  # type: ignore[override]
        self, X: Any, y: Any = None, qid: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> float:
        return self._score(X, y=y, qid=qid, sample_weight=sample_weight, offset=offset)


def cv(estimator: DaskModel, X: Any, y: Any, *, folds: Any = 5, **labels: Any) -> CrossValidation:
    """`gpugbm.cv` on the cluster."""
    if not isinstance(estimator, DaskModel):
        raise TypeError(f"this cv takes a Dask estimator, not {type(estimator).__name__}")
    folds = list(folds) if isinstance(folds, Iterator) else folds
    return estimator._on_cluster(partial(validation.cv, folds=folds), {"X": X, "y": y, **labels})
