"""Split-conformal intervals: a prediction, plus its spread times quantiles of held-out errors."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.prediction import labelled_scores
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.compiler.arguments import Array
from gpugbm.fitting.folds import Rows
from gpugbm.fitting.outcome import OutOfSample
from gpugbm.fitting.spread import Spread, chosen_features, fit_spread, spread_levels, spread_table
from gpugbm.forest import Forest
from gpugbm.metrics.metric import central_predictions
from gpugbm.objectives import Objective
from gpugbm.tables.matrix import Table
from gpugbm.tables.schema import Schema

SLACK = 1e-12  # for rounding: 1 - 0.9 is below 0.1
MARGIN = 2.0**-46  # relative: a target that ties with a bound stays inside, however they round
EDGE_REACH = 0.1  # of an interval's width


class Calibration(NamedTuple):
    """Held-out errors, each over its row's spread. Without a `spread`, that is 1 for every row."""

    ratios: np.ndarray  # (targets, rows), each target's in rising order
    weights: np.ndarray | None  # of those
    spread: Spread | None


def check_coverage(coverage: Any) -> None:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a number between 0 and 1, like 0.9, not {coverage!r}")


def _hints(backend: Backend, objective: Objective, scores: Array) -> Array:
    """A prediction for each target, and then the model's own idea of the spread, if it has one."""
    hints = central_predictions(backend, objective, scores.T).reshape(len(scores), -1)
    if scores.shape[1] == objective.n_targets:
        return hints
    own = scores[:, -1:] - scores[:, :1] if objective.leaf_quantiles else scores[:, -1:]
    return backend.xp.concatenate([hints, own], axis=1)


class Calibrator(NamedTuple):
    """A model, and a table that has some rows which it did not train on."""

    backend: Backend
    objective: Objective
    schema: Schema
    forest: Forest
    table: Table

    def on_held_out(self, held: OutOfSample, rows: Rows, hidden: list[int]) -> Calibration:
        """`rows` describes the held ones. The spread does not read the `hidden` features."""
        backend, n_rows = self.backend, len(held.rows)
        hints = _hints(backend, self.objective, backend.to_device(held.scores))
        predictions = backend.to_host(hints)[:, : self.objective.n_targets]
        errors = held.targets.reshape(n_rows, -1) - predictions
        features, spread = chosen_features(self.forest, hidden), None
        own = spread_table(backend, self.table, features, hints, held.rows)
        if fitted := fit_spread(backend, own, spread_levels(self.schema, features), errors, rows):
            spread, errors = Spread(features, fitted[0]), errors / fitted[1]
        order = np.argsort(errors.T, kind="stable")
        weights = None if (held.weights == held.weights[0]).all() else held.weights[order]
        return Calibration(np.take_along_axis(errors.T, order, 1), weights, spread)

    def on_new_rows(self, labels: Labels, seed: int) -> Calibration:
        backend, n_rows = self.backend, len(labels.targets)
        kept = labels.kept_rows if len(labels.kept_rows) else backend.xp.arange(n_rows)
        scores = labelled_scores(backend, self.objective, self.forest, self.table, labels).T.copy()
        weights = backend.xp.ones(n_rows) if labels.weights is None else labels.weights
        held = OutOfSample(*map(backend.to_host, (kept, scores, labels.targets, weights)))
        return self.on_held_out(held, Rows(n_rows, None, None, False, seed), [])


def _tail_rank(weights: np.ndarray, coverage: float) -> int:
    """How many rows, from the first, may lie beyond a bound.

    The new row counts as one of them, with the weight that a unit of weight has on average.
    """
    mass = np.cumsum(weights)
    new, share = np.cumsum(weights * weights)[-1] / mass[-1], (1 - coverage) / 2 * (1 + SLACK)
    if (room := share * (mass[-1] + new) - new) < 0:
        worth = "" if new == 1 else f", which by their weights count as {int(mass[-1] / new):,}"
        raise ValueError(
            f"coverage={coverage} needs at least {math.ceil(1 / share - 1):,} held-out rows, and "
            f"there are {len(weights):,}{worth}: lower it, or calibrate on more rows"
        )
    return int(np.searchsorted(mass, room, "right"))


def tail_ratios(calibration: Calibration, coverage: float) -> np.ndarray:
    """(2, targets): the ratios that leave out half of 1 - coverage on each side."""
    ratios, weights, _ = calibration
    pairs = [
        (own[_tail_rank(mass, coverage)], own[-1 - _tail_rank(mass[::-1], coverage)])
        for own, mass in zip(
            ratios, np.ones_like(ratios) if weights is None else weights, strict=True
        )
    ]
    return np.array(pairs).T


def _within_domain(backend: Backend, objective: Objective, bounds: Array) -> Array:
    """Every domain starts at 0, and ends at 1 or never.

    Targets pile up on an edge that they may take, so a bound that just misses one moves out to it.
    """
    if objective.domain is None:
        return bounds
    xp, (has_zero, is_endless) = backend.xp, objective.domain.contains(np.array([0.0, 2.0]))
    lower, upper = bounds[:, 0], bounds[:, 1]
    reach = EDGE_REACH * (upper - lower)
    if has_zero:
        lower[...] = xp.where(lower < reach, 0.0, lower)
    if not is_endless:
        upper[...] = xp.where(1.0 - upper < reach, 1.0, upper)
    return xp.minimum(xp.maximum(bounds, 0.0), math.inf if is_endless else 1.0)


def bounds_of(
    backend: Backend,
    objective: Objective,
    spread: Spread | None,
    tails: np.ndarray,
    table: Table,
    scores: Array,
) -> Array:
    """(rows, 2), or (rows, 2, targets) with several. `scores` include the offsets."""
    hints = _hints(backend, objective, scores)
    predictions = hints[:, None, : objective.n_targets]
    spreads = 1.0 if spread is None else spread.of(backend, table, hints)[:, None]
    steps, outwards = spreads * backend.to_device(tails), np.array([[-MARGIN], [MARGIN]])
    bounds = predictions + steps + (abs(predictions) + abs(steps)) * backend.to_device(outwards)
    bounds = _within_domain(backend, objective, bounds)
    return backend.xp.ascontiguousarray(bounds if objective.n_targets > 1 else bounds[:, :, 0])
