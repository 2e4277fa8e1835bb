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
from gpugbm.compiler.host import interleaved
from gpugbm.compiler.primitives import atomic_max
from gpugbm.objectives.objective import empty_summary

BLOCK_ROWS = 2048


def _summarise_rows(summarise: Any, scores: Array, start: int, summaries: Array) -> None:
    for index in range(len(summaries)):
        summaries[index] = empty_summary()
    for output in range(len(scores)):
        for index in range(len(summaries)):
            summaries[index] = summarise(summaries[index], scores[output, start + index])


@interleaved
def differentiate_block(
    task: int,
    worker: int,
    functions: tuple[Any, Any],
    examples: Examples,
    out: Gradients,
    scratch: tuple[Array, Array],
) -> None:
    """A member that takes several turns keeps every block's summaries from its first."""
    (summarise, derivatives), n_outputs = functions, examples.n_outputs
    size = min(len(out.peaks), n_outputs)
    block, place = divmod(task, len(out.peaks) // size)
    member, first = divmod(out.first_output[0] + place * size, n_outputs)
    start, stop = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, examples.scores.shape[1])
    summaries = scratch[0][block if size < n_outputs else worker][0 : stop - start]
    weights, salt = scratch[1][worker], sampling_salt(examples, member)
    scores = examples.scores[member * n_outputs : (member + 1) * n_outputs]
    for row in range(start, stop):
        weights[row - start] = row_weight(examples, member, salt, row)
    if n_outputs > 1 and first == 0:
        _summarise_rows(summarise, scores, start, summaries)
    for output in range(first, first + size):
        own, top_gradient, top_hessian = place * size + output - first, 0, 0
        for row in range(start, stop):
            score, given = scores[output, row], out.derivatives[own, row]
            summary = summaries[row - start]
            plain = derivatives_at(derivatives, examples, output, row, score, summary, given)
            values = out.derivatives[own, row] = weighted(plain, weights[row - start])
            top_gradient = max(top_gradient, magnitude(values.gradient))
            top_hessian = max(top_hessian, magnitude(values.hessian))
        atomic_max(out.peaks[own], 0, top_gradient)
        atomic_max(out.peaks[own], 1, top_hessian)
