"""(score - target)² / 2."""

from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import Derivatives, exact_sum
from gpugbm.objectives.objective import Objective, Summary


def _mean(targets: Array, weights: Array | None) -> list[float]:
    # Measuring from the least target keeps a large offset from using up the sum's bits.
    origin = float(targets.min())
    if weights is None:
        return [origin + exact_sum(targets - origin) / len(targets)]
    return [origin + exact_sum((targets - origin) * weights) / exact_sum(weights)]


def _derivatives(score: float, target: float, output: int, summary: Summary) -> Derivatives:
    return Derivatives(score - target, 1.0)


SQUARED_ERROR = Objective(_mean, _derivatives)
