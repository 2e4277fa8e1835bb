"""The pinball loss, with an output for each level; and the absolute error, which is its median."""

from collections.abc import Sequence

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select
from gpugbm.maths.elementary import clamp
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import SURVEY_ROWS, Objective, Place

KINK_SHARE = 0.02


def weighted_quantiles(
    values: Array, weights: Array | None, levels: Sequence[float]
) -> list[float]:
    """Where a level falls exactly between two values, their midpoint."""
    order, count = values.argsort(), len(values)
    if weights is None:
        mass = (order * 0 + 1).cumsum()
    else:
        scale = 2.0 ** (52 - count.bit_length()) / float(weights.max())
        mass = (weights[order] * scale).astype(np.int64).cumsum()

    def value_past(below: Array) -> float:
        return float(values[order[min(int(below.sum()), count - 1)]])

    marks = [level * int(mass[-1]) for level in levels]
    return [0.5 * value_past(mass < mark) + 0.5 * value_past(mass <= mark) for mark in marks]


def _set_kink_width(
    output: int, draw: int, scores: Array, targets: Array, constants: Array
) -> None:
    """A small part of a large residual. The constants are the levels, and then these widths."""
    own, rank = abs(scores[output, draw] - targets[draw]), 0
    for other in range(SURVEY_ROWS):
        distance = abs(scores[output, other] - targets[other])
        rank += int(distance < own) + int((distance == own) & (other < draw))
    if rank == SURVEY_ROWS * 7 // 8:
        constants[len(constants) // 2 + output] = max(KINK_SHARE * own, 1e-300)


def _derivatives(score: float, target: float, place: Place) -> Derivatives:
    """The kink is rounded. Else rows that a score only creeps up on would look like all above."""
    constants = place.constants
    level, width = constants[place.output], constants[len(constants) // 2 + place.output]
    side = clamp((score - target) / width, 1.0)
    return Derivatives(side * select(side > 0.0, 1.0 - level, level), 1.0)


def _rank(scores: Array, row: int, output: int) -> int:
    own, rank = scores[output, row], 0
    for other in range(len(scores)):
        rank += int(scores[other, row] < own) + int((scores[other, row] == own) & (other < output))
    return rank


def _pinball(scores: Array, row: int, target: float, levels: Array) -> float:
    """Of the sorted scores, as they are predicted; the mean over the levels."""
    total = 0.0
    for output in range(len(scores)):
        level, excess = levels[_rank(scores, row, output)], target - scores[output, row]
        total += excess * select(excess > 0.0, level, level - 1.0)
    return total / len(scores)


def _in_order(scores: Array, quantiles: Array) -> None:
    """Sorting stops levels from crossing, never raises the loss, and keeps each one monotone."""
    for output in range(len(scores)):
        position = output
        while position and quantiles[position - 1] > scores[output]:
            quantiles[position] = quantiles[position - 1]
            position -= 1
        quantiles[position] = scores[output]


def quantile(levels: Sequence[float]) -> Objective:
    """The levels increase."""
    return Objective(
        "quantile",
        lambda targets, weights: weighted_quantiles(targets, weights, levels),
        _derivatives,
        _pinball,
        link=_in_order if len(levels) > 1 else None,
        constants=lambda targets, weights: [*levels, *[1e-300] * len(levels)],
        survey=_set_kink_width,
        central_output=int(np.argmin(np.abs(np.array(levels) - 0.5))),
        leaf_quantiles=tuple(levels),
        unit_hessian=True,
    )


def _distance(scores: Array, row: int, target: float, constants: Array) -> float:
    return abs(scores[0, row] - target)


ABSOLUTE_ERROR = quantile([0.5])._replace(name="absolute_error", loss=_distance)
