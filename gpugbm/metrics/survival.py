"""Metrics of times that may be censored."""

import math

import numpy as np

from gpugbm.backends.protocol import Backend, in_order
from gpugbm.compiler.arguments import Array
from gpugbm.maths.elementary import clamp, log
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.metrics.metric import Measure, Scored
from gpugbm.objectives import Objective
from gpugbm.objectives.cox import LARGEST_SCORE, RiskSets, risk_sets


def _write_loss(_: int, position: int, sets: RiskSets, scores: Array, out: Array) -> None:
    at_risk = max(sets.totals[0, sets.last_ties[position]], 1e-300)
    loss = log(at_risk) - clamp(scores[0, sets.rows[position]], LARGEST_SCORE)
    out[position] = loss * sets.events[position] * sets.weights[0, position]


def partial_likelihood(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    """Its negative logarithm, for each event."""
    sets, steps = risk_sets(backend, *rows)
    losses = backend.xp.empty(len(rows.targets), np.float64)
    events = exact_sum(sets.events * sets.weights[0])
    update = in_order(
        [*steps, backend.each(_write_loss, (1, len(losses)), sets, rows.scores, losses)]
    )

    def measure() -> float:
        update()
        return exact_sum(losses) / (events or 1.0)

    return measure


def _weight_below(sums: Array, rank: int) -> float:
    total = 0.0
    while rank:
        total, rank = total + sums[rank], rank & (rank - 1)
    return total


def _count_pairs(
    _: int, __: int, orders: Array, ranks: Array, weights: Array, sums: Array, out: Array
) -> None:
    """Go through time, with the rows that have ended in a Fenwick tree over their scores' ranks."""
    later, n_earlier, earlier, n_ended, ended = orders[0], orders[1], orders[2], 0, 0.0
    for turn in range(len(later)):
        while n_ended < n_earlier[turn]:
            row, n_ended = earlier[n_ended], n_ended + 1
            node, ended = ranks[row] + 1, ended + weights[row]
            while node < len(sums):
                sums[node] += weights[row]
                node += node & -node
        rank, weight = ranks[later[turn]], weights[later[turn]]
        out[0] += weight * 0.5 * (_weight_below(sums, rank) + _weight_below(sums, rank + 1))
        out[1] += weight * ended


def concordance(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    """Harrell's: the share of the pairs of known order that the scores order so. Ties count half.

    The count is serial, so it runs on the host.
    """
    lower, upper = backend.to_host(rows.targets).T
    weights = np.ones(len(lower)) if rows.weights is None else backend.to_host(rows.weights)
    earlier = np.argsort(upper, kind="stable")
    # A row that is censored at the time of an event outlives it.
    left, right = (np.searchsorted(upper[earlier], lower, side) for side in ("left", "right"))
    n_earlier = np.where(upper > lower, right, left)
    later = np.argsort(n_earlier, kind="stable")
    orders, sign = np.stack([later, n_earlier[later], earlier]), -1 if objective.only_orders else 1

    def measure() -> float:
        ranks = np.unique(sign * backend.to_host(rows.scores)[0], return_inverse=True)[1]
        sums, out = np.zeros(len(ranks) + 1), np.zeros(2)
        backend.host.each_alone(_count_pairs, 1, orders, ranks, weights, sums, out)()
        return float(out[0] / out[1]) if out[1] else math.nan

    return measure
