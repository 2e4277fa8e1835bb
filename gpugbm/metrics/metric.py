"""What a metric is."""

from collections.abc import Callable
from typing import NamedTuple

from gpugbm.backends.prediction import convert_scores
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.objectives import Objective


class Scored(NamedTuple):
    """Rows to judge, on a backend's device."""

    scores: Array  # raw, (outputs, rows)
    targets: Array
    weights: Array | None


# Gives the metric of what the scores hold at the time of the call.
Measure = Callable[[], float]


class Metric(NamedTuple):
    name: str
    bind: Callable[[Backend, Objective, Scored], Measure]
    greater_is_better: bool = False


def predictions_of(backend: Backend, objective: Objective, scores: Array) -> Array:
    """(rows,) for a quantity or for the second of two classes, and else (rows, classes)."""
    if objective.probabilities is None:
        return scores[0].copy()
    by_rows = backend.xp.ascontiguousarray(scores.T)
    probabilities = convert_scores(backend, objective.probabilities, by_rows, max(len(scores), 2))
    return probabilities[:, 1].copy() if len(scores) == 1 else probabilities
