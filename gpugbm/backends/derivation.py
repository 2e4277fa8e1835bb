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
)
from gpugbm.backends.protocol import Backend, Binned, Step
from gpugbm.compiler.arguments import Array, Records
from gpugbm.maths.fixed_point import OCTAVES, SMALL_DATA_ROWS, Derivatives, Scales
from gpugbm.objectives.objective import BOUNDS, SURVEY_ROWS, Objective, Together, by_columns


def constants_of(backend: Backend, objective: Objective, rows: Any) -> Array:
    """(targets, constants), on the device."""
    columns = objective.separate_targets(rows.targets)
    each = [objective.constants(column, rows.weights) for column in columns]
    constants = backend.to_device(np.array(each, float))
    if objective.labels == BOUNDS:
        return backend.xp.concatenate([constants, rows.targets.T[1:]], axis=1)
    return constants


def make_examples(
    backend: Backend, data: Binned, objective: Objective, scores: Array, subsample: float
) -> Examples:
    xp = backend.xp
    return Examples(
        scores,
        by_columns(backend, data.targets),
        xp.empty(0, np.float64) if data.weights is None else data.weights,
        xp.empty(0, np.uint8) if data.folds is None else data.folds,
        constants_of(backend, objective, data),
        len(scores) // data.n_members,
        subsample,
        data.seed,
        rounds=xp.zeros(len(scores), np.int64),
    )


def empty_gradients(backend: Backend, n_outputs: int, n_rows: int, grown_on: bool) -> Gradients:
    xp = backend.xp
    return Gradients(
        derivatives=Records.empty(xp, Derivatives, n_outputs, n_rows),
        peaks=xp.zeros((n_outputs, 2), np.int64),
        scales=Records.empty(xp, Scales, n_outputs),
        entries=xp.empty((2, n_outputs, n_rows * grown_on), np.int64),
        cursors=xp.empty((n_outputs, 2), np.int64),
    )


def derivative_steps(
    backend: Backend, data: Binned, objective: Objective, examples: Examples, out: Gradients
) -> list[Step]:
    steps: list[Step] = []
    if objective.survey:
        shape = examples.n_outputs, SURVEY_ROWS
        steps.append(backend.each(survey_output, shape, objective.survey, examples))
    if objective.together:
        rows = data.targets, data.weights, data.folds, data.n_members, examples.rounds
        steps += objective.together(backend, Together(examples.scores, *rows, out.derivatives))
    return [*steps, backend.differentiate(objective, examples, out)]


def fixed_point_steps(
    backend: Backend, gradients: Gradients, rounds: Array, settings: Settings
) -> list[Step]:
    """These count a round as done. Gradients that no tree is grown on get only their scales."""
    n_outputs, n_rows = shape = gradients.derivatives.shape
    octaves = backend.xp.zeros((n_outputs, 2, OCTAVES), np.int64)
    scaling = backend.each(choose_scales, (1, n_outputs), gradients, octaves, rounds, settings)
    if not gradients.entries.size:
        return [scaling]
    n_draws = OCTAVE_SAMPLE_ROWS if n_rows > SMALL_DATA_ROWS else 0
    return [
        backend.each(count_octaves, (n_outputs, n_draws), gradients, octaves, settings.seed),
        scaling,
        backend.each(write_entry, shape, gradients, settings.drops_idle),
        *([backend.drop_idle(gradients)] if settings.drops_idle else []),
    ]
