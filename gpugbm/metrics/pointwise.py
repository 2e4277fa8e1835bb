"""Metrics that are a weighted mean over the rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.elementary import clamp, exp, log, nearest_integer
from gpugbm.maths.fixed_point import DERIVATIVE_LIMIT, exact_sum
from gpugbm.metrics.metric import Measure, Scored
from gpugbm.objectives import Objective

RowLoss = Callable[[Array, int, float], float]  # (scores, row, target)


def _squared_error(scores: Array, row: int, target: float) -> float:
    return (scores[0, row] - target) * (scores[0, row] - target)


def _absolute_error(scores: Array, row: int, target: float) -> float:
    return abs(scores[0, row] - target)


def _binary_log_loss(scores: Array, row: int, target: float) -> float:
    against = select(target > 0.5, -scores[0, row], scores[0, row])
    return select(against > 0.0, against, 0.0) + log(1.0 + exp(-abs(against)))


def _top_output(scores: Array, row: int) -> int:
    top = 0
    for output in range(1, len(scores)):
        top = select(scores[output, row] > scores[top, row], output, top)
    return top


def _softmax_log_loss(scores: Array, row: int, target: float) -> float:
    top, total = scores[_top_output(scores, row), row], 0.0
    for output in range(len(scores)):
        total += exp(scores[output, row] - top)
    return top - scores[nearest_integer(target), row] + log(total)


def _wrong_class(scores: Array, row: int, target: float) -> float:
    predicted = int(scores[0, row] > 0.0) if len(scores) == 1 else _top_output(scores, row)
    return select(to_float(predicted) == target, 0.0, 1.0)


def _weigh_row(
    _: int, row: int, loss: Any, scores: Array, targets: Array, weights: Array, out: Array
) -> None:
    weight = weights[row] if len(weights) else 1.0
    out[row] = clamp(loss(scores, row, targets[row]) * weight, DERIVATIVE_LIMIT)


def _mean(loss: RowLoss, backend: Backend, rows: Scored) -> Measure:
    xp, n_rows = backend.xp, len(rows.targets)
    weights, total = xp.empty(0, np.float64), float(n_rows)
    if rows.weights is not None:
        weights, total = rows.weights, exact_sum(rows.weights)
    losses = xp.empty(n_rows, np.float64)
    weigh = backend.each(_weigh_row, (1, n_rows), loss, rows.scores, rows.targets, weights, losses)

    def measure() -> float:
        weigh()
        return exact_sum(losses) / total

    return measure


def root_mean_squared_error(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    mean = _mean(_squared_error, backend, rows)
    return lambda: math.sqrt(mean())


def mean_absolute_error(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _mean(_absolute_error, backend, rows)


def log_loss(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _mean(_binary_log_loss if len(rows.scores) == 1 else _softmax_log_loss, backend, rows)


def error_rate(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _mean(_wrong_class, backend, rows)
