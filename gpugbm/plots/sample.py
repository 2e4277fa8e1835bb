"""A few of a table's rows, always the same ones, with their SHAP values."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import to_predict
from gpugbm.estimators.explaining import SHAP_EFFORT
from gpugbm.explain.shapley import shapley_values
from gpugbm.explain.values import column_values

FEWEST_ROWS, MOST_ROWS = 32, 2000
NODE_VISITS = 10**8  # a second or two on one thread
MOST_VALUES = 10**7
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Sample(NamedTuple):
    shap: np.ndarray  # (rows, columns, outputs)
    numbers: np.ndarray  # (rows, columns)
    shown: np.ndarray  # (rows, columns)

    def strengths(self) -> np.ndarray:
        """(columns, outputs)"""
        return np.abs(self.shap).mean(axis=0)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-values, kind="stable")[:count]


def sample_size(model: GBMEstimator) -> int:
    forest = model.forest_
    by_time = NODE_VISITS // max(forest.value.size, 1)
    by_memory = MOST_VALUES // (model.schema_.n_columns * forest.n_outputs)
    return max(min(by_time, by_memory, MOST_ROWS), FEWEST_ROWS)


def chosen(rows: np.ndarray, count: int) -> np.ndarray:
    """Positions of evenly spread row numbers. Choosing a batch at a time ends with the same."""
    return np.sort(np.argsort(rows.astype(np.uint64) * GOLDEN)[:count])


def explained(model: GBMEstimator, X: Any) -> Sample:
    check_is_fitted(model, "forest_")
    whole = to_predict(X, None)[0]
    rows = chosen(np.arange(whole.n_rows), sample_size(model))
    source = whole._replace(
        n_rows=len(rows),
        numbers=None if whole.numbers is None else whole.numbers[rows],
        column=lambda index: whole.column(index)[rows],
    )
    with model._open(source, SHAP_EFFORT) as backend:
        predictor = model._predictor(backend, source)
        values = shapley_values(predictor, model.schema_.feature_columns(), False, np)
    return Sample(values[:, :-1], *column_values(model.schema_, source))
