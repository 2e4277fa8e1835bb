"""What a split is worth and where it is allowed, with and without constraints.

A fit's rules are of one of two classes with the same methods. The class picks the code at compile
time, so that a fit with no constraint neither compiles nor runs any.
"""

from typing import Any, NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.fixed_point import Scales, Sums
from gpugbm.maths.splits import (
    NO_MERIT,
    Split,
    merit_fraction,
    soft_threshold,
    split_gain,
    split_merit,
)

UNBOUNDED = 1e300
ROUNDING_MARGIN = 1 - 1e-12
# The first word of a node's path: the one column that it has split on, or one of these.
NO_COLUMN, SEVERAL_COLUMNS = -1, -2


class FreeJudge(NamedTuple):
    """Of one node's candidates."""

    total: Sums
    scales: Scales

    def merit(self, gradient: Any, hessian: Any, direction: Any) -> Any:
        """Of the candidate with these left sums. All three may be lanes."""
        return split_merit(gradient, hessian, self.total, self.scales)

    def may_reach(self, gradient: Any, hessian: Any, direction: Any, bar: Any) -> Any:
        """False only if the merit is below `bar`. It spares most candidates a division."""
        above, below = merit_fraction(gradient, hessian, self.total, self.scales)
        return above >= bar * ROUNDING_MARGIN * below

    def gain(self, split: Split) -> float:
        return split_gain(split, self.scales)

    def is_free(self) -> bool:
        """Whether a merit is `split_merit`."""
        return True

    def direction(self, feature: int) -> int:
        return 0

    def allows(self, feature: int) -> bool:
        return True


class FreeRules(NamedTuple):
    unused: int

    def judge(self, output: int, node: int, total: Sums, scales: Scales) -> FreeJudge:
        return FreeJudge(total, scales)

    def hand_down(self, judge: Any, output: int, left: int, feature: int, split: Split) -> None:
        """The children of a free node are free."""


class Limits(NamedTuple):
    """On a node's values and gains, in search units."""

    lowest: float
    highest: float
    reg_alpha: float
    least_gain: float


class BoundJudge(NamedTuple):
    total: Sums
    scales: Scales
    limits: Limits
    own_worth: float
    directions: Array  # (features,)
    path: Array
    memberships: Array

    def merit(self, gradient: Any, hessian: Any, direction: Any) -> Any:
        """Here it is the gain itself."""
        left = to_float(gradient), to_float(hessian)
        right = to_float(self.total.gradient) - left[0], to_float(self.total.hessian) - left[1]
        left_value, left_worth = _value_and_worth(left[0], left[1], self.limits, self.scales)
        right_value, right_worth = _value_and_worth(right[0], right[1], self.limits, self.scales)
        gain = left_worth + right_worth - self.own_worth
        allowed = (
            (select(right[1] > left[1], left[1], right[1]) >= self.scales.min_hessian)
            & ((right_value - left_value) * to_float(direction) >= 0.0)
            & (gain > self.limits.least_gain)
        )
        return select(allowed, gain, NO_MERIT)

    def may_reach(self, gradient: Any, hessian: Any, direction: Any, bar: Any) -> Any:
        return bar >= NO_MERIT

    def gain(self, split: Split) -> float:
        return split.merit

    def is_free(self) -> bool:
        return False

    def direction(self, feature: int) -> int:
        return self.directions[feature]

    def allows(self, feature: int) -> bool:
        """Whether one group has the feature and all that the node's ancestors split on."""
        path = self.path
        allowed = len(path) == 0 or path[0] == NO_COLUMN or path[0] == self.memberships[feature, 0]
        for word in range(1, len(path)):
            allowed |= path[word] & self.memberships[feature, word] != 0
        return allowed


def _value_and_worth(
    gradient: Any, hessian: Any, limits: Limits, scales: Scales
) -> tuple[Any, Any]:
    """The best value within the limits, and twice what it takes off the loss."""
    curvature = hessian + scales.reg_lambda
    value = soft_threshold(0.0 - gradient, limits.reg_alpha) / curvature
    value = select(value > limits.lowest, value, limits.lowest)
    value = select(value >= limits.highest, limits.highest, value)
    slope = gradient + select(value > 0.0, 0.0 * value + limits.reg_alpha, -limits.reg_alpha)
    return value, 0.0 - value * (2.0 * slope + curvature * value)


class BoundRules(NamedTuple):
    reg_alpha: float
    least_gain: float
    longest_step: float
    directions: Array  # (outputs, features): +1 or -1 where a feature is monotone, else 0
    # (features, words): the feature's column, then a bit for each interaction group that has it.
    # There are no words if any features may interact.
    memberships: Array
    # These hold for nodes other than a root.
    bounds: Array  # (outputs, capacity, 2): the lowest and the highest value
    paths: Array  # (outputs, capacity, words): the column of all ancestors, and their shared groups

    def judge(self, output: int, node: int, total: Sums, scales: Scales) -> BoundJudge:
        per_value = scales.gradient / scales.hessian
        longest = min(self.longest_step * per_value, UNBOUNDED)
        limits = Limits(
            self.bounds[output, node, 0] if node else -longest,
            self.bounds[output, node, 1] if node else longest,
            self.reg_alpha * scales.gradient,
            self.least_gain * scales.gradient * per_value,
        )
        gradient, hessian = to_float(total.gradient), to_float(total.hessian)
        worth = _value_and_worth(gradient, hessian, limits, scales)[1]
        directions, path = self.directions[output], self.paths[output, node]
        return BoundJudge(total, scales, limits, worth, directions, path, self.memberships)

    def hand_down(self, judge: Any, output: int, left: int, feature: int, split: Split) -> None:
        """A monotone split parts its children's values midway between their own."""
        limits, scales, direction = judge.limits, judge.scales, judge.direction(feature)
        gradient, hessian = to_float(split.left_gradient), to_float(split.left_hessian)
        middle = 0.5 * _value_and_worth(gradient, hessian, limits, scales)[0]
        gradient = to_float(split.total_gradient) - gradient
        hessian = to_float(split.total_hessian) - hessian
        middle += 0.5 * _value_and_worth(gradient, hessian, limits, scales)[0]
        for side in range(2):
            rises = direction * (2 * side - 1)
            self.bounds[output, left + side, 0] = middle if rises > 0 else limits.lowest
            self.bounds[output, left + side, 1] = middle if rises < 0 else limits.highest
            _extend_path(judge.path, self.memberships[feature], self.paths[output, left + side])


def _extend_path(path: Array, membership: Array, out: Array) -> None:
    if len(path):
        alone = path[0] == NO_COLUMN or path[0] == membership[0]
        out[0] = membership[0] if alone else SEVERAL_COLUMNS
    for word in range(1, len(path)):
        out[word] = path[word] & membership[word]


Rules = FreeRules | BoundRules
