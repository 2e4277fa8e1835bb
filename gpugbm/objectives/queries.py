"""Putting each query's rows in order, by one sort of all the rows.

A row's *position* is its place with the queries end to end. Within a query, positions are shuffled,
so that the order of the table does not break ties.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import to_float
from gpugbm.maths.elementary import exp, log
from gpugbm.maths.fixed_point import row_number
from gpugbm.maths.hashing import shuffled
from gpugbm.maths.keys import key_of
from gpugbm.objectives.objective import Device

LOG_2 = 0.6931471805599453


class Queries(NamedTuple):
    starts: Array  # (queries + 1,): each one's first position
    query_of: Array  # by position
    rows: Array  # by position
    relevance: Array  # by row
    discounts: Array  # by rank, from 0: 1 / log2(rank + 2)
    level_bits: int


def _write_shuffled_key(_: int, row: int, keys: Array, numbers: Array, n_all: int) -> None:
    keys[row] = keys[row] * n_all + shuffled(0, row_number(numbers, row), n_all)


def _write_discount(_: int, rank: int, discounts: Array) -> None:
    discounts[rank] = LOG_2 / log(to_float(rank + 2))


def make_queries(device: Device, targets: Array, among: tuple[Array, int] | None = None) -> Queries:
    """`among` is as in `Together`: a query is ordered alike, whatever others are with it."""
    xp, n_rows, numbers = device.xp, len(targets), targets[:, 1].astype(np.int64)
    keys, among = numbers.copy(), among or (xp.empty(0, np.int64), n_rows)
    device.each(_write_shuffled_key, (1, n_rows), keys, *among)()
    rows = xp.argsort(keys)
    is_first = xp.concatenate([xp.ones(1, np.bool_), numbers[rows[1:]] != numbers[rows[:-1]]])
    starts = xp.concatenate([xp.flatnonzero(is_first), xp.full(1, n_rows)])
    discounts = xp.empty(int((starts[1:] - starts[:-1]).max()), np.float64)
    device.each(_write_discount, (1, len(discounts)), discounts)()
    relevance = xp.ascontiguousarray(targets[:, 0])
    return Queries(
        starts, xp.cumsum(is_first) - 1, rows, relevance, discounts, 63 - among[1].bit_length()
    )


def span_at(queries: Queries, position: int) -> tuple[int, int]:
    query = queries.query_of[position]
    return queries.starts[query], queries.starts[query + 1]


def level_and_row(queries: Queries, key: int, start: int, stop: int) -> tuple[int, int]:
    level, offset = divmod(key - (start << queries.level_bits), stop - start)
    return level, queries.rows[start + offset]


def _write_rank_key(
    member: int, position: int, queries: Queries, scores: Array, keys: Array
) -> None:
    """By query, then by the falling score's leading bits, at least 32 of them, then by position."""
    (start, stop), bits = span_at(queries, position), queries.level_bits
    level = (key_of(-scores[member, queries.rows[position]], 0) >> (64 - bits)) + (1 << bits - 1)
    keys[member, position] = (start << bits) + level * (stop - start) + position - start


def sorting_steps(
    device: Device, queries: Queries, scores: Array, keys: Array
) -> list[Callable[[], None]]:
    return [
        device.each(_write_rank_key, keys.shape, queries, scores, keys),
        lambda: device.sort_rows(keys),
    ]


def _write_gains(
    _: int, query: int, queries: Queries, keys: Array, depth: int, gains: Array
) -> None:
    """A gain is 2**relevance - 1. It is worked out against the query's best, so cannot overflow."""
    start, stop = queries.starts[query], queries.starts[query + 1]
    best, ideal = queries.relevance[level_and_row(queries, keys[start], start, stop)[1]], 0.0
    for rank in range(stop - start):
        row = level_and_row(queries, keys[start + rank], start, stop)[1]
        gains[row] = exp(LOG_2 * (queries.relevance[row] - best)) - exp(LOG_2 * -best)
        ideal += gains[row] * queries.discounts[rank] if rank < depth else 0.0
    for position in range(start, stop):
        gains[queries.rows[position]] /= max(ideal, 1e-300)


def normalised_gains(device: Device, queries: Queries, depth: int) -> Array:
    """By row: its gain, over its query's best possible DCG in the first `depth` ranks."""
    keys, gains = (device.xp.empty((1, len(queries.rows)), kind) for kind in (np.int64, np.float64))
    for step in sorting_steps(device, queries, queries.relevance[None], keys):
        step()
    device.each(_write_gains, (1, len(queries.starts) - 1), queries, keys[0], depth, gains[0])()
    return gains[0]
