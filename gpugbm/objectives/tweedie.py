"""The Tweedie deviance, from Poisson's (power 1) to the gamma's (power 2). A score is log(mean)."""

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select
from gpugbm.maths.elementary import exp, log
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import Domain, Objective, Place, weighted_mean
from gpugbm.objectives.quantile import weighted_quantiles

_TINY = 1e-300


def _log_mean(targets: Array, weights: Array | None) -> list[float]:
    mean = weighted_mean(targets, weights)
    if mean < _TINY:
        raise ValueError("every y is 0, or all of one column, so its mean has no logarithm")
    return [log(mean)]


def _derivatives(score: float, target: float, place: Place) -> Derivatives:
    """The hessian is the mean of the true one and its expectation, as a tiny target has none."""
    power = place.constants[0]
    observed, expected = target * exp((1.0 - power) * score), exp((2.0 - power) * score)
    hessian = 0.5 * ((3.0 - power) * expected + (power - 1.0) * observed)
    return Derivatives(expected - observed, hessian)


def _poisson_derivatives(score: float, target: float, place: Place) -> Derivatives:
    """With the greater of the two for a hessian, no step overshoots log(target / expected)."""
    expected = exp(score)
    return Derivatives(expected - target, select(target > expected, target, expected))


def _power_gap(exponent: float, log_first: float, log_second: float) -> float:
    """(first**exponent - second**exponent) / exponent, or its limit at 0."""
    if exponent == 0.0:
        return log_first - log_second
    return (exp(exponent * log_first) - exp(exponent * log_second)) / exponent


def _deviance(scores: Array, row: int, target: float, constants: Array) -> float:
    power, score = constants[0], scores[0, row]
    if target < _TINY:
        return 2.0 * exp((2.0 - power) * score) / select(power < 2.0, 2.0 - power, _TINY)
    own = log(target)
    return 2.0 * (
        target * _power_gap(1.0 - power, own, score) - _power_gap(2.0 - power, own, score)
    )


def exponential_link(scores: Array, predictions: Array) -> None:
    predictions[0] = exp(scores[0])


def tweedie(power: float, name: str = "tweedie") -> Objective:
    def typical_hessian(targets: Array, weights: Array | None) -> float:
        """From the median event, which is 1 for rare counts and follows y's unit."""
        events = targets[targets > 0]
        size = weighted_quantiles(events, None, [0.5])[0] if len(events) else 1.0
        return exp((2.0 - power) * log(max(size, _TINY)))

    positive = Domain("above 0", lambda targets: targets > 0)
    return Objective(
        name,
        _log_mean,
        _poisson_derivatives if power == 1 else _derivatives,
        _deviance,
        link=exponential_link,
        constants=lambda targets, weights: [power],
        typical_hessian=typical_hessian,
        domain=positive if power == 2 else Domain("at least 0", lambda targets: targets >= 0),
        longest_step=2.0,  # Newton's step overshoots an exponential without bound
    )


POISSON, GAMMA = tweedie(1.0, "poisson"), tweedie(2.0, "gamma")
