"""Where a column's bins end, from a sorted sample of its keys.

A *cut* is a position in the sample at which a new bin starts. Only binary searches touch the
sample, so that one GPU thread is enough for a column.
"""

import sys

from gpugbm.compiler.arguments import Array
from gpugbm.maths.keys import INFINITY_KEY, MISSING_KEY, key_of, value_of
from gpugbm.tables.bins import Edges
from gpugbm.tables.matrix import first_not_below

_LARGEST_FLOAT = sys.float_info.max
_SIZE_ONE = 256  # bin sizes have 8 fractional bits

# A gap gets a cut of its own if it is this many times wider than the next few values span.
_GAP_RATIO = 8.0
_GAP_NEIGHBOURS = 4

_FENCE_SAMPLES = 16
_LEAST_BINS_FOR_FENCES = 32


def _first_above(keys: Array, key: int, start: int, stop: int) -> int:
    """The first position in [start, stop) with a greater key, or `stop`."""
    if start == stop or keys[start] > key:
        return start
    return first_not_below(keys, key + 1, start, stop)


def _between(low: int, high: int) -> int:
    """The key midway between two others: at least `low` and below `high`."""
    if high == INFINITY_KEY:
        return key_of(_LARGEST_FLOAT, MISSING_KEY)
    middle = key_of(value_of(low) * 0.5 + value_of(high) * 0.5, MISSING_KEY)
    return middle if low <= middle < high else low


def _is_gap(keys: Array, cut: int) -> bool:
    """Whether the step up to `keys[cut]` dwarfs the spacing of the values on one side of it."""
    width = value_of(keys[cut]) - value_of(keys[cut - 1])
    below, above = cut - 1, cut
    for _ in range(_GAP_NEIGHBOURS):
        below = _first_above(keys, keys[below] - 1, 0, below) - 1 if below >= 0 else below
        above = _first_above(keys, keys[above], above, len(keys)) if above < len(keys) else above
    if below >= 0 and width > _GAP_RATIO * (value_of(keys[cut - 1]) - value_of(keys[below])):
        return True
    return above < len(keys) and width > _GAP_RATIO * (value_of(keys[above]) - value_of(keys[cut]))


def _stop_at_gap(keys: Array, start: int, stop: int) -> int:
    """Shorten a bin so that it spans no gap: sentinels and infinities part from real values."""
    while keys[start] != keys[stop - 1]:
        cut = _first_above(keys, _between(keys[start], keys[stop - 1]), start, stop)
        if not _is_gap(keys, cut):
            break
        stop = cut
    return stop


def _place_cuts(keys: Array, size: int, mind_gaps: bool, cuts: Array) -> int:
    """Fill bins of `size` samples, and count them. Equal values stay together."""
    start, count = 0, 0
    while start < len(keys) and count < len(cuts):
        samples = ((count + 1) * size >> 8) - (count * size >> 8)
        last = min(start + samples, len(keys)) - 1
        stop = _first_above(keys, keys[last], last + 1, len(keys))
        if stop > last + 1:
            run_start = _first_above(keys, keys[last] - 1, start, last)
            if run_start > start and stop - run_start >= samples:
                stop = run_start  # a value that can fill a bin gets the next one to itself
        cuts[count] = start
        start = _stop_at_gap(keys, start, stop) if mind_gaps else stop
        count += 1
    return count


def _smallest_size(keys: Array, max_bins: int, cuts: Array) -> int:
    too_small, enough = _SIZE_ONE - 1, len(keys) * _SIZE_ONE
    while enough - too_small > 1 + (enough >> 10):
        size = (too_small + enough) >> 1
        if _place_cuts(keys, size, False, cuts) <= max_bins:
            enough = size
        else:
            too_small = size
    return enough


def _quantile_cuts(keys: Array, max_bins: int, cuts: Array) -> int:
    """Bins of about equal size. Up to half of them may go to gaps."""
    plain_bins = max_bins
    while True:
        mind_gaps = 2 * plain_bins > max_bins
        size = _smallest_size(keys, plain_bins if mind_gaps else max_bins, cuts)
        count = _place_cuts(keys, size, mind_gaps, cuts)
        if count <= max_bins:
            return count
        plain_bins -= count - max_bins + (max_bins - plain_bins) // 2


def _fence(outermost: int, inner: int) -> int:
    """A key as far beyond the sample's end as `inner` is within it."""
    return key_of(2.0 * value_of(outermost) - value_of(inner), outermost)


def choose_edges(
    _: int, index: int, samples: Array, columns: Array, edges: Edges, max_bins: int, partial: int
) -> None:
    """Set the edges of `columns[index]` from `samples[index]`.

    A `partial` sample may have missed rare extremes, so a fence beyond each of its ends gives
    them a bin.
    """
    column, sample = columns[index], samples[index]
    bounds, values = edges.bounds[column], edges.values[column]
    keys = sample[_first_above(sample, MISSING_KEY, 0, len(sample)) : len(sample)]
    cuts = values  # borrowed until the bounds are known
    count = _place_cuts(keys, _SIZE_ONE, False, cuts)
    exact = count <= max_bins
    fences = int(partial != 0 and not exact and max_bins >= _LEAST_BINS_FOR_FENCES)
    if not exact:
        count = _quantile_cuts(keys, max_bins - 2 * fences, cuts)

    for position in range(len(bounds)):
        bounds[position] = INFINITY_KEY if position else MISSING_KEY
    for cut in range(1, count):
        bounds[cut + fences] = _between(keys[cuts[cut] - 1], keys[cuts[cut]])
    if fences:
        last = len(keys) - 1
        bounds[1] = min(max(_fence(keys[0], keys[_FENCE_SAMPLES]) - 1, -INFINITY_KEY), keys[0])
        bounds[count + 1] = max(_fence(keys[last], keys[last - _FENCE_SAMPLES]), keys[last])

    for position in range(len(values) - 1, -1, -1):
        values[position] = (
            keys[cuts[position - 1]] if exact and 0 < position <= count else MISSING_KEY
        )
    edges.n_bins[column] = 1 + max(count, 1) + 2 * fences
    edges.exact[column] = int(exact)
