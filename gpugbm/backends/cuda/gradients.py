"""Derivatives on the GPU."""

from typing import Any

import numpy as np

from gpugbm.backends.cuda.warps import lane_index, warp_max
from gpugbm.backends.gradients import Examples, Gradients, magnitude, weighted_derivatives
from gpugbm.compiler.primitives import (
    atomic_max,
    barrier,
    block_count,
    block_index,
    shared_array,
    thread_index,
)
from gpugbm.objectives.objective import empty_summary

THREADS = 256
SHARED_PER_OUTPUT = 8


def differentiate(summarise: Any, derivatives: Any, examples: Examples, out: Gradients) -> None:
    """Only a peak's exponent matters, so a block tracks the high halves, in 32-bit atomics."""
    n_outputs, n_rows = examples.scores.shape
    peaks = shared_array(np.int32, 2 * n_outputs)
    for index in range(thread_index(), len(peaks), THREADS):
        peaks[index] = 0
    barrier()
    for first in range(block_index() * THREADS, n_rows, block_count() * THREADS):
        row = min(first + thread_index(), n_rows - 1)  # spare threads stay for the shuffles
        summary = empty_summary()
        for output in range(n_outputs):
            summary = summarise(summary, examples.scores[output, row])
        for output in range(n_outputs):
            values = weighted_derivatives(derivatives, examples, output, row, summary)
            if first + thread_index() < n_rows:
                out.derivatives[output, row] = values
            for part in range(2):
                peak = warp_max(magnitude(values[part]) >> 32)
                if lane_index() == 0:
                    atomic_max(peaks, 2 * output + part, peak)
    barrier()
    for index in range(thread_index(), len(peaks), THREADS):
        atomic_max(out.peaks[index >> 1], index & 1, peaks[index] << 32)
