"""What the boosting loop needs to know about a loss."""

from collections.abc import Callable
from typing import NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import Derivatives


class Summary(NamedTuple):
    """What each of a row's outputs needs to know about the others."""

    top: float
    total: float


def empty_summary() -> Summary:
    return Summary(-1e308, 0.0)


def independent_outputs(summary: Summary, score: float) -> Summary:
    return summary


class Objective(NamedTuple):
    # (targets, weights or None) -> the best constant score of each output.
    start: Callable[[Array, Array | None], list[float]]
    # (score, target, output, summary) -> the derivatives of one row's loss. No hessian is negative.
    derivatives: Callable[[float, float, int, Summary], Derivatives]
    # (summary, score) -> summary. Folded over a row's scores before `derivatives` is called.
    summarise: Callable[[Summary, float], Summary] = independent_outputs
    # (a row's scores, its class probabilities to fill in), for classifiers.
    probabilities: Callable[[Array, Array], None] | None = None
    # Derivatives below 2**-useful_shift cannot sway a split. Only a loss with units of its own,
    # unlike squared error, can say so.
    useful_shift: int = 1000
