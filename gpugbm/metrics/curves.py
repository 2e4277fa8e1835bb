"""Metrics of how well scores order a class ahead of the rest. Classes or labels are averaged."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.metrics.metric import Measure, Scored, predictions_of
from gpugbm.objectives import Objective


def _curve(xp: Any, scores: Array, positive: Array, weights: Array) -> tuple[Array, Array]:
    """The positive and the negative weight at or above each distinct score, from 0 up.

    The weights are integers and ties count as one step, so the order among ties does not show.
    """
    order = xp.argsort(-scores)
    ranked, ranked_weights = scores[order], weights[order]
    ends = xp.concatenate([xp.flatnonzero(ranked[1:] != ranked[:-1]), xp.full(1, len(order) - 1)])
    hits = xp.cumsum(ranked_weights * positive[order])[ends]
    misses = xp.cumsum(ranked_weights)[ends] - hits
    start = xp.zeros(1, np.float64)
    return xp.concatenate([start, hits]), xp.concatenate([start, misses])


def _area_under_roc(hits: Array, misses: Array) -> float:
    twice = exact_sum((misses[1:] - misses[:-1]) * (hits[1:] + hits[:-1]))
    return twice / (2 * float(hits[-1]) * float(misses[-1]))


def _mean_precision(hits: Array, misses: Array) -> float:
    precision = hits[1:] / (hits[1:] + misses[1:])
    return exact_sum((hits[1:] - hits[:-1]) * precision) / float(hits[-1])


def _over_classes(
    summary: Callable[[Array, Array], float], backend: Backend, objective: Objective, rows: Scored
) -> Measure:
    xp, n_rows, binary = backend.xp, len(rows.targets), len(rows.scores) == 1
    weights = xp.ones(n_rows, np.int64)
    if rows.weights is not None:
        scale = 2.0 ** (62 - n_rows.bit_length()) / float(rows.weights.max())
        weights += (rows.weights * scale).astype(np.int64)

    def members(output: int) -> Array:
        if objective.n_targets > 1:
            return rows.targets[:, output] == 1
        return rows.targets == (1 if binary else output)

    classes = [one for one in range(len(rows.scores)) if 0 < int(members(one).sum()) < n_rows]
    if not classes:
        raise ValueError(
            "AUC and average precision need two classes among the rows they judge, and an eval_set "
            "or the held-out rows have only one"
        )

    def measure() -> float:
        by_class = rows.scores if binary else predictions_of(backend, objective, rows.scores).T
        curves = (_curve(xp, by_class[one], members(one), weights) for one in classes)
        return math.fsum(summary(*curve) for curve in curves) / len(classes)

    return measure


def area_under_roc(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _over_classes(_area_under_roc, backend, objective, rows)


def average_precision(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    return _over_classes(_mean_precision, backend, objective, rows)
