"""What a metric is."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gpugbm.backends.prediction import linked
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.objectives import Objective


class Scored(NamedTuple):
    """Rows to judge, on a backend's device."""

    scores: Array  # raw, (outputs, rows)
    targets: Array
    weights: Array | None

    def total_weight(self) -> float:
        return float(len(self.targets)) if self.weights is None else exact_sum(self.weights)


# Gives the metric of what the scores hold at the time of the call.
Measure = Callable[[], float]


class Metric(NamedTuple):
    name: str
    bind: Callable[[Backend, Objective, Scored], Measure]
    greater_is_better: bool = False

    def badness(self, value: float) -> float:
        """A value of the metric, as something to minimise."""
        return math.inf if math.isnan(value) else -value if self.greater_is_better else value


def predictions_of(backend: Backend, objective: Objective, scores: Array) -> Array:
    """(rows,) with one output, which for two classes is the second's; else (rows, outputs)."""
    predictions = linked(backend, objective, scores.T.copy())
    return predictions if len(scores) > 1 else backend.xp.ascontiguousarray(predictions[:, -1])


def central_predictions(backend: Backend, objective: Objective, scores: Array) -> Array:
    """What is compared with the target: (rows,), or (rows, targets) with several."""
    predictions = predictions_of(backend, objective, scores)
    if objective.n_targets > 1:
        return predictions
    return predictions.reshape(len(predictions), -1)[:, objective.central_output]
