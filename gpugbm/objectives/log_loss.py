"""-log(probability of the true class). Targets are class numbers, and every class has a row."""

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.elementary import exp, log, nearest_integer
from gpugbm.maths.fixed_point import Derivatives, exact_sum
from gpugbm.objectives.objective import (
    Domain,
    Objective,
    Place,
    Summary,
    empty_summary,
    weighted_mean,
)

_LEAST_HESSIAN = 1e-16
_USEFUL_SHIFT = 14
_TYPICAL_HESSIAN = 0.05


def _log_priors(targets: Array, weights: Array | None) -> list[float]:
    members = (targets == label for label in range(int(targets.max()) + 1))
    sizes = [int(rows.sum()) if weights is None else exact_sum(weights[rows]) for rows in members]
    return [log(max(size / max(sizes), 1e-300)) for size in sizes]


def _floored(hessian: float) -> float:
    return select(hessian > _LEAST_HESSIAN, hessian, _LEAST_HESSIAN)


# Two classes: one score, the log-odds of class 1.


def _log_odds(targets: Array, weights: Array | None) -> list[float]:
    negative, positive = _log_priors(targets, weights)
    return [positive - negative]


def _both_probabilities(score: float) -> tuple[float, float]:
    """Each is worked out by itself, since 1 - p would lose a small one."""
    odds = exp(-abs(score))
    likely = 1.0 / (1.0 + odds)
    unlikely = odds * likely
    return select(score > 0.0, unlikely, likely), select(score > 0.0, likely, unlikely)


def _binary_derivatives(score: float, target: float, place: Place) -> Derivatives:
    negative, positive = _both_probabilities(score)
    gradient = positive * (1.0 - target) - negative * target
    return Derivatives(gradient, _floored(negative * positive))


def _binary_probabilities(scores: Array, probabilities: Array) -> None:
    probabilities[0], probabilities[1] = _both_probabilities(scores[0])


def _binary_loss(scores: Array, row: int, target: float, constants: Array) -> float:
    score = scores[0, row]
    return select(score > 0.0, 1.0 - target, -target) * score + log(1.0 + exp(-abs(score)))


BINARY_LOG_LOSS = Objective(
    "log_loss",
    _log_odds,
    _binary_derivatives,
    _binary_loss,
    link=_binary_probabilities,
    typical_hessian=lambda targets, weights: _TYPICAL_HESSIAN,
    classifies=True,
    useful_shift=_USEFUL_SHIFT,
)


# The same for targets that are themselves probabilities.


def _mean_log_odds(targets: Array, weights: Array | None) -> list[float]:
    mean = weighted_mean(targets, weights)
    return [log(max(mean, _LEAST_HESSIAN)) - log(max(1.0 - mean, _LEAST_HESSIAN))]


def _probability(scores: Array, predictions: Array) -> None:
    predictions[0] = _both_probabilities(scores[0])[1]


CROSS_ENTROPY = BINARY_LOG_LOSS._replace(
    name="cross_entropy",
    start=_mean_log_odds,
    link=_probability,
    domain=Domain("from 0 to 1", lambda targets: (targets >= 0) & (targets <= 1)),
    classifies=False,
)

# One of several labels that a row may each have or lack.
LABEL_LOG_LOSS = CROSS_ENTROPY._replace(
    name="log_loss", domain=Domain("0 or 1", lambda targets: (targets == 0) | (targets == 1))
)


# More classes: a score each, and their softmax.


def _add_to_softmax(summary: Summary, score: float) -> Summary:
    """Keep the top score so far, and the total of exp(score - top)."""
    ratio, leads = exp(-abs(score - summary.top)), score > summary.top
    total = select(leads, summary.total * ratio + 1.0, summary.total + ratio)
    return Summary(select(leads, score, summary.top), total)


def _softmax(score: float, summary: Summary) -> float:
    return exp(score - summary.top) / summary.total


def _softmax_derivatives(score: float, target: float, place: Place) -> Derivatives:
    """All classes step at once, so the diagonal hessian is doubled to bound the full one."""
    probability = _softmax(score, place.summary)
    gradient = probability - select(target == to_float(place.output), 1.0, 0.0)
    return Derivatives(gradient, _floored(2.0 * probability * (1.0 - probability)))


def _softmax_probabilities(scores: Array, probabilities: Array) -> None:
    summary = empty_summary()
    for output in range(len(scores)):
        summary = _add_to_softmax(summary, scores[output])
    for output in range(len(scores)):
        probabilities[output] = _softmax(scores[output], summary)


def top_output(scores: Array, row: int) -> int:
    top = 0
    for output in range(1, len(scores)):
        top = select(scores[output, row] > scores[top, row], output, top)
    return top


def _softmax_loss(scores: Array, row: int, target: float, constants: Array) -> float:
    top, total = scores[top_output(scores, row), row], 0.0
    for output in range(len(scores)):
        total += exp(scores[output, row] - top)
    return top - scores[nearest_integer(target), row] + log(total)


MULTICLASS_LOG_LOSS = Objective(
    "log_loss",
    _log_priors,
    _softmax_derivatives,
    _softmax_loss,
    _add_to_softmax,
    _softmax_probabilities,
    typical_hessian=lambda targets, weights: _TYPICAL_HESSIAN * 2 / (float(targets.max()) + 1),
    classifies=True,
    location_outputs=0,
    useful_shift=_USEFUL_SHIFT,
)
