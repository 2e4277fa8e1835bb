"""Derivatives on the CPU, in loops over rows that vectorise."""

from typing import Any

from gpugbm.backends.gradients import Examples, Gradients, magnitude, weighted_derivatives
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import atomic_max
from gpugbm.objectives.objective import empty_summary

BLOCK_ROWS = 2048


def differentiate_block(
    task: int,
    worker: int,
    summarise: Any,
    derivatives: Any,
    examples: Examples,
    out: Gradients,
    scratch: Array,
) -> None:
    n_outputs, n_rows = examples.scores.shape
    start, stop = task * BLOCK_ROWS, min((task + 1) * BLOCK_ROWS, n_rows)
    summaries = scratch[worker]
    if n_outputs > 1:
        for row in range(start, stop):
            summaries[row - start] = empty_summary()
        for output in range(n_outputs):
            scores = examples.scores[output]
            for row in range(start, stop):
                summaries[row - start] = summarise(summaries[row - start], scores[row])
    for output in range(n_outputs):
        top_gradient = top_hessian = 0
        for row in range(start, stop):
            values = weighted_derivatives(
                derivatives, examples, output, row, summaries[row - start]
            )
            out.derivatives[output, row] = values
            top_gradient = max(top_gradient, magnitude(values.gradient))
            top_hessian = max(top_hessian, magnitude(values.hessian))
        atomic_max(out.peaks[output], 0, top_gradient)
        atomic_max(out.peaks[output], 1, top_hessian)
