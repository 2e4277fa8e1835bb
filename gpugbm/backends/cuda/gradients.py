"""Derivatives on the GPU."""

from typing import Any

import numpy as np

from gpugbm.backends.cuda.warps import lane_index, warp_max
from gpugbm.backends.gradients import (
    Examples,
    Gradients,
    derivatives_at,
    magnitude,
    row_weight,
    sampling_salt,
    weighted,
)
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    atomic_max,
    barrier,
    block_index,
    shared_array,
    thread_index,
)
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import empty_summary

THREADS = 256
SHARED_PER_OUTPUT = 8


def _differentiate_row(
    functions: tuple[Any, Any],
    examples: Examples,
    member: int,
    row: int,
    out: Gradients,
    peaks: Array,
) -> None:
    """A thread past the last row stays, for the shuffles."""
    (summarise, derivatives), first = functions, member * examples.n_outputs
    inside, row = row < examples.scores.shape[1], min(row, examples.scores.shape[1] - 1)
    weight = row_weight(examples, member, sampling_salt(examples, member), row)
    summary = empty_summary()
    for output in range(first, first + examples.n_outputs):
        summary = summarise(summary, examples.scores[output, row])
    for output in range(first, first + examples.n_outputs):
        values = Derivatives(0.0, 0.0)
        if inside:
            score, given = examples.scores[output, row], out.derivatives[output, row]
            plain = derivatives_at(
                derivatives, examples, output - first, row, score, summary, given
            )
            values = weighted(plain, weight)
            out.derivatives[output, row] = values
        top_gradient = warp_max(magnitude(values.gradient) >> 32)
        top_hessian = warp_max(magnitude(values.hessian) >> 32)
        if lane_index() == 0:
            atomic_max(peaks, 2 * (output - first), top_gradient)
            atomic_max(peaks, 2 * (output - first) + 1, top_hessian)


def differentiate(
    functions: tuple[Any, Any], examples: Examples, out: Gradients, n_parts: int
) -> None:
    """`n_parts` blocks for each member.

    Only a peak's exponent matters, so a block tracks the high halves, in 32-bit atomics.
    """
    member, part = divmod(block_index(), n_parts)
    peaks = shared_array(np.int32, 2 * examples.n_outputs)
    for index in range(thread_index(), len(peaks), THREADS):
        peaks[index] = 0
    barrier()
    for first in range(part * THREADS, examples.scores.shape[1], n_parts * THREADS):
        _differentiate_row(functions, examples, member, first + thread_index(), out, peaks)
    barrier()
    for index in range(thread_index(), len(peaks), THREADS):
        output = member * examples.n_outputs + (index >> 1)
        atomic_max(out.peaks[output], index & 1, peaks[index] << 32)
