"""The best split of a categorical feature into two sets of bins.

For a second-order loss, the best set is a prefix of the categories in order of their leaf values
(Fisher, 1958). The values are smoothed first, so that a rare category is not ranked by its noise.
"""

from typing import Any

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import to_float
from gpugbm.maths.candidates import Candidates
from gpugbm.maths.counts import Census, counted_prefixes
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.keys import key_of
from gpugbm.maths.splits import NO_MERIT, Split, rank_of, set_rule

# A rule has 63 bits for bins, one of which is for missing values.
MAX_SET_LEVELS = 62
ORDER_WORDS = 64

SMOOTHING = 10.0  # the hessian that pulls a category's value to its node's
# Sorting finds a good-looking split in noise, and the more so with more categories. Each one past
# two adds this to the divisor of the merit, so that sets compete fairly with thresholds.
DISCOUNT = 0.1


def _sort_bins(
    cells: Array, stride: int, n_bins: int, total: Sums, smoothing: float, order: Array
) -> int:
    """List the bins that have rows, each in the low bits of its sort key, and count them."""
    mean, count = to_float(total.gradient) / to_float(total.hessian), 0
    for bin_index in range(n_bins):
        gradient, hessian = cells[bin_index * stride], cells[bin_index * stride + 1]
        if gradient | hessian:
            excess = to_float(gradient) - mean * to_float(hessian)
            key = key_of(excess / (to_float(hessian) + smoothing), 0) & ~63 | bin_index
            position = count
            while position and order[position - 1] > key:
                order[position] = order[position - 1]
                position -= 1
            order[position] = key
            count += 1
    return count


def discounted(merit: float, n_categories: int) -> float:
    return merit / (1.0 + DISCOUNT * to_float(max(n_categories - 2, 0)))


def category_split(
    histogram: Array,
    census: Census | None,
    first: int,
    stride: int,
    candidates: Candidates,
    feature: int,
    judge: Any,
    order: Array,
) -> Split:
    """Bin b's gradient and hessian are at `histogram[first + b * stride]` and the word after it."""
    smoothing, total = SMOOTHING * judge.scales.hessian, judge.total
    cells = histogram[first : len(histogram)]
    count = _sort_bins(cells, stride, candidates.n_bins[feature], total, smoothing, order)
    low, high = 0, count
    if census is not None:
        low, high = counted_prefixes(histogram, census, first, stride, order[0:count])
    gradient = hessian = left_bins = seen_bins = left_gradient = left_hessian = 0
    best = NO_MERIT
    for position in range(count):
        bin_index = order[position] & 63
        gradient += cells[bin_index * stride]
        hessian += cells[bin_index * stride + 1]
        seen_bins |= 1 << bin_index
        merit = judge.merit(gradient, hessian, 0)
        if merit > best and low <= position <= high:
            best, left_bins, left_gradient, left_hessian = merit, seen_bins, gradient, hessian
    best = discounted(best, count)
    # Categories with no row here follow the majority.
    right_bins = seen_bins & ~left_bins if 2 * left_hessian >= total.hessian else ~left_bins
    rank, rule = rank_of(feature, 0, 0), set_rule(right_bins)
    return Split(best, rank, rule, left_gradient, left_hessian, total.gradient, total.hessian)
