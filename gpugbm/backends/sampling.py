"""Gradient-based row sampling (Ibragimov and Gusev, 2019).

A row is kept with a chance in proportion to its *importance*, or for sure above a threshold. Its
derivatives are divided by that chance, so that every sum stays unbiased.
"""

from typing import NamedTuple

from gpugbm.backends.gradients import Gradients, magnitude
from gpugbm.backends.protocol import Backend, Step
from gpugbm.backends.rows import drawn_rows
from gpugbm.backends.shards import Shard
from gpugbm.compiler.arguments import Array, Records
from gpugbm.compiler.primitives import select, to_float
from gpugbm.maths.fixed_point import DERIVATIVE_LIMIT, Derivatives, row_number
from gpugbm.maths.hashing import random_bits, random_share

SAMPLE_ROWS = 1024
REFINEMENTS = 6
HESSIAN_SHARE = 0.25  # of the importance, against the gradients': it keeps well-fitted rows in play


class Sieve(NamedTuple):
    threshold: float
    per_hessian: float
    salt: int


def _importance(row: Derivatives, per_hessian: float) -> float:
    return abs(row.gradient) + per_hessian * row.hessian


def _threshold(sample: Array, per_hessian: float, wanted: float) -> float:
    """At which the chances add up to `wanted`. Each pass sets aside the rows that are sure."""
    threshold = DERIVATIVE_LIMIT
    for _ in range(REFINEMENTS):
        total, remaining = 0.0, wanted
        for draw in range(len(sample)):
            importance = _importance(sample[draw], per_hessian)
            total += select(importance < threshold, importance, 0.0)
            remaining -= select(importance < threshold, 0.0, 1.0)
        if remaining > 0.0 and total > 0.0:
            threshold = total / remaining
    return threshold


def _set_sieve(
    _: int,
    output: int,
    gradients: Gradients,
    samples: Array,
    share: float,
    seed: int,
    rounds: Array,
    sieves: Array,
) -> None:
    sample, gradient, hessian, n_active = samples[output], 0.0, 0.0, 0
    for draw in range(len(sample)):
        gradient, hessian = gradient + abs(sample[draw].gradient), hessian + sample[draw].hessian
        n_active += int(sample[draw].hessian > 0.0)
    threshold = per_hessian = 0.0  # with nothing to go by, every row is kept
    if gradient > 0.0 and hessian > 0.0:
        per_hessian = HESSIAN_SHARE * gradient / hessian
        threshold = _threshold(sample, per_hessian, share * to_float(n_active))
        peaks = gradients.peaks[output]  # a row that is scaled up has just that importance
        peaks[0] = max(peaks[0], magnitude(threshold))
        peaks[1] = max(peaks[1], magnitude(threshold / per_hessian))
    number = gradients.first_output[0] + output
    salt = random_bits(random_bits(~seed, rounds[number]), number)
    sieves[output] = Sieve(threshold, per_hessian, salt)


def _sift_row(output: int, row: int, derivatives: Array, numbers: Array, sieves: Array) -> None:
    sieve, own = sieves[output], derivatives[output, row]
    importance = _importance(own, sieve.per_hessian)
    factor = select(importance < sieve.threshold, sieve.threshold / importance, 1.0)
    drawn = random_share(sieve.salt, row_number(numbers, row))
    factor = select(drawn * sieve.threshold < importance, factor, 0.0)
    derivatives[output, row] = Derivatives(own.gradient * factor, own.hessian * factor)


def sampling_steps(
    backend: Backend, shard: Shard, gradients: Gradients, share: float, seed: int, rounds: Array
) -> list[Step]:
    n_outputs, _ = shape = gradients.derivatives.shape
    rows = drawn_rows(backend, min(shard.n_rows, SAMPLE_ROWS), shard.n_rows, seed)
    words, steps = shard.picking(backend, gradients.derivatives.words, rows)
    samples, sieves = Records(Derivatives, words), Records.empty(backend.xp, Sieve, n_outputs)
    return [
        *steps,
        backend.each_alone(_set_sieve, n_outputs, gradients, samples, share, seed, rounds, sieves),
        backend.each(_sift_row, shape, gradients.derivatives, shard.numbers, sieves),
    ]
