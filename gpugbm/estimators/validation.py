"""Cross-validation."""

from collections.abc import Sized
from numbers import Integral
from typing import Any

from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import training_set
from gpugbm.fitting.cross_validation import CrossValidation, cross_validate


def _count_folds(folds: Any) -> int:
    """1 where only splitting would tell."""
    count = len(folds) if isinstance(folds, Sized) else getattr(folds, "n_splits", folds)
    return max(int(count), 1) if isinstance(count, Integral) else 1


def cv(
    estimator: GBMEstimator, X: Any, y: Any = None, *, folds: Any = 5, **labels: Any
) -> CrossValidation:
    """The estimator's metrics on each fold after each round. The estimator itself is not fitted.

    X is a `Dataset`, or else a table, with y and what else a `Dataset` takes. `folds` is a number,
    a scikit-learn splitter, or a list of (train, test) positions.
    """
    if not isinstance(estimator, GBMEstimator):
        raise TypeError(f"cv takes a gpugbm estimator, not {type(estimator).__name__}")
    data, n_models = training_set(X, y=y, **labels), _count_folds(folds)
    return estimator._run(lambda _, task: cross_validate(task, folds), data, n_models=n_models)
