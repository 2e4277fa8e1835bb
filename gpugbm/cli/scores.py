"""Metrics of raw scores, for `train` and `evaluate`."""

from collections.abc import Sequence

import numpy as np

from gpugbm.backends.cpu import CpuBackend
from gpugbm.cli.text import table
from gpugbm.estimators import GBMClassifier, GBMRegressor
from gpugbm.estimators.weights import relative_weights
from gpugbm.metrics import Scored, metrics_named
from gpugbm.metrics.names import suitable_metrics
from gpugbm.objectives import BINARY_LOG_LOSS, OF_QUANTITIES
from gpugbm.params import RegressorParameters


def check_metrics(model: GBMRegressor | GBMClassifier, names: Sequence[str] | None) -> None:
    name = vars(model).get("objective_", model.objective)
    is_classifier = isinstance(model, GBMClassifier)
    metrics_named(
        names, BINARY_LOG_LOSS if is_classifier else OF_QUANTITIES[name](RegressorParameters())
    )


def raw_scores(
    model: GBMRegressor | GBMClassifier, features: object, offsets: object
) -> np.ndarray:
    """(rows, outputs)"""
    return model._predict(features, offsets, lambda backend, scores: scores)


def metrics_table(
    model: GBMRegressor | GBMClassifier,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    names: Sequence[str] | None,
) -> str:
    """Without `names`, all that suit the model. A class is given as its position in `classes_`."""
    backend, objective = CpuBackend(model.n_jobs, scores.size), model._objective()
    weights, kept = relative_weights(backend, weights)
    if len(kept):
        scores, targets = scores[kept], targets[kept]
    varied, classifies = np.ptp(targets) > 0, isinstance(model, GBMClassifier)
    usual = [one.name for one in suitable_metrics(objective) if varied or not one.greater_is_better]
    rows = Scored(np.ascontiguousarray(scores.T), targets.astype(np.float64), weights)
    values = {
        metric.name: metric.bind(backend, objective, rows)()
        for metric in metrics_named(names or usual, objective)
    }
    if not names and classifies:
        values["accuracy"] = 1 - values["error"]
    elif not names and varied:
        spread = np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights)
        values["r2"] = 1 - values["rmse"] ** 2 / spread
    return table([["metric", "value"], *([name, f"{one:.6g}"] for name, one in values.items())])
