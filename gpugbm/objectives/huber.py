"""Squared error within ±delta, and absolute error beyond.

A leaf takes one gradient step from its median residual (Friedman, 2001).
"""

from gpugbm.compiler.arguments import Array
from gpugbm.maths.elementary import clamp
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import Objective, Place, weighted_mean
from gpugbm.objectives.quantile import weighted_quantiles


def _derivatives(score: float, target: float, place: Place) -> Derivatives:
    return Derivatives(clamp(score - target, place.constants[0]), 1.0)


def _loss(scores: Array, row: int, target: float, constants: Array) -> float:
    error = scores[0, row] - target
    slope = clamp(error, constants[0])
    return slope * (error - 0.5 * slope)


def huber(delta: float) -> Objective:
    def start(targets: Array, weights: Array | None) -> list[float]:
        [median] = weighted_quantiles(targets, weights, [0.5])
        slopes = targets - median
        slopes[slopes > delta], slopes[slopes < -delta] = delta, -delta
        return [median + weighted_mean(slopes, weights)]

    return Objective(
        "huber",
        start,
        _derivatives,
        _loss,
        constants=lambda targets, weights: [delta],
        leaf_quantiles=(0.5,),
        polishes=True,
        unit_hessian=True,
    )
