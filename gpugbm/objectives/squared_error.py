"""(score - target)² / 2."""

from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import Objective, Place, weighted_mean


def _derivatives(score: float, target: float, place: Place) -> Derivatives:
    return Derivatives(score - target, 1.0)


def _square(scores: Array, row: int, target: float, constants: Array) -> float:
    return (scores[0, row] - target) * (scores[0, row] - target)


SQUARED_ERROR = Objective(
    "squared_error",
    lambda targets, weights: [weighted_mean(targets, weights)],
    _derivatives,
    _square,
    unit_hessian=True,
)
