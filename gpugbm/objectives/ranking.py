"""Ranking by a logistic loss on pairs of a query's rows. Targets are QUERIES.

LambdaMART (Burges, 2010) weighs a pair by what swapping it would do to NDCG, and takes the pairs
that have a row in the top ranks. The pairwise loss weighs pairs alike, and takes all those within
blocks of a query's rows, drawn anew in each round.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import float_bits, select, to_float
from gpugbm.maths.elementary import clamp, exp, exponent_above, log, nearest_integer, power_of_two
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.maths.hashing import random_bits
from gpugbm.objectives.objective import QUERIES, Device, Domain, Objective, Together, no_start
from gpugbm.objectives.queries import (
    LOG_2,
    Queries,
    best_first,
    level_and_row,
    make_queries,
    normalised_gains,
    sort_key,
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
    depth: int  # the top ranks, or the most rows in a block


def _at_random(member: int, position: int, queries: Queries, draw: Any, keys: Array) -> None:
    seed, rounds = draw
    order = random_bits(random_bits(~seed, ~rounds[0]), position)
    keys[member, position] = sort_key(queries, position, order)


def _gather(member: int, position: int, ranked: Ranked, scores: Array, gains: Array) -> None:
    queries, keys, planes = ranked.queries, ranked.keys[member], ranked.planes[member]
    start, stop = span_at(queries, position)
    row = ranked.rows[member, position] = level_and_row(queries, keys[position], start, stop)[1]
    score = clamp(scores[member, row] - scores[member, queries.rows[start]], 300.0)
    planes[SCORE, position], planes[GAIN, position] = score, gains[row]
    planes[ODDS, position] = exp(score)


def _sum_pairs(planes: Array, own: int, first: int, stop: int, weigh: Any, context: Any) -> None:
    """Of one row with the rows from `first` to `stop`. Integer sums let the loop vectorise."""
    bits = 55 - max(exponent_above(float_bits(to_float(stop - first))), 12)
    unit, worth = power_of_two(bits), power_of_two(-bits)
    odds, gain, gradient, hessian, pull = planes[ODDS, own], planes[GAIN, own], 0, 0, 0
    for other in range(first, stop):
        lead, other_odds = gain - planes[GAIN, other], planes[ODDS, other]
        weight, divisor = weigh(planes, own, other, lead, context)
        inverse = 1.0 / ((odds + other_odds) * divisor)
        upset = select(lead > 0.0, other_odds, odds) * inverse  # its chance, over the divisor
        size = upset * weight * unit
        units = nearest_integer(size)
        gradient, pull = gradient + select(lead > 0.0, -units, units), pull + units
        hessian += nearest_integer(
            size * (select(lead > 0.0, odds, other_odds) * inverse * divisor)
        )
    planes[GRADIENT, own] = to_float(gradient) * worth
    planes[HESSIAN, own], planes[PULL, own] = to_float(hessian) * worth, to_float(pull) * worth


def _swap_weight(
    planes: Array, own: int, other: int, lead: float, context: Any
) -> tuple[float, float]:
    discounts, start, spread = context
    swap = abs(lead * (discounts[own - start] - discounts[other - start]))
    gap = abs(planes[SCORE, own] - planes[SCORE, other])
    return swap, select(spread, CLOSEST + gap, 1.0)


def _equal_weight(
    planes: Array, own: int, other: int, lead: float, context: Any
) -> tuple[float, float]:
    return select(lead == 0.0, 0.0, context), 1.0


def _top_pairs(member: int, position: int, ranked: Ranked) -> None:
    planes, (start, stop) = ranked.planes[member], span_at(ranked.queries, position)
    context = ranked.queries.discounts, start, planes[SCORE, start] != planes[SCORE, stop - 1]
    stop = stop if position - start < ranked.depth else start + ranked.depth
    _sum_pairs(planes, position, start, stop, _swap_weight, context)


def _block_pairs(member: int, position: int, ranked: Ranked) -> None:
    start, stop = span_at(ranked.queries, position)
    size = stop - start
    n_blocks = (size + ranked.depth - 1) // ranked.depth
    block = ((position - start + 1) * n_blocks - 1) // size
    first, stop = start + block * size // n_blocks, start + (block + 1) * size // n_blocks
    weight = 1.0 / to_float(stop - first)
    _sum_pairs(ranked.planes[member], position, first, stop, _equal_weight, weight)


def _finish_query(member: int, query: int, ranked: Ranked, damps: int, out: Array) -> None:
    """Damping makes a query's pull count as its logarithm, so that no few queries rule."""
    planes, starts, pull = ranked.planes[member], ranked.queries.starts, 0.0
    for position in range(starts[query], starts[query + 1]):
        pull += planes[PULL, position]
    factor = log(1.0 + pull) / (LOG_2 * pull) if damps and pull > 1e-12 else 1.0
    for position in range(starts[query], starts[query + 1]):
        gradient, hessian = planes[GRADIENT, position], planes[HESSIAN, position]
        out[member, ranked.rows[member, position]] = Derivatives(
            gradient * factor, hessian * factor
        )


def _steps(by_ndcg: bool, depth: int, device: Device, rows: Together) -> list[Callable[[], None]]:
    xp, queries, shape = device.xp, make_queries(device, rows.targets), rows.scores.shape
    planes = xp.empty((shape[0], N_PLANES, shape[1]), np.float64)
    ranked = Ranked(queries, xp.empty(shape, np.int64), xp.empty(shape, np.int32), planes, depth)
    gains = normalised_gains(device, queries, depth) if by_ndcg else queries.relevance
    write_key, by = (best_first, rows.scores) if by_ndcg else (_at_random, (rows.seed, rows.rounds))
    by_query = shape[0], len(queries.starts) - 1
    return [
        *sorting_steps(device, write_key, queries, by, ranked.keys),
        device.each(_gather, shape, ranked, rows.scores, gains),
        device.each(_top_pairs if by_ndcg else _block_pairs, shape, ranked),
        device.each(_finish_query, by_query, ranked, int(by_ndcg), rows.out),
    ]


RANKING = Objective(
    "ranking",
    no_start,
    typical_hessian=lambda targets, weights: TYPICAL_HESSIAN,
    domain=Domain("at least 0", lambda relevance: relevance >= 0),
    labels=QUERIES,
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
    return RANKING._replace(name="pairwise", together=partial(_steps, False, partners + 1))
