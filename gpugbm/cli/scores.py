"""Metrics of raw scores, for `train` and `evaluate`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugbm.backends.cpu import CpuBackend
from gpugbm.backends.trainer import add_offsets
from gpugbm.cli.examples import Examples
from gpugbm.cli.options import wrong_option
from gpugbm.cli.tasks import has_classes
from gpugbm.cli.text import table
from gpugbm.estimators.persistence import Estimator
from gpugbm.metrics import Scored, metrics_named
from gpugbm.metrics.metric import central_predictions
from gpugbm.metrics.names import suitable_metrics
from gpugbm.objectives import Objective
from gpugbm.params import objective_settings


def planned_objective(model: Estimator, n_targets: int) -> Objective:
    """Of a model that is not yet fitted. The number of classes changes no metric's name."""
    stand_in: Any = copy.copy(model)
    stand_in.objective_, stand_in.objective_settings_ = model.objective, objective_settings(model)
    stand_in.n_targets_, stand_in.classes_ = n_targets, np.arange(2)
    return stand_in._objective()


def check_metrics(objective: Objective, names: Sequence[str] | None) -> None:
    try:
        metrics_named(names, objective)
    except ValueError as error:
        reason = str(error).removeprefix("eval_metric ").removesuffix(" or a callable")
        raise wrong_option("eval_metric", reason) from None


def raw_scores(model: Estimator, features: object) -> np.ndarray:
    """(rows, outputs), without offsets."""
    return model._predict(features, None, lambda backend, scores: scores)


def metrics_table(model: Estimator, judged: Examples, names: Sequence[str] | None) -> str:
    """`judged` has raw scores in place of features. Without `names`, all that suit the model."""
    from sklearn.metrics import r2_score

    backend, objective = CpuBackend(model.n_jobs, judged.features.size), model._objective()
    targets, weights, kept, offsets = model._labelled(
        backend, judged.dataset(), trains=False
    ).labels
    scores = (judged.features[kept] if len(kept) else judged.features).T.copy()
    add_offsets(scores, offsets, objective)
    varied = bool(objective.labels) or np.ptp(targets, axis=0).all()
    usual = [one.name for one in suitable_metrics(objective) if varied or not one.greater_is_better]
    values = {
        metric.name: metric.bind(backend, objective, Scored(scores, targets, weights))()
        for metric in metrics_named(names or usual, objective)
    }
    if not names and has_classes(model):
        values["accuracy"] = 1 - values["error"]
    elif not names and varied and "rmse" in values:
        predictions = central_predictions(backend, objective, scores)
        values["r2"] = r2_score(targets, predictions, sample_weight=weights)
    return table([["metric", "value"], *([name, f"{one:.6g}"] for name, one in values.items())])
