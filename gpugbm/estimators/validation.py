"""Cross-validation."""

from typing import Any

from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import training_set
from gpugbm.fitting.cross_validation import CrossValidation, cross_validate


def cv(
    estimator: GBMEstimator, X: Any, y: Any = None, *, folds: Any = 5, **labels: Any
) -> CrossValidation:
    """The estimator's metrics on each fold after each round. The estimator itself is not fitted.

    X is a `Dataset`, or else a table, with y and what else a `Dataset` takes. `folds` is a number,
    a scikit-learn splitter, or a list of (train, test) positions.
    """
    if not isinstance(estimator, GBMEstimator):
        raise TypeError(f"cv takes a gpugbm estimator, not {type(estimator).__name__}")
    with estimator._task(training_set(X, y=y, **labels)) as (_, task):
        return cross_validate(task, folds)
