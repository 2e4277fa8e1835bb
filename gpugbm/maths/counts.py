"""Which splits leave `min_samples_leaf` rows on each side.

Rows are counted in a second histogram. A fit with no such limit passes None in its place, and the
compiler drops the code that would read it.
"""

from typing import NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select


class Tally(NamedTuple):
    counts: Array  # int32, (slots, cells): one for each (gradient, hessian) pair of the pool
    least: int


class Census(NamedTuple):
    """One node's share of a tally."""

    counts: Array
    least: int


def _rows_in(histogram: Array, census: Census, word: int) -> int:
    """A bin with no hessian counts as empty, since a split may send it either way."""
    return select(histogram[word + 1] > 0, census.counts[word >> 1], 0)


def census_of(tally: Tally, slot: int) -> Census:
    return Census(tally.counts[slot], tally.least)


def counted_range(
    histogram: Array, census: Census, first: int, stride: int, n_bins: int, missing_left: int
) -> tuple[int, int]:
    """The first and the last bin that may end the left side. Bin b is at `first + b * stride`."""
    missing = _rows_in(histogram, census, first)
    low, left = 0, missing * missing_left
    while low < n_bins - 1 and (low == 0 or left < census.least):
        low += 1
        left += _rows_in(histogram, census, first + low * stride)
    high, right = n_bins - 1, missing * (1 - missing_left)
    while high >= low and right < census.least:
        right += _rows_in(histogram, census, first + high * stride)
        high -= 1
    return low, high if left >= census.least else 0


def counted_prefixes(
    histogram: Array, census: Census, first: int, stride: int, order: Array
) -> tuple[int, int]:
    """The same for categories: the first and the last position in `order`."""
    low, left = -1, 0
    while low < len(order) - 1 and left < census.least:
        low += 1
        left += _rows_in(histogram, census, first + (order[low] & 63) * stride)
    high, right = len(order) - 1, 0
    while high >= 0 and right < census.least:
        right += _rows_in(histogram, census, first + (order[high] & 63) * stride)
        high -= 1
    return low, high
