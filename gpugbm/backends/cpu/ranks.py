"""Counting how many of some sorted bounds lie below each of many values, on the CPU.

Values are spread over *cells* by a rising function, as the bounds were. A table says how many
bounds lie in earlier cells, and a binary search of a step or two passes those in a value's own.
"""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu.team import Team
from gpugbm.compiler.arguments import Array, Records
from gpugbm.compiler.primitives import bits_float, select, to_float
from gpugbm.maths.elementary import clamp, nearest_integer
from gpugbm.maths.keys import HIGHEST_KEY, INFINITY_KEY, MISSING_KEY, key_of, value_of
from gpugbm.tables.matrix import first_not_below

CELLS_PER_BOUND = 4
LARGE = 1e300


class Spread(NamedTuple):
    centre: float
    width: float
    half_cells: float
    first_step: int  # of the search within the fullest cell


class Guides(NamedTuple):
    """For each column."""

    bounds: Array  # rising keys, and as many again of the highest
    earlier: Array  # uint16, by cell
    spreads: Array


def _cell_of(value: float, spread: Spread) -> int:
    """0 for NaN. Every operation keeps the order of values, however it rounds."""
    distance = value - spread.centre
    away = spread.half_cells * (1.0 - spread.width / (abs(distance) + spread.width))
    cell = 1.0 + spread.half_cells + select(distance < 0.0, -away, away)
    return nearest_integer(select(cell > 0.0, cell, 0.0))


def _make_guide(column: int, worker: int, guides: Guides) -> None:
    bounds, earlier = guides.bounds[column], guides.earlier[column]
    count = first_not_below(bounds, INFINITY_KEY, 1, len(bounds))
    first = int(bounds[0] == MISSING_KEY)  # categories have the code 0 there
    low = clamp(value_of(bounds[1 + count // 4]), LARGE)
    high = clamp(value_of(bounds[max(3 * count // 4, 1)]), LARGE)
    half_cells = min(CELLS_PER_BOUND * count, len(earlier) - 2) // 2
    spread = Spread(0.5 * low + 0.5 * high, max(high - low, 1 / LARGE), to_float(half_cells), 0)
    earlier[0], cell, fullest = 0, 1, 0
    for index in range(first, count + 1):
        own = _cell_of(value_of(bounds[index]), spread) if index < count else 2 * half_cells + 1
        while cell <= own:
            earlier[cell], cell = index, cell + 1
        fullest = max(fullest, min(index + 1, count) - earlier[own])
    step = 1
    while 2 * step <= fullest:
        step *= 2
    guides.spreads[column] = Spread(spread.centre, spread.width, spread.half_cells, step)


def make_guides(team: Team, bounds: np.ndarray) -> Guides:
    n_columns, room = bounds.shape
    guides = Guides(
        np.hstack([bounds, np.full(bounds.shape, HIGHEST_KEY)]),
        np.empty((n_columns, CELLS_PER_BOUND * room + 2), np.uint16),
        Records.empty(np, Spread, n_columns),
    )
    team.launch(_make_guide, n_columns, guides)()
    return guides


def _advanced(bounds: Array, rank: int, key: int, step: int) -> int:
    return rank + step * int(bounds[rank + step - 1] < key)


def rank_values(guides: Guides, column: int, words: Array, ranks: Array, out: Array) -> None:
    """`words` are floats' bits, and become their keys. `ranks` is room for as many int32."""
    bounds, earlier, spread = guides.bounds[column], guides.earlier[column], guides.spreads[column]
    for index in range(len(words)):
        value = bits_float(words[index])
        ranks[index], words[index] = _cell_of(value, spread), key_of(value, MISSING_KEY)
    step = spread.first_step
    if step == 1:
        for index in range(len(words)):
            out[index] = _advanced(bounds, earlier[ranks[index]], words[index], 1)
        return
    for index in range(len(words)):
        ranks[index] = _advanced(bounds, earlier[ranks[index]], words[index], step)
    while step > 2:
        step >>= 1
        for index in range(len(words)):
            ranks[index] = _advanced(bounds, ranks[index], words[index], step)
    for index in range(len(words)):
        out[index] = _advanced(bounds, ranks[index], words[index], 1)
