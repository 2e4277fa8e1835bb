"""Derivatives on the CPU, in loops over rows that vectorise."""

from typing import Any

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
from gpugbm.compiler.primitives import atomic_max
from gpugbm.objectives.objective import empty_summary

BLOCK_ROWS = 2048


def _summarise_rows(summarise: Any, scores: Array, start: int, summaries: Array) -> None:
    for index in range(len(summaries)):
        summaries[index] = empty_summary()
    for output in range(len(scores)):
        for index in range(len(summaries)):
            summaries[index] = summarise(summaries[index], scores[output, start + index])


def differentiate_block(
    task: int,
    worker: int,
    functions: tuple[Any, Any],
    examples: Examples,
    out: Gradients,
    scratch: tuple[Array, Array],
) -> None:
    (summarise, derivatives), n_outputs = functions, examples.n_outputs
    block, member = divmod(task, len(examples.scores) // n_outputs)
    start, stop = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, examples.scores.shape[1])
    summaries, weights = scratch[0][worker][0 : stop - start], scratch[1][worker]
    first, salt = member * n_outputs, sampling_salt(examples, member)
    for row in range(start, stop):
        weights[row - start] = row_weight(examples, member, salt, row)
    if n_outputs > 1:
        _summarise_rows(summarise, examples.scores[first : first + n_outputs], start, summaries)
    for output in range(first, first + n_outputs):
        top_gradient = top_hessian = 0
        for row in range(start, stop):
            score, given = examples.scores[output, row], out.derivatives[output, row]
            summary = summaries[row - start]
            plain = derivatives_at(
                derivatives, examples, output - first, row, score, summary, given
            )
            values = out.derivatives[output, row] = weighted(plain, weights[row - start])
            top_gradient = max(top_gradient, magnitude(values.gradient))
            top_hessian = max(top_hessian, magnitude(values.hessian))
        atomic_max(out.peaks[output], 0, top_gradient)
        atomic_max(out.peaks[output], 1, top_hessian)
