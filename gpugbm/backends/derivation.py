"""From an objective to the steps that give a round's gradients, in floats and in fixed point."""

from typing import Any

import numpy as np

from gpugbm.backends.gradients import (
    OCTAVE_SAMPLE_ROWS,
    Examples,
    Gradients,
    Settings,
    choose_scales,
    count_octaves,
    survey_output,
    write_entry,
    write_fine_entry,
)
from gpugbm.backends.protocol import Backend, Binned, Step
from gpugbm.backends.rows import drawn_rows
from gpugbm.backends.shards import Shard
from gpugbm.backends.together import together_steps
from gpugbm.compiler.arguments import Array, Records
from gpugbm.maths.fixed_point import OCTAVES, Derivatives, Scales
from gpugbm.objectives.objective import BOUNDS, SURVEY_ROWS, Objective, by_columns


def constants_of(backend: Backend, objective: Objective, rows: Any, own_targets: Array) -> Array:
    """(targets, constants), on the device."""
    columns = objective.separate_targets(rows.targets)
    each = [objective.constants(column, rows.weights) for column in columns]
    constants = backend.to_device(np.array(each, float))
    if objective.labels == BOUNDS:
        return backend.xp.concatenate([constants, own_targets.T[1:]], axis=1)
    return constants


def make_examples(
    backend: Backend, data: Binned, objective: Objective, scores: Array, subsample: float
) -> Examples:
    xp, own = backend.xp, data.shard.own
    targets = own(data.targets)
    return Examples(
        scores,
        by_columns(backend, targets),
        xp.empty(0, np.float64) if data.weights is None else own(data.weights),
        xp.empty(0, np.uint8) if data.folds is None else own(data.folds),
        constants_of(backend, objective, data, targets),
        len(scores) // data.n_members,
        subsample,
        data.seed,
        xp.zeros(len(scores), np.int64),
        data.shard.numbers,
    )


def empty_gradients(backend: Backend, n_outputs: int, shard: Shard, grown_on: bool) -> Gradients:
    xp = backend.xp
    return Gradients(
        derivatives=Records.empty(xp, Derivatives, n_outputs, shard.n_own),
        peaks=xp.zeros((n_outputs, 2), np.int64),
        scales=Records.empty(xp, Scales, n_outputs),
        entries=xp.empty((2, n_outputs, shard.n_own * grown_on), np.int64),
        cursors=xp.empty((n_outputs, 2), np.int64),
        numbers=shard.numbers,
        first_output=xp.zeros(1, np.int64),
    )


def _survey_steps(backend: Backend, data: Binned, survey: Any, examples: Examples) -> list[Step]:
    rows = (2 * backend.xp.arange(SURVEY_ROWS) + 1) * data.shard.n_rows // (2 * SURVEY_ROWS)
    scores, steps = data.shard.picking(backend, examples.scores, rows)
    sample = examples._replace(scores=scores, targets=by_columns(backend, data.targets[rows]))
    return [*steps, backend.each(survey_output, (examples.n_outputs, SURVEY_ROWS), survey, sample)]


def derivative_steps(
    backend: Backend, data: Binned, objective: Objective, examples: Examples, out: Gradients
) -> list[Step]:
    steps: list[Step] = []
    if objective.survey:
        steps += _survey_steps(backend, data, objective.survey, examples)
    if objective.together:
        steps += together_steps(backend, data, objective, examples, out.derivatives)
    steps.append(backend.differentiate(objective, examples, out))
    return steps + data.shard.combining(out.peaks, "max")


def fixed_point_steps(
    backend: Backend,
    shard: Shard,
    gradients: Gradients,
    rounds: Array,
    settings: Settings,
    grown_on: bool,
) -> list[Step]:
    """These count a round as done. Gradients that no tree is grown on get only their scales."""
    n_outputs, _ = shape = gradients.derivatives.shape
    octaves = backend.xp.zeros((n_outputs, 2, OCTAVES), np.int64)
    steps = [backend.each(choose_scales, (1, n_outputs), gradients, octaves, rounds, settings)]
    if not grown_on:
        return steps
    writing = shape, gradients, settings.drops_idle
    if settings.is_coarse:
        rows = drawn_rows(backend, OCTAVE_SAMPLE_ROWS, shard.n_rows, settings.seed)
        sample = gradients, shard.places(backend.xp, rows), octaves
        count = backend.each(count_octaves, (n_outputs, len(rows)), *sample)
        steps = [count, *shard.combining(octaves), *steps, backend.each(write_entry, *writing)]
    else:
        steps.append(backend.each(write_fine_entry, *writing))
    return steps + ([backend.drop_idle(gradients)] if settings.drops_idle else [])
