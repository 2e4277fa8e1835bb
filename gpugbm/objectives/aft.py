"""Accelerated failure time: log(time) is the score plus a multiple of a standard distribution.

Targets are BOUNDS. The constants are that multiple and the distribution, and then the upper bounds.
"""

import math

from gpugbm.compiler.arguments import Array
from gpugbm.maths import distributions
from gpugbm.maths.distributions import density_slopes, extreme_slopes, log_density, log_tail
from gpugbm.maths.elementary import exp, log
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.cox import require_event
from gpugbm.objectives.objective import BOUNDS, Objective, Place
from gpugbm.objectives.quantile import weighted_quantiles
from gpugbm.objectives.tweedie import exponential_link

KINDS = {
    "normal": distributions.NORMAL,
    "logistic": distributions.LOGISTIC,
    "extreme": distributions.EXTREME,
}
_UNBOUNDED = 1e100
_NARROWEST = 1e-6  # an interval of less, in standard units, is an exact time
_LEAST_HESSIAN = 1e-16


def _standardised(score: float, lower: float, upper: float, scale: float) -> tuple[float, float]:
    low = (log(lower) - score) / scale if lower > 1e-300 else -_UNBOUNDED
    if upper == lower:
        return low, low
    return low, (log(upper) - score) / scale if upper < math.inf else _UNBOUNDED


def _log_chance(kind: float, low: float, high: float) -> float:
    """Of an interval, from the tail that it lies in."""
    if low == -_UNBOUNDED and high == _UNBOUNDED:
        return 0.0
    above = high == _UNBOUNDED or low > 0.0
    side, near, far = (1.0, low, high) if above else (-1.0, high, low)
    whole = log_tail(kind, near, side)
    if abs(far) == _UNBOUNDED:
        return whole
    return whole + log(max(1.0 - exp(log_tail(kind, far, side) - whole), 1e-16))


def _derivatives(score: float, lower: float, place: Place) -> Derivatives:
    scale, kind = place.constants[0], place.constants[1]
    low, high = _standardised(score, lower, place.constants[2 + place.row], scale)
    if high - low < _NARROWEST:
        gradient, curvature = density_slopes(kind, low)
    elif kind == distributions.EXTREME and low > 0.0:
        gradient, curvature = extreme_slopes(low, high)
    else:
        log_chance, gradient, bend = _log_chance(kind, low, high), 0.0, 0.0
        for end in range(2):
            z = high if end else low
            if abs(z) < _UNBOUNDED:
                share = (2.0 * end - 1.0) * exp(log_density(kind, z) - log_chance)
                gradient, bend = gradient + share, bend + share * density_slopes(kind, z)[0]
        curvature = bend - gradient * gradient
    return Derivatives(gradient / scale, max(-curvature, _LEAST_HESSIAN) / (scale * scale))


def _loss(scores: Array, row: int, lower: float, constants: Array) -> float:
    scale, kind = constants[0], constants[1]
    low, high = _standardised(scores[0, row], lower, constants[2 + row], scale)
    if high - low < _NARROWEST:
        return log(scale * max(lower, 1e-300)) - log_density(kind, low)
    return -_log_chance(kind, low, high)


def _log_median_bound(targets: Array, weights: Array | None) -> list[float]:
    require_event(targets)
    bounds = targets[(targets > 0) & (targets < math.inf)]
    return [log(max(weighted_quantiles(bounds, None, [0.5])[0], 1e-300))]


def accelerated_failure_time(distribution: str, scale: float) -> Objective:
    return Objective(
        "aft",
        _log_median_bound,
        _derivatives,
        _loss,
        link=exponential_link,
        constants=lambda targets, weights: [scale, KINDS[distribution]],
        typical_hessian=lambda targets, weights: 1 / (scale * scale),
        labels=BOUNDS,
        seeks_start=True,
        longest_step=2.0 * max(scale, 1.0),
    )
