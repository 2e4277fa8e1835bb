"""A model's raw scores beside the true values, and their metrics. The shell prints these too."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gpugbm.backends.cpu import CpuBackend
from gpugbm.backends.scores import add_offsets
from gpugbm.devices import on_host
from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import Dataset
from gpugbm.metrics import Scored, metrics_named
from gpugbm.metrics.metric import central_predictions
from gpugbm.metrics.names import suitable_metrics


def raw_scores(model: GBMEstimator, X: Any) -> np.ndarray:
    """(rows, outputs), with a Dataset's offsets."""
    return on_host(model._predict(X, None, lambda backend, scores: scores))


def scored(model: GBMEstimator, data: Dataset, scores: np.ndarray | None = None) -> Scored:
    """The rows that have weight, on the host. `scores`, without offsets, spare a prediction."""
    whole = raw_scores(model, data) if scores is None else scores
    backend = CpuBackend(model.n_jobs, whole.size)
    targets, weights, kept, offsets = model._labelled(backend, data, trains=False).labels
    by_output = (whole[kept] if len(kept) else whole).T.copy()
    if scores is not None:
        add_offsets(by_output, offsets, model._objective())
    return Scored(by_output, targets, weights)


def backend_for(model: GBMEstimator, rows: Scored) -> CpuBackend:
    return CpuBackend(model.n_jobs, rows.scores.size)


def _r_squared(rows: Scored, predictions: np.ndarray) -> float:
    """scikit-learn's metrics take longer to import than many a command to run."""
    mean = partial(np.average, axis=0, weights=rows.weights)
    errors, spreads = (mean((rows.targets - one) ** 2) for one in (predictions, mean(rows.targets)))
    return float(np.mean(1 - errors / spreads))


def metric_values(
    model: GBMEstimator, rows: Scored, names: Sequence[str] | None
) -> dict[str, float]:
    """Without `names`, all that suit the model."""
    backend, objective = backend_for(model, rows), model._objective()
    varied = bool(objective.labels) or np.ptp(rows.targets, axis=0).all()
    usual = [one.name for one in suitable_metrics(objective) if varied or not one.greater_is_better]
    values = {
        metric.name: metric.bind(backend, objective, rows)()
        for metric in metrics_named(names or usual, objective)
    }
    if not names and "error" in values and model.n_targets_ == 1:
        values["accuracy"] = 1 - values["error"]
    elif not names and varied and "rmse" in values:
        predictions = central_predictions(backend, objective, rows.scores)
        values["r2"] = _r_squared(rows, predictions)
    return values
