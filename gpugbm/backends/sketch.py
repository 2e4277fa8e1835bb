"""The one gradient that a tree with vector leaves is grown on.

It is a random mix of the outputs' gradients, drawn anew in each round, with their mean hessian. A
split's expected gain on it is the sum of the outputs' own gains.
"""

import math

import numpy as np

from gpugbm.backends.gradients import Examples, Gradients
from gpugbm.backends.protocol import Backend, Step
from gpugbm.backends.shards import Shard
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.elementary import clamp
from gpugbm.maths.fixed_point import Derivatives, exact_sum
from gpugbm.maths.hashing import random_bits, random_share
from gpugbm.objectives.objective import PRECOMPUTED, Objective

# Outputs for one pass over the rows. A CPU follows only so many streams of memory at once.
PASS_OUTPUTS = 8
ROWS_PER_OUTLIER = 500
_ROOT_12 = math.sqrt(12)  # gives a uniform number a variance of 1


def _levelled(
    backend: Backend, shard: Shard, gradients: Gradients, width: int, is_bounded: bool
) -> Array:
    """(2, outputs): a factor that gives each an equal say, and a limit for its outliers."""
    values, sizes, limits = gradients.derivatives.words.view(np.float64)[:width, :, 0], [], []
    for own in (shard.gathered(backend, abs(one)) for one in values):
        ordered = backend.xp.sort(own[own > 0])
        n_outliers = (
            0 if is_bounded else min(2 + len(ordered) // ROWS_PER_OUTLIER, len(ordered) // 20)
        )
        limit = float(ordered[-1 - n_outliers]) if len(ordered) else 0.0
        held = backend.xp.minimum(own, limit)
        sizes.append(math.sqrt(exact_sum(held * held)))
        limits.append(math.inf if is_bounded else 2 * limit)
    factors = [math.fsum(sizes) / width / size if size else 0.0 for size in sizes]
    return backend.to_device(np.array([factors, limits]))


def _draw_mix(
    member: int, output: int, factors: Array, seed: int, rounds: Array, mix: Array
) -> None:
    salt = random_bits(random_bits(seed, ~rounds[0]), member)
    mix[member, output] = factors[output] * _ROOT_12 * (random_share(salt, output) - 0.5)


def _mix_row(
    member: int, row: int, derivatives: Array, mix: Array, limits: Array, first: int, out: Array
) -> None:
    width = mix.shape[1]
    gradient, hessian = out[member, row] if first else Derivatives(0.0, 0.0)
    for step in range(PASS_OUTPUTS):  # a fixed length unrolls
        output, inside = min(first + step, width - 1), first + step < width
        own = derivatives[member * width + output, row]
        gradient += select(inside, mix[member, output], 0.0) * clamp(own.gradient, limits[output])
        hessian += select(inside, own.hessian, 0.0)
    divisor = to_float(width if first + PASS_OUTPUTS >= width else 1)
    out[member, row] = Derivatives(gradient, hessian / divisor)


def sketch_steps(
    backend: Backend,
    shard: Shard,
    objective: Objective,
    examples: Examples,
    gradients: Gradients,
    sketch: Gradients,
    rounds: Array,
) -> list[Step]:
    """`gradients` must hold the derivatives at the base scores."""
    shape, width = sketch.derivatives.shape, examples.n_outputs
    factors, limits = _levelled(backend, shard, gradients, width, objective.of_log_odds)
    mix = backend.xp.empty((shape[0], width), np.float64)
    unweighted = examples._replace(
        scores=examples.scores[: shape[0]],
        weights=examples.weights[:0],
        folds=examples.folds[:0],
        n_outputs=1,
        subsample=1.0,
    )
    return [
        backend.each(_draw_mix, mix.shape, factors, examples.seed, rounds, mix),
        *(
            backend.each(
                _mix_row, shape, gradients.derivatives, mix, limits, first, sketch.derivatives
            )
            for first in range(0, width, PASS_OUTPUTS)
        ),
        backend.differentiate(PRECOMPUTED, unweighted, sketch),  # for the peaks
        *shard.combining(sketch.peaks, "max"),
    ]
