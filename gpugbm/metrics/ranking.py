"""NDCG and mean average precision: weighted means over the queries.

Rows with equal scores count as they would on average, in a random order. A query with no relevant
row scores 1, and a query weighs as much as its mean row.
"""

from typing import Any

import numpy as np

from gpugbm.backends.protocol import Backend, in_order
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import to_float
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.metrics.metric import Measure, Scored
from gpugbm.objectives import Objective
from gpugbm.objectives.queries import (
    Queries,
    level_and_row,
    make_queries,
    normalised_gains,
    sorting_steps,
)


def _tie(queries: Queries, keys: Array, start: int, rank: int, gains: Array) -> tuple[int, float]:
    """The number of a query's rows that tie from `rank` on, and their total gain."""
    stop, count, total = start + len(keys), 0, 0.0
    level = level_and_row(queries, keys[rank], start, stop)[0]
    while rank + count < len(keys):
        other_level, row = level_and_row(queries, keys[rank + count], start, stop)
        if other_level != level:
            break
        count, total = count + 1, total + gains[row]
    return count, total


def _discounted_gain(
    queries: Queries, rank: int, place: int, count: int, total: float, before: float
) -> float:
    return total / to_float(count) * queries.discounts[rank + place]


def _precision(
    queries: Queries, rank: int, place: int, count: int, total: float, before: float
) -> float:
    """Gains are 1 or 0. Given a hit at this place in the tie, its other hits are spread evenly."""
    hits = before + 1.0 + to_float(place) * (total - 1.0) / to_float(max(count - 1, 1))
    return total / to_float(count) * hits / to_float(rank + place + 1)


def _judge_query(
    _: int,
    query: int,
    credit: Any,
    queries: Queries,
    keys: Array,
    gains: Array,
    depth: int,
    out: Array,
) -> None:
    """`out` gets the sum of the first ranks' credits, and the sum of all the gains."""
    start, stop = queries.starts[query], queries.starts[query + 1]
    rank, value, before, whole = 0, 0.0, 0.0, 0.0
    while rank < min(depth, stop - start):
        count, total = _tie(queries, keys[start:stop], start, rank, gains)
        for place in range(min(count, depth - rank)):
            value += credit(queries, rank, place, count, total, before)
        rank, before = rank + count, before + total
    for position in range(start, stop):
        whole += gains[queries.rows[position]]
    out[0, query], out[1, query] = value, whole


def _weigh_query(_: int, query: int, queries: Queries, weights: Array, out: Array) -> None:
    start, stop, total = queries.starts[query], queries.starts[query + 1], 0.0
    for position in range(start, stop):
        total += weights[queries.rows[position]]
    out[query] = total / to_float(stop - start)


def mean_over_queries(
    by_gain: bool, depth: int, backend: Backend, objective: Objective, rows: Scored
) -> Measure:
    """NDCG if `by_gain`, and else MAP, in the first `depth` ranks."""
    xp, queries = backend.xp, make_queries(backend, rows.targets)
    shape, keys = (1, len(queries.starts) - 1), xp.empty(rows.scores.shape, np.int64)
    gains = normalised_gains(backend, queries, depth) if by_gain else (queries.relevance > 0) * 1.0
    weights, out = xp.ones(shape[1], np.float64), xp.empty((2, shape[1]), np.float64)
    if rows.weights is not None:
        backend.each(_weigh_query, shape, queries, rows.weights, weights)()
    credit, total = _discounted_gain if by_gain else _precision, exact_sum(weights)
    judging = backend.each(_judge_query, shape, credit, queries, keys[0], gains, depth, out)
    judge = in_order([*sorting_steps(backend, queries, rows.scores, keys), judging])

    def measure() -> float:
        judge()
        values = out[0] if by_gain else out[0] / xp.maximum(xp.minimum(out[1], depth), 1.0)
        return exact_sum(xp.where(out[1] > 0, values, 1.0) * weights) / total

    return measure
