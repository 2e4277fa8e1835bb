"""What a split gains, which of two splits wins, where a row goes and what a leaf is worth."""

from typing import Any, NamedTuple

from gpugbm.compiler.arguments import Int32
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.fixed_point import Scales, Sums

BYTE_BINS = 256  # a table with more bins to a feature stores each cell in two bytes
MISSING_BIN = 0
LAST_BIN = 0xFFFF


class Node(NamedTuple):
    """Rows go to the node `left` or the one after it, as `goes_right` reads the rule.

    A leaf sends every row to itself.
    """

    left: Int32
    feature: Int32
    rule: int


class Split(NamedTuple):
    """A candidate, with its sums in search units."""

    merit: float
    rank: int
    rule: int
    left_gradient: int
    left_hessian: int
    total_gradient: int
    total_hessian: int


NO_MERIT = 0.0


def no_split() -> Split:
    return Split(NO_MERIT, 0, 0, 0, 0, 0, 0)


def range_rule(first_bin: int, last_bin: int) -> int:
    """These bins go left. Missing values do if `first_bin` is MISSING_BIN."""
    return (last_bin - first_bin) << 16 | first_bin


def set_rule(right_bins: int) -> int:
    """The bins whose bits are set go right. The sign marks it as a set."""
    return right_bins | -(2**63)


def outside_range(first_bin: int, span: int, bin_index: int, mask: int) -> bool:
    """A bin below the range wraps round to above it. `mask` covers any bin."""
    return (bin_index - first_bin) & mask > span & mask


def goes_right(rule: int, bin_index: int) -> int:
    """1 or 0."""
    outside = outside_range(rule, rule >> 16, bin_index, LAST_BIN)
    return select(rule < 0, rule >> (bin_index & 63) & 1, int(outside))


def leaf_node(index: int) -> Node:
    return Node(index, 0, range_rule(MISSING_BIN, LAST_BIN))


def rank_of(feature: int, missing_left: int, last_bin: int) -> int:
    """Names a candidate. Of two with equal merit, the lower rank wins."""
    return ((feature * 2 + missing_left) << 16) + last_bin


def unrank(rank: int) -> tuple[int, int, int]:
    return rank >> 17, rank >> 16 & 1, rank & LAST_BIN


def beats(merit: float, rank: int, other_merit: float, other_rank: int) -> bool:
    return (merit > other_merit) | ((merit == other_merit) & (rank < other_rank))


def better_split(first: Split, second: Split) -> Split:
    return second if beats(second.merit, second.rank, first.merit, first.rank) else first


def merit_fraction(
    left_gradient: Any, left_hessian: Any, total: Sums, scales: Scales
) -> tuple[Any, Any]:
    """The two parts of what orders a node's candidates as their gain does. Sums may be lanes.

    With a = HL + λ and b = HR + λ,

        GL²/a + GR²/b = G²/(a + b) + (GL·b - GR·a)² / (a·b·(a + b)),

    and a + b is the same for all candidates. What remains takes one division and is not swamped
    by a large G. Its numerator is (GL·(a + b) - G·a)².
    """
    left, hessian = to_float(left_hessian), to_float(total.hessian)
    a, b = left + scales.reg_lambda, hessian - left + scales.reg_lambda
    both = hessian + 2.0 * scales.reg_lambda
    contrast = to_float(left_gradient) * both - to_float(total.gradient) * a
    return contrast * contrast, a * b


def split_merit(left_gradient: Any, left_hessian: Any, total: Sums, scales: Scales) -> Any:
    above, below = merit_fraction(left_gradient, left_hessian, total, scales)
    left = to_float(left_hessian)
    right = to_float(total.hessian) - left
    allowed = select(right > left, left, right) >= scales.min_hessian
    return select(allowed, above / below, NO_MERIT)


def split_gain(split: Split, scales: Scales) -> float:
    """GL²/(HL + λ) + GR²/(HR + λ) - G²/(H + λ), in search units."""
    gradient, penalty = to_float(split.total_gradient), scales.reg_lambda
    parent = to_float(split.total_hessian) + penalty
    return (split.merit - gradient * gradient * penalty / parent) / (parent + penalty)


def can_split(hessian: int, scales: Scales) -> bool:
    return to_float(hessian) >= 2.0 * scales.min_hessian


def threshold_split(merit: float, rank: int, left: Sums, missing: Sums, total: Sums) -> Split:
    """The candidate `rank`, settling what the node's own rows leave open."""
    _, missing_left, last_bin = unrank(rank)
    right = Sums(total.gradient - left.gradient, total.hessian - left.hessian)
    if missing.gradient | missing.hessian == 0:
        # No row here is missing: one that turns up later follows the majority.
        missing_left = int(left.hessian >= right.hessian)
    elif (
        not missing_left and right.gradient == missing.gradient and right.hessian == missing.hessian
    ):
        # Only missing rows go right, so every value goes left, however large.
        last_bin = LAST_BIN
    rule = range_rule(1 - missing_left, last_bin)
    return Split(merit, rank, rule, left.gradient, left.hessian, total.gradient, total.hessian)


def soft_threshold(value: Any, amount: float) -> Any:
    """`value` moved towards 0, but not past it. It may be lanes."""
    return value - select(value > amount, amount, select(value > -amount, value, -amount))


def leaf_value(gradient: float, hessian: float, reg_lambda: float, reg_alpha: float) -> float:
    """The Newton step."""
    curvature = hessian + reg_lambda
    return -soft_threshold(gradient, reg_alpha) / curvature if curvature > 0.0 else 0.0
