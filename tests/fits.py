"""One small fit of each kind, for the tests that it comes out the same however it is run."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gpugbm import GBMClassifier, GBMRanker, GBMRegressor
from tests.checks import assert_same_forest
from tests.data import mixed, raw_table, targets_for


class Fit(NamedTuple):
    model: Any
    X: Any
    y: Any
    labels: dict
    watches: bool  # its own first rows, as an eval_set

    def first_rows(self):
        count = self.X.shape[0] // 3
        labels = {name: one[:count] for name, one in self.labels.items() if name != "groups"}
        return self._replace(X=self.X[:count], y=self.y[:count], labels=labels)


def squared_error(y, score):
    return score - y, 1.0


def _weights(n_rows):
    """The first tenth of the rows are dropped, which is a whole piece."""
    weights = np.random.default_rng(1).integers(0, 4, n_rows) * 0.7
    weights[: n_rows // 10], weights[-7] = 0, 1e6
    return weights


def _rows(kind, objective, n_rows):
    X, y = mixed(n_rows, 9, {"binary": 2, "classes": 3}.get(kind, 0))
    if kind == "frame":
        columns, y = raw_table(n_rows)
        return pd.DataFrame(columns), y
    if kind == "targets":
        return X, np.column_stack([y * k + np.nan_to_num(X[:, k]) for k in range(5)])
    if kind == "times":
        return X, np.column_stack([np.exp(y).round(1) + 0.1, np.arange(n_rows) % 3 > 0])
    if kind == "queries":
        return X, np.clip(y.round(), 0, 4)
    if kind == "sparse":
        return sparse.csr_array(np.where(abs(X) > 0.8, X, 0)), y
    return X, targets_for(objective, y)


# The kind of rows, the parameters, and what else the fit is given.
FITS = {
    "plain": ("numbers", {}, ""),
    "weights": ("binary", {"class_weight": "balanced"}, "weights watch"),
    "classes": ("classes", {"subsample": 0.7, "colsample_bynode": 0.6}, "watch"),
    "holdout": ("classes", {"early_stopping_rounds": 2, "eval_metric": "auc"}, "groups"),
    "best first": ("binary", {"max_leaves": 9, "min_samples_leaf": 7}, ""),
    "deep": ("numbers", {"max_depth": 0, "min_child_weight": 12, "max_bin": 300}, ""),
    "sifted": ("binary", {"sampling_method": "gradient_based", "subsample": 0.4}, ""),
    "constraints": ("numbers", {"monotone_constraints": {0: 1}, "reg_alpha": 0.5}, "offset"),
    "quantiles": ("numbers", {"objective": "quantile", "quantile": [0.1, 0.5]}, "weights"),
    "huber": ("numbers", {"objective": "huber", "subsample": 0.8}, ""),
    "poisson": ("numbers", {"objective": "poisson"}, "offset weights watch"),
    "custom": ("numbers", {"objective": squared_error}, ""),
    "vectors": ("targets", {}, "watch"),
    "cox": ("times", {"objective": "cox"}, "weights watch"),
    "aft": ("times", {"objective": "aft"}, ""),
    "ranking": ("queries", {}, "weights watch"),
    "frame": ("frame", {}, "weights watch"),
    "sparse": ("sparse", {"min_samples_leaf": 3, "objective": "normal"}, "weights watch"),
}
DEFAULT_FITS = {
    "default": ("frame", {"n_estimators": "auto"}, "weights watch"),
    "default, stopped": ("sparse", {"n_estimators": "auto", "early_stopping_rounds": 3}, "watch"),
    "default classes": ("classes", {"n_estimators": "auto"}, ""),
}


def make_fit(name, n_rows, **more):
    kind, parameters, extras = (FITS | DEFAULT_FITS)[name]
    estimator = {"binary": GBMClassifier, "classes": GBMClassifier, "queries": GBMRanker}
    usual = {"n_estimators": 3, "max_depth": 4, "random_state": 5, "device": "cpu"}
    model = estimator.get(kind, GBMRegressor)(**usual | parameters | more)
    rows = np.arange(n_rows)
    labels = {
        "sample_weight": "weights" in extras and _weights(n_rows),
        "offset": "offset" in extras and np.sin(rows),
        "groups": "groups" in extras and rows % 41,
        # Most queries lie together, and one is all over the table.
        "qid": kind == "queries" and np.where(rows % 29, rows // 17, -1),
    }
    given = {name: one for name, one in labels.items() if one is not False}
    return Fit(model, *_rows(kind, parameters.get("objective"), n_rows), given, "watch" in extras)


def fitted(fit, dataset, **keywords):
    """`dataset(X, y, **labels)` makes what the estimator is given."""
    sets = [dataset(one.X, one.y, **one.labels) for one in (fit, fit.first_rows())]
    model = type(fit.model)(**fit.model.get_params())
    return model.fit(sets[0], eval_set=sets[1:] if fit.watches else None, **keywords)


def assert_same_fit(expected, model):
    assert_same_forest(expected, model)
    assert (model.evals_result_, model.recipe_) == (expected.evals_result_, expected.recipe_)
    np.testing.assert_equal(model.out_of_sample_, expected.out_of_sample_)
    if calibration := vars(expected).get("calibration_"):
        np.testing.assert_array_equal(model.calibration_.ratios, calibration.ratios)
