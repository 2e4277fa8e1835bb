"""Derivatives on the GPU."""

from typing import Any

import numpy as np

from gpugbm.backends.cuda.copies import copy_at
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
from gpugbm.compiler.ptx import needs_registers
from gpugbm.objectives.objective import empty_summary

THREADS = 256
SHARED_PER_OUTPUT = 8  # in each copy


def _differentiate_row(
    functions: tuple[Any, Any],
    examples: Examples,
    member: int,
    row: int,
    out: Gradients,
    peaks: Array,
    n_copies: int,
) -> None:
    (summarise, derivatives), first = functions, member * examples.n_outputs
    weight = row_weight(examples, member, sampling_salt(examples, member), row)
    summary = empty_summary()
    for output in range(first, first + examples.n_outputs):
        summary = summarise(summary, examples.scores[output, row])
    for own in range(examples.n_outputs):
        score, given = examples.scores[first + own, row], out.derivatives[first + own, row]
        plain = derivatives_at(derivatives, examples, own, row, score, summary, given)
        values = out.derivatives[first + own, row] = weighted(plain, weight)
        atomic_max(peaks, copy_at(2 * own, n_copies, 0), magnitude(values.gradient) >> 32)
        atomic_max(peaks, copy_at(2 * own + 1, n_copies, 0), magnitude(values.hessian) >> 32)


@needs_registers
def differentiate(
    functions: tuple[Any, Any], examples: Examples, out: Gradients, n_parts: int, n_copies: int
) -> None:
    """`n_parts` blocks for each member.

    Only a peak's exponent matters, so a block tracks the high halves, in 32-bit atomics.
    """
    member, part = divmod(block_index(), n_parts)
    peaks = shared_array(np.int32, 2 * examples.n_outputs * n_copies)
    for index in range(thread_index(), len(peaks), THREADS):
        peaks[index] = 0
    barrier()
    for row in range(part * THREADS + thread_index(), examples.scores.shape[1], n_parts * THREADS):
        _differentiate_row(functions, examples, member, row, out, peaks, n_copies)
    barrier()
    for index in range(thread_index(), 2 * examples.n_outputs, THREADS):
        peak = 0
        for turn in range(n_copies):
            peak = max(peak, peaks[copy_at(index, n_copies, turn)])
        atomic_max(out.peaks[member * examples.n_outputs + (index >> 1)], index & 1, peak << 32)
