"""Cox's partial likelihood, with Breslow's rule for ties. A score is log(hazard ratio).

Targets are BOUNDS: the two are equal for an event, and the second is infinite if it is censored.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.maths.elementary import clamp, exp
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.maths.scans import running_sum_steps
from gpugbm.objectives.objective import BOUNDS, Device, Objective, Together
from gpugbm.objectives.tweedie import exponential_link

LARGEST_SCORE = 200.0  # keeps every sum of risks finite


class RiskSets(NamedTuple):
    """Rows by *position*, from the latest time to the earliest."""

    rows: Array
    first_ties: Array  # the first position with the same time
    last_ties: Array
    events: Array  # 1.0 or 0.0
    weights: Array  # (members, positions): 0 where a member holds the row out
    totals: Array  # (members, positions): the running sum of weight times hazard ratio


def require_event(targets: Array) -> None:
    if not (targets[:, 1] < math.inf).any():
        raise ValueError("every time in y is censored: a fit needs at least one event")


def _no_start(targets: Array, weights: Array | None) -> list[float]:
    require_event(targets)
    return [0.0]


def hazard_ratio(score: float) -> float:
    return exp(clamp(score, LARGEST_SCORE))


def _write_risk(member: int, position: int, sets: RiskSets, scores: Array) -> None:
    ratio = hazard_ratio(scores[member, sets.rows[position]])
    sets.totals[member, position] = sets.weights[member, position] * ratio


def risk_sets(
    device: Device, scores: Array, targets: Array, weights: Array | None, folds: Array | None = None
) -> tuple[RiskSets, list[Callable[[], None]]]:
    """The sets, and the steps that bring their totals up to date."""
    xp, n_rows = device.xp, len(targets)
    rows = xp.argsort(-targets[:, 0], kind="stable")
    lateness = -targets[:, 0][rows]
    own = xp.ones(scores.shape, np.float64) * (1.0 if weights is None else weights[rows])
    if folds is not None:
        own *= folds[rows] != xp.arange(len(scores))[:, None]
    sets = RiskSets(
        rows,
        xp.searchsorted(lateness, lateness),
        xp.searchsorted(lateness, lateness, side="right") - 1,
        (targets[:, 1][rows] < math.inf).astype(np.float64),
        own,
        xp.empty((len(scores), n_rows), np.float64),
    )
    write = device.each(_write_risk, scores.shape, sets, scores)
    return sets, [write, *running_sum_steps(device, sets.totals)]


def _write_hazard(member: int, position: int, sets: RiskSets, hazards: Array) -> None:
    """The baseline hazard's steps, from the earliest time on."""
    deaths = sets.events[position] * sets.weights[member, position]
    at_risk = max(sets.totals[member, sets.last_ties[position]], 1e-300)
    hazards[member, len(sets.rows) - 1 - position] = deaths / at_risk


def _write_derivatives(
    member: int, position: int, sets: RiskSets, hazards: Array, scores: Array, out: Array
) -> None:
    """The hessian is the expected number of events, which bounds the true one closely."""
    row = sets.rows[position]
    baseline = hazards[member, len(sets.rows) - 1 - sets.first_ties[position]]
    expected = hazard_ratio(scores[member, row]) * baseline
    out[member, row] = Derivatives(expected - sets.events[position], expected)


def _steps(device: Device, rows: Together) -> list[Callable[[], None]]:
    sets, steps = risk_sets(device, rows.scores, rows.targets, rows.weights, rows.folds)
    shape, hazards = rows.scores.shape, device.xp.empty_like(sets.totals)
    return [
        *steps,
        device.each(_write_hazard, shape, sets, hazards),
        *running_sum_steps(device, hazards),
        device.each(_write_derivatives, shape, sets, hazards, rows.scores, rows.out),
    ]


COX = Objective(
    "cox",
    _no_start,
    link=exponential_link,
    together=_steps,
    labels=BOUNDS,
    only_orders=True,
    longest_step=2.0,
)
