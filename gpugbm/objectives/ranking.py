"""Ranking by a logistic loss on pairs of a query's rows. Targets are QUERIES.

The pairs are those that have a row in the top ranks. LambdaMART (Burges, 2010) weighs each by what
swapping it would do to NDCG, and the pairwise loss weighs them alike.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import float_bits, select, to_float
from gpugbm.maths.elementary import clamp, exp, exponent_above, log, nearest_integer, power_of_two
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import QUERIES, Device, Domain, Objective, Together, no_start
from gpugbm.objectives.queries import (
    LOG_2,
    Queries,
    level_and_row,
    make_queries,
    normalised_gains,
    sorting_steps,
    span_at,
)

HIGHEST_GRADE = 31
CLOSEST = 0.01  # a pair's weight is divided by this plus the gap between its scores
TYPICAL_HESSIAN = 0.05
SCORE, ODDS, GAIN, GRADIENT, HESSIAN, PULL, N_PLANES = range(7)


class Ranked(NamedTuple):
    """The rows in this round's order."""

    queries: Queries
    keys: Array  # (members, positions)
    rows: Array  # (members, positions)
    planes: Array  # (members, N_PLANES, positions). A row's PULL is the sum of its pairs' sizes.
    depth: int  # the number of top ranks


def _gather(member: int, position: int, ranked: Ranked, scores: Array, gains: Array) -> None:
    queries, keys, planes = ranked.queries, ranked.keys[member], ranked.planes[member]
    start, stop = span_at(queries, position)
    row = ranked.rows[member, position] = level_and_row(queries, keys[position], start, stop)[1]
    score = clamp(scores[member, row] - scores[member, queries.rows[start]], 300.0)
    planes[SCORE, position], planes[GAIN, position] = score, gains[row]
    planes[ODDS, position] = exp(score)


def _swap_weight(lead: float, discounts: Array, rank: int, other_rank: int) -> float:
    return abs(lead * (discounts[rank] - discounts[other_rank]))


def _equal_weight(lead: float, discounts: Array, rank: int, other_rank: int) -> float:
    return select(lead == 0.0, 0.0, 1.0)


def _sum_pairs(member: int, own: int, weigh: Any, ranked: Ranked) -> None:
    """Of one row with its partners. Integer sums let the loop vectorise."""
    planes, (start, stop) = ranked.planes[member], span_at(ranked.queries, own)
    is_spread = planes[SCORE, start] != planes[SCORE, stop - 1]
    stop = stop if own - start < ranked.depth else start + ranked.depth
    bits = 55 - max(exponent_above(float_bits(to_float(stop - start))), 12)
    unit, worth = power_of_two(bits), power_of_two(-bits)
    odds, gain, gradient, hessian, pull = planes[ODDS, own], planes[GAIN, own], 0, 0, 0
    for other in range(start, stop):
        lead, other_odds = gain - planes[GAIN, other], planes[ODDS, other]
        divisor = select(is_spread, CLOSEST + abs(planes[SCORE, own] - planes[SCORE, other]), 1.0)
        inverse = 1.0 / ((odds + other_odds) * divisor)
        upset = select(lead > 0.0, other_odds, odds) * inverse  # its chance, over the divisor
        size = upset * weigh(lead, ranked.queries.discounts, own - start, other - start) * unit
        units, kept = nearest_integer(size), select(lead > 0.0, odds, other_odds)
        gradient, pull = gradient + select(lead > 0.0, -units, units), pull + units
        hessian += nearest_integer(size * (kept * inverse * divisor))
    planes[GRADIENT, own] = to_float(gradient) * worth
    planes[HESSIAN, own], planes[PULL, own] = to_float(hessian) * worth, to_float(pull) * worth


def _finish_query(member: int, query: int, ranked: Ranked, out: Array) -> None:
    """Damping makes a query's pull count as its logarithm, so that no few queries rule."""
    planes, starts, pull = ranked.planes[member], ranked.queries.starts, 0.0
    for position in range(starts[query], starts[query + 1]):
        pull += planes[PULL, position]
    factor = log(1.0 + pull) / (LOG_2 * pull) if pull > 1e-12 else 1.0
    for position in range(starts[query], starts[query + 1]):
        gradient, hessian = planes[GRADIENT, position], planes[HESSIAN, position]
        out[member, ranked.rows[member, position]] = Derivatives(
            gradient * factor, hessian * factor
        )


def _steps(by_ndcg: bool, depth: int, device: Device, rows: Together) -> list[Callable[[], None]]:
    xp = device.xp
    queries = make_queries(device, rows.targets, rows.among)
    shape = rows.scores.shape
    planes = xp.empty((shape[0], N_PLANES, shape[1]), np.float64)
    ranked = Ranked(queries, xp.empty(shape, np.int64), xp.empty(shape, np.int32), planes, depth)
    gains = normalised_gains(device, queries, depth) if by_ndcg else queries.relevance
    by_query = shape[0], len(queries.starts) - 1
    return [
        *sorting_steps(device, queries, rows.scores, ranked.keys),
        device.each(_gather, shape, ranked, rows.scores, gains),
        device.each(_sum_pairs, shape, _swap_weight if by_ndcg else _equal_weight, ranked),
        device.each(_finish_query, by_query, ranked, rows.out),
    ]


RANKING = Objective(
    "ranking",
    no_start,
    typical_hessian=lambda targets, weights: TYPICAL_HESSIAN,
    domain=Domain("at least 0", lambda relevance: relevance >= 0),
    labels=QUERIES,
    within_queries=True,
    only_orders=True,
)


def lambdamart(partners: int) -> Objective:
    grades = Domain(
        f"from 0 to {HIGHEST_GRADE}", lambda grade: (grade >= 0) & (grade <= HIGHEST_GRADE)
    )
    return RANKING._replace(
        name="lambdamart", together=partial(_steps, True, partners), domain=grades
    )


def pairwise(partners: int) -> Objective:
    return RANKING._replace(name="pairwise", together=partial(_steps, False, partners))
