"""Metrics of raw scores, for `train` and `evaluate`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugbm.cli.examples import Examples
from gpugbm.cli.options import wrong_option
from gpugbm.cli.text import table
from gpugbm.estimators.judging import metric_values, scored
from gpugbm.estimators.persistence import Estimator
from gpugbm.metrics import metrics_named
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


def metrics_table(model: Estimator, judged: Examples, names: Sequence[str] | None) -> str:
    """`judged` has raw scores in place of features. Without `names`, all that suit the model."""
    values = metric_values(model, scored(model, judged.dataset(), judged.features), names)
    return table([["metric", "value"], *([name, f"{one:.6g}"] for name, one in values.items())])
