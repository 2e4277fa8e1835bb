"""-log of a normal density. The two scores are the mean and log(standard deviation)."""

import math

from gpugbm.compiler.arguments import Array
from gpugbm.maths.distributions import LOG_ROOT_TWO_PI
from gpugbm.maths.elementary import clamp, exp, log
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import Objective, Place, Summary, weighted_mean

# Rows that are fitted exactly would have no end of weight. This many e-folds of the spread count.
_SHARPEST = 10.0


def _start(targets: Array, weights: Array | None) -> list[float]:
    mean = weighted_mean(targets, weights)
    variance = weighted_mean((targets - mean) * (targets - mean), weights)
    return [mean, log(max(math.sqrt(variance), abs(mean) * 2.0**-52, 1e-150))]


def _last_two(summary: Summary, score: float) -> Summary:
    return Summary(summary.total, score)


def _derivatives(score: float, target: float, place: Place) -> Derivatives:
    """For the mean, a row weighs 1/spread and not its square, which would feed on overfitting.

    That weight is relative to y's own spread, so penalties do not depend on y's unit. The spread's
    hessian is its expected one, 2, plus enough to keep a step within ±1.
    """
    mean, log_spread = place.summary
    if place.output == 0:
        weight = exp(clamp(place.constants[0] - log_spread, _SHARPEST))
        return Derivatives((mean - target) * weight, weight)
    z = clamp((target - mean) * exp(-log_spread), 1e100)
    return Derivatives(1.0 - z * z, 2.0 + z * z)


def _loss(scores: Array, row: int, target: float, constants: Array) -> float:
    z = (target - scores[0, row]) * exp(-scores[1, row])
    return LOG_ROOT_TWO_PI + scores[1, row] + 0.5 * z * z


def _mean_and_spread(scores: Array, predictions: Array) -> None:
    predictions[0], predictions[1] = scores[0], exp(scores[1])


NORMAL = Objective(
    "normal",
    _start,
    _derivatives,
    _loss,
    _last_two,
    _mean_and_spread,
    constants=lambda targets, weights: _start(targets, weights)[1:],
    location_outputs=1,
)
