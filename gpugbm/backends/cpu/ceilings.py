"""Upper bounds on merits, which spare most candidates an exact trial.

A group's thresholds are all weighed in float32, eight features at once and with no branch. Each
rounding is allowed for, so the split that is found does not change.

With m = G / (a + b), the merit of `merit_fraction` is (a + b)² (GL - m·a)² / (a·b).
"""

from typing import Any, NamedTuple

from gpugbm.backends.cpu.histogram import LINE
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    LINE_PAIRS,
    Lanes,
    float_bits,
    load_lanes,
    load_line,
    narrow_line,
    select,
    square_root,
    store_lanes,
    to_float,
)
from gpugbm.maths.categories import discounted
from gpugbm.maths.elementary import exponent_above, power_of_two
from gpugbm.maths.splits import LAST_BIN

# A group's ceilings are (CHUNKS + 1, lanes): of each chunk of thresholds, and then of them all.
CHUNKS = 16
LEAST_CHUNK_BINS = 8
WORD_BITS = 30
SLACK = 1.0001  # for errors that are relative
NO_CEILING = 1e300


class Gauge(NamedTuple):
    """A node's sums in units that fit a 32-bit word."""

    gradient_shift: int
    hessian_shift: int
    mean: float  # m
    left_base: float  # plus the left hessian, it is at most a
    right_base: float  # less the left hessian, it is at most b
    margin: float  # of GL - m·a
    least_product: float  # a·b is greater wherever both children are heavy enough
    to_merit: float  # 0 if float32 is too coarse for this node


def _shift_for(largest: float) -> int:
    """Past 32, a shift would bring in zeros. No sum needs more, as none is over 2**62."""
    return min(max(exponent_above(float_bits(largest)) - WORD_BITS, 0), 32)


def gauge_of(judge: Any, largest_sum: float, is_wanted: bool) -> Gauge:
    """No sum of the node's gradients is further from 0 than `largest_sum`."""
    total, scales = judge.total, judge.scales
    gradient_shift, hessian_shift = _shift_for(largest_sum), _shift_for(to_float(total.hessian))
    per_gradient, per_hessian = power_of_two(-gradient_shift), power_of_two(-hessian_shift)
    hessian, penalty = to_float(total.hessian) * per_hessian, scales.reg_lambda * per_hessian
    both, least = hessian + 2.0 * penalty, scales.min_hessian * per_hessian + penalty
    error = both * 2.0**-21 + to_float(min(hessian_shift, 1))
    mean, unit = to_float(total.gradient) * per_gradient / both, both / per_gradient
    is_fine = is_wanted and judge.is_free() and least > 4.0 * error and both < 2.0**60
    return Gauge(
        gradient_shift,
        hessian_shift,
        mean,
        penalty - error,
        hessian + penalty - error,
        1.0 + abs(mean) * 4.0 * error,
        (least - 2.0 * error) * (both - least - 2.0 * error) / SLACK,
        unit * unit * SLACK if is_fine else 0.0,
    )


def lane_of(position: int) -> int:
    """In the order of `narrow_line`."""
    return (position % LINE_PAIRS >> 1) + (position & 1) * (LINE_PAIRS // 2)


def _chunk_bins(n_lines: int) -> int:
    return max((n_lines + CHUNKS - 1) // CHUNKS, LEAST_CHUNK_BINS)


def _higher(first: Lanes, second: Lanes) -> Lanes:
    return select(first > second, first, second)


def _ceiling(sums: Lanes, gauge: Gauge) -> Lanes:
    gradient, hessian = narrow_line(sums, gauge.gradient_shift, gauge.hessian_shift)
    left = hessian + gauge.left_base
    product = left * (gauge.right_base - hessian)
    contrast = abs(gradient - gauge.mean * left) + gauge.margin
    return select(product > gauge.least_product, contrast * contrast / product, 0.0)


def fill_ceilings(cells: Array, n_sides: int, gauge: Gauge, out: Array) -> None:
    """Of one group's cells. With two sides, the missing rows may also go left."""
    n_lines = len(cells) // LINE
    size = _chunk_bins(n_lines)
    top = zeros = narrow_line(load_line(cells, 0) & 0, 0, 0)[0]
    for missing_left in range(n_sides):
        sums, chunk = load_line(cells, 0) & -missing_left, 0
        while chunk * size + 1 < n_lines:
            ceiling = load_lanes(out[chunk]) if missing_left else zeros
            for line in range(chunk * size + 1, min((chunk + 1) * size + 1, n_lines)):
                sums = sums + load_line(cells, line * LINE)
                ceiling = _higher(_ceiling(sums, gauge), ceiling)
            store_lanes(out[chunk], ceiling)
            top, chunk = _higher(ceiling, top), chunk + 1
    store_lanes(out[CHUNKS], top)


def promising_bins(
    ceilings: Array, n_lines: int, lane: int, gauge: Gauge, bar: float
) -> tuple[int, int]:
    """The first and the last threshold of a feature whose merit may reach `bar`."""
    if gauge.to_merit == 0.0:
        return 1, LAST_BIN
    size, first, last = _chunk_bins(n_lines), CHUNKS, -1
    if ceilings[CHUNKS, lane] * gauge.to_merit > bar:
        for chunk in range((n_lines + size - 2) // size):
            reaches = ceilings[chunk, lane] * gauge.to_merit > bar
            first, last = min(first, select(reaches, chunk, CHUNKS)), select(reaches, chunk, last)
    return first * size + 1, (last + 1) * size


def set_ceiling(cells: Array, stride: int, n_bins: int, judge: Any) -> float:
    """No split into two sets explains more than giving each category a value of its own does."""
    if not judge.is_free():
        return NO_CEILING
    gradient, hessian = to_float(judge.total.gradient), to_float(judge.total.hessian)
    mean, explained, count = gradient / hessian, 0.0, 0
    for index in range(n_bins):
        own_gradient, own_hessian = cells[index * stride], cells[index * stride + 1]
        excess = to_float(own_gradient) - mean * to_float(own_hessian)
        explained += excess * excess / (to_float(own_hessian) + 1e-30)
        count += int(own_gradient | own_hessian != 0)
    penalty = judge.scales.reg_lambda
    both, least = hessian + 2.0 * penalty, judge.scales.min_hessian + penalty
    by_penalty = abs(gradient) * (penalty + both * 1e-12) / square_root(least * (both - least))
    root = both * square_root(explained / hessian) + by_penalty
    return discounted(root * root * SLACK, count)
