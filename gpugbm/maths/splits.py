"""What a split gains, which of two splits wins, where a row goes and what a leaf is worth."""

from typing import Any, NamedTuple

from gpugbm.compiler.arguments import Int32
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.fixed_point import Scales, Sums

BINS = 256
MISSING_BIN = 0
LAST_BIN = BINS - 1


class Node(NamedTuple):
    """Bins from first_bin to last_bin go to the node `left`, and the others to the one after it.

    Missing values go left if first_bin is MISSING_BIN. A leaf sends every bin to itself.
    """

    left: Int32
    feature: Int32
    first_bin: Int32
    last_bin: Int32


class Split(NamedTuple):
    """A candidate, with its sums in search units. `left` includes missing rows that go left."""

    merit: float
    rank: int
    left_gradient: int
    left_hessian: int
    missing_gradient: int
    missing_hessian: int
    total_gradient: int
    total_hessian: int


NO_MERIT = 0.0


def no_split() -> Split:
    return Split(NO_MERIT, 0, 0, 0, 0, 0, 0, 0)


def make_split(merit: float, rank: int, left: Sums, missing: Sums, total: Sums) -> Split:
    return Split(merit, rank, left[0], left[1], missing[0], missing[1], total[0], total[1])


def rank_of(feature: int, missing_left: int, last_bin: int) -> int:
    """Names a candidate. Of two with equal merit, the lower rank wins."""
    return (feature * 2 + missing_left) * BINS + last_bin


def unrank(rank: int) -> tuple[int, int, int]:
    return rank >> 9, rank >> 8 & 1, rank & LAST_BIN


def beats(merit: float, rank: int, other_merit: float, other_rank: int) -> bool:
    return (merit > other_merit) | ((merit == other_merit) & (rank < other_rank))


def better_split(first: Split, second: Split) -> Split:
    return second if beats(second.merit, second.rank, first.merit, first.rank) else first


def split_merit(left_gradient: Any, left_hessian: Any, total: Sums, scales: Scales) -> Any:
    """Orders one node's candidates as their gain does. The left sums may be lanes.

    With a = HL + λ and b = HR + λ,

        GL²/a + GR²/b = G²/(a + b) + (GL·b - GR·a)² / (a·b·(a + b)),

    and a + b is the same for all candidates. What remains takes one division and is not swamped
    by a large G.
    """
    left, right = to_float(left_hessian), to_float(total.hessian - left_hessian)
    allowed = (left >= scales.min_hessian) & (right >= scales.min_hessian)
    a, b = left + scales.reg_lambda, right + scales.reg_lambda
    contrast = to_float(left_gradient) * b - to_float(total.gradient - left_gradient) * a
    return select(allowed, contrast * contrast / (a * b), NO_MERIT)


def split_gain(split: Split, scales: Scales) -> float:
    """GL²/(HL + λ) + GR²/(HR + λ) - G²/(H + λ), in search units."""
    gradient, penalty = to_float(split.total_gradient), scales.reg_lambda
    parent = to_float(split.total_hessian) + penalty
    return (split.merit - gradient * gradient * penalty / parent) / (parent + penalty)


def can_split(hessian: int, scales: Scales) -> bool:
    return to_float(hessian) >= 2.0 * scales.min_hessian


def split_node(split: Split, left: int) -> Node:
    """The routing of a chosen split, settling what the node's own rows leave open."""
    feature, missing_left, last_bin = unrank(split.rank)
    right_gradient = split.total_gradient - split.left_gradient
    right_hessian = split.total_hessian - split.left_hessian
    if split.missing_gradient == 0 and split.missing_hessian == 0:
        # No row here is missing: one that turns up later follows the majority.
        missing_left = int(split.left_hessian >= right_hessian)
    elif missing_left == 0 and (
        right_gradient == split.missing_gradient and right_hessian == split.missing_hessian
    ):
        # Only missing rows go right, so every value goes left, however large.
        last_bin = LAST_BIN
    return Node(left, feature, 1 - missing_left, last_bin)


def leaf_node(index: int) -> Node:
    return Node(index, 0, MISSING_BIN, LAST_BIN)


def goes_right(node: Node, bin_index: int) -> int:
    """1 or 0. The mask wraps a bin below first_bin round to above last_bin."""
    return int((bin_index - node.first_bin) & 0xFFFFFFFF > node.last_bin - node.first_bin)


def leaf_value(gradient: float, hessian: float, reg_lambda: float) -> float:
    """The Newton step."""
    curvature = hessian + reg_lambda
    return -gradient / curvature if curvature > 0.0 else 0.0
