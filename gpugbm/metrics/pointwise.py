"""Metrics that are a weighted mean over the rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugbm.backends.derivation import constants_of
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.elementary import clamp
from gpugbm.maths.fixed_point import DERIVATIVE_LIMIT, exact_sum
from gpugbm.metrics.metric import Measure, Scored, central_predictions
from gpugbm.objectives import SQUARED_ERROR, Objective
from gpugbm.objectives.log_loss import top_output
from gpugbm.objectives.objective import by_columns
from gpugbm.objectives.quantile import ABSOLUTE_ERROR

RowLoss = Callable[[Array, int, float, Array], float] | None  # as `Objective.loss`


def _wrong_class(scores: Array, row: int, target: float, constants: Array) -> float:
    predicted = int(scores[0, row] > 0.0) if len(scores) == 1 else top_output(scores, row)
    return select(to_float(predicted) == target, 0.0, 1.0)


def _weigh_row(
    _: int, row: int, loss: Any, rows: tuple[Array, ...], constants: Array, out: Array
) -> None:
    (scores, targets, weights, shares), total = rows, 0.0
    width = len(scores) // len(constants)
    for column in range(len(constants)):
        own = scores[column * width : (column + 1) * width]
        total += shares[column] * loss(own, row, targets[column, row], constants[column])
    weight = weights[row] if len(weights) else 1.0
    out[row] = clamp(total * weight, DERIVATIVE_LIMIT)


def row_losses(
    loss: RowLoss,
    backend: Backend,
    objective: Objective,
    rows: Scored,
    shares: list[float] | None = None,
) -> Callable[[], Array]:
    """Gives each row's loss times its weight, always in the same array.

    Separate targets are averaged, or else added up in `shares`.
    """
    xp, n_rows = backend.xp, len(rows.targets)
    weights = xp.empty(0, np.float64) if rows.weights is None else rows.weights
    factors = backend.to_device(np.array(shares or [1 / objective.n_targets] * objective.n_targets))
    arrays = rows.scores, by_columns(backend, rows.targets), weights, factors
    losses = xp.empty(n_rows, np.float64)
    constants = constants_of(backend, objective, rows, rows.targets)
    weigh = backend.each(_weigh_row, (1, n_rows), loss, arrays, constants, losses)

    def updated() -> Array:
        weigh()
        return losses

    return updated


def _mean(loss: RowLoss, backend: Backend, objective: Objective, rows: Scored) -> Measure:
    losses, total = row_losses(loss, backend, objective, rows), rows.total_weight()
    return lambda: exact_sum(losses()) / total


def _mean_error(loss: RowLoss, backend: Backend, objective: Objective, rows: Scored) -> Measure:
    """Of the central prediction."""
    if objective.link is None:
        return _mean(loss, backend, objective, rows)
    central = backend.xp.empty((objective.n_targets, len(rows.targets)), np.float64)
    mean = _mean(loss, backend, objective, rows._replace(scores=central))

    def measure() -> float:
        central[...] = central_predictions(backend, objective, rows.scores).T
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
