"""Metrics that are a weighted mean over the rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.elementary import clamp
from gpugbm.maths.fixed_point import DERIVATIVE_LIMIT, exact_sum
from gpugbm.metrics.metric import Measure, Scored, central_predictions
from gpugbm.objectives import SQUARED_ERROR, Objective
from gpugbm.objectives.log_loss import top_output
from gpugbm.objectives.quantile import ABSOLUTE_ERROR

RowLoss = Callable[[Array, int, float, Array], float]  # as `Objective.loss`


def _wrong_class(scores: Array, row: int, target: float, constants: Array) -> float:
    predicted = int(scores[0, row] > 0.0) if len(scores) == 1 else top_output(scores, row)
    return select(to_float(predicted) == target, 0.0, 1.0)


def _weigh_row(_: int, row: int, loss: Any, rows: Any, constants: Array, out: Array) -> None:
    weight = rows.weights[row] if len(rows.weights) else 1.0
    value = loss(rows.scores, row, rows.targets[row], constants)
    out[row] = clamp(value * weight, DERIVATIVE_LIMIT)


def row_losses(
    loss: RowLoss, backend: Backend, objective: Objective, rows: Scored
) -> Callable[[], Array]:
    """Gives each row's loss times its weight, always in the same array."""
    xp, n_rows = backend.xp, len(rows.targets)
    constants = backend.to_device(np.array(objective.constants(*rows[1:]), float))
    if rows.weights is None:
        rows = rows._replace(weights=xp.empty(0, np.float64))
    losses = xp.empty(n_rows, np.float64)
    weigh = backend.each(_weigh_row, (1, n_rows), loss, rows, constants, losses)

    def updated() -> Array:
        weigh()
        return losses

    return updated


def _mean(loss: RowLoss, backend: Backend, objective: Objective, rows: Scored) -> Measure:
    losses = row_losses(loss, backend, objective, rows)
    total = float(len(rows.targets)) if rows.weights is None else exact_sum(rows.weights)
    return lambda: exact_sum(losses()) / total


def _mean_error(loss: RowLoss, backend: Backend, objective: Objective, rows: Scored) -> Measure:
    """Of the central prediction."""
    if objective.link is None:
        return _mean(loss, backend, objective, rows)
    central = backend.xp.empty((1, len(rows.targets)), np.float64)
    mean = _mean(loss, backend, objective, rows._replace(scores=central))

    def measure() -> float:
        central[0] = central_predictions(backend, objective, rows.scores)
        return mean()

    return measure


def root_mean_squared_error(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    mean = _mean_error(SQUARED_ERROR.loss, backend, objective, rows)
    return lambda: math.sqrt(mean())


def mean_absolute_error(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _mean_error(ABSOLUTE_ERROR.loss, backend, objective, rows)


def own_loss(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _mean(objective.loss, backend, objective, rows)


def error_rate(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _mean(_wrong_class, backend, objective, rows)
