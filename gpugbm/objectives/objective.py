"""What the boosting loop needs to know about a loss."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import Derivatives, exact_sum

SURVEY_ROWS = 64
QUERIES = "a relevance and a query's number"
BOUNDS = "the least and the greatest time that an event may have had"


class Summary(NamedTuple):
    """What each of a row's outputs needs to know about the others."""

    top: float
    total: float


class Place(NamedTuple):
    """Where a score stands."""

    row: int
    output: int
    summary: Summary
    constants: Array
    given: Derivatives = Derivatives(0.0, 0.0)  # what `Objective.together` has left for this score


class Device(Protocol):
    """The part of a backend that an objective may use."""

    xp: ModuleType

    def each(
        self, function: Callable[..., None], shape: tuple[int, int], *arguments: Any
    ) -> Any: ...

    def sort_rows(self, keys: Array) -> None: ...


class Together(NamedTuple):
    """The training rows, or some whole queries, for a loss that does not take one at a time."""

    scores: Array  # (members * outputs, rows)
    targets: Array
    weights: Array | None
    folds: Array | None  # member m holds out the rows of fold m
    n_members: int
    rounds: Array  # the first element is the number of rounds done, or -1 in seeking a start
    out: Array  # Derivatives, shaped like the scores. The rows' weights are applied afterwards.
    among: tuple[Array, int] | None = None  # if only some: their numbers, and how many there are


class Domain(NamedTuple):
    """The targets that a loss is defined for."""

    description: str
    contains: Callable[[Array], Array]


def empty_summary() -> Summary:
    return Summary(-1e308, 0.0)


def independent_outputs(summary: Summary, score: float) -> Summary:
    return summary


def by_columns(device: Device, targets: Array) -> Array:
    """Targets as kernels read them: (columns, rows)."""
    return device.xp.ascontiguousarray(targets.T if targets.ndim > 1 else targets[None])


def no_start(targets: Array, weights: Array | None) -> list[float]:
    return [0.0]


def given_derivatives(score: float, target: float, place: Place) -> Derivatives:
    return place.given


def weighted_mean(values: Array, weights: Array | None) -> float:
    # Measuring from the least value keeps a large offset from using up the sum's bits.
    origin = float(values.min())
    if weights is None:
        return origin + exact_sum(values - origin) / len(values)
    return origin + exact_sum((values - origin) * weights) / exact_sum(weights)


class Objective(NamedTuple):
    """`derivatives`, `loss`, `summarise`, `link` and `survey` are compiled for both devices."""

    name: str
    # (targets, weights or None) -> the best constant score of each output.
    start: Callable[[Array, Array | None], list[float]]
    # (score, target, place) -> the derivatives of one row's loss. No hessian is negative.
    derivatives: Callable[[float, float, Place], Derivatives] = given_derivatives
    # (scores as (outputs, rows), row, target, constants) -> one row's loss, for the metric.
    loss: Callable[[Array, int, float, Array], float] | None = None
    # (summary, score) -> summary. Folded over a row's scores before `derivatives` is called.
    summarise: Callable[[Summary, float], Summary] = independent_outputs
    # (a row's scores, its predictions to fill in). None if the scores are the predictions.
    link: Callable[[Array, Array], None] | None = None
    # (targets, weights or None) -> numbers for the compiled functions.
    constants: Callable[[Array, Array | None], list[float]] = lambda targets, weights: []
    # (targets, weights or None) -> a row's hessian, roughly, for penalties left at "auto".
    typical_hessian: Callable[[Array, Array | None], float] = lambda targets, weights: 1.0
    # (output, draw, scores, targets, constants), for each of a sample of SURVEY_ROWS rows before
    # each round. It may update the constants.
    survey: Callable[[int, int, Array, Array, Array], None] | None = None
    # In place of `derivatives`: the steps that work out every row's, to be run in each round.
    together: Callable[[Device, Together], list[Callable[[], None]]] | None = None
    within_queries: bool = False  # `together` needs no rows but those of a row's own query
    domain: Domain | None = None
    # What the columns of 2-D targets are: QUERIES, BOUNDS, or else `n_targets` separate targets.
    # The compiled functions get the first column, or their own of the separate ones. Each row's
    # second bound follows the constants.
    labels: str = ""
    n_targets: int = 1
    unit_hessian: bool = False
    only_orders: bool = False  # adding a constant to every score changes nothing
    seeks_start: bool = False  # `start` is only a guess, to be improved from the derivatives
    classifies: bool = False
    central_output: int = 0  # the prediction that is compared with the target
    # How many outputs, from the first, move with the target: those that take a monotone constraint
    # and a single column of offsets. None is all of them.
    location_outputs: int | None = None
    # For each output, the quantile of its rows' residuals that a leaf takes, in place of a Newton
    # step. The hessians must be 1. With `polishes`, one gradient step follows from there.
    leaf_quantiles: tuple[float, ...] = ()
    polishes: bool = False
    longest_step: float = math.inf  # of a leaf, before shrinking
    # Derivatives below 2**-useful_shift cannot sway a split. Only a loss with units of its own,
    # unlike squared error, can say so.
    useful_shift: int = 1000

    @property
    def of_log_odds(self) -> bool:
        return self.classifies or self.name in ("log_loss", "cross_entropy")

    def separate_targets(self, targets: Array) -> list[Array]:
        return [targets] if self.n_targets == 1 else list(targets.T)


PRECOMPUTED = Objective("precomputed", no_start)
