"""The state of a fit on its device, and the three steps of a round."""

import math
from typing import Any

import numpy as np

from gpugbm.backends.gradients import (
    OCTAVE_SAMPLE_ROWS,
    Examples,
    Gradients,
    Settings,
    choose_scales,
    count_octaves,
    write_entry,
)
from gpugbm.backends.history import History
from gpugbm.backends.leaf_values import leaf_value_steps
from gpugbm.backends.monotone import Span, make_monotone
from gpugbm.backends.protocol import Backend, Dataset, Growth, Step
from gpugbm.backends.trees import (
    Trees,
    add_leaf_value,
    add_tree,
    finish_node,
    node_capacity,
    plant_root,
)
from gpugbm.compiler.arguments import Array, Records
from gpugbm.forest import Forest
from gpugbm.maths.candidates import Candidates
from gpugbm.maths.fixed_point import OCTAVES, SMALL_DATA_ROWS, Derivatives, Scales, fine_bits
from gpugbm.maths.rules import NO_COLUMN, BoundRules, FreeRules, Rules
from gpugbm.maths.splits import Node
from gpugbm.objectives.objective import SURVEY_ROWS, Objective
from gpugbm.params import Parameters
from gpugbm.tables.bins import Features


def _empty_gradients(backend: Backend, n_outputs: int, n_rows: int) -> Gradients:
    xp = backend.xp
    return Gradients(
        derivatives=Records.empty(xp, Derivatives, n_outputs, n_rows),
        peaks=xp.zeros((n_outputs, 2), np.int64),
        scales=Records.empty(xp, Scales, n_outputs),
        entries=xp.empty((2, n_outputs, n_rows), np.int64),
        cursors=xp.empty((n_outputs, 2), np.int64),
    )


def _empty_trees(backend: Backend, gradients: Gradients, capacity: int) -> Trees:
    xp, (n_outputs, n_rows) = backend.xp, gradients.derivatives.shape
    # The entries are spent by the time that rows are assigned to leaves.
    spent = gradients.entries.reshape(-1).view(np.int32)
    return Trees(
        sizes=xp.empty(n_outputs, np.int64),
        nodes=Records.empty(xp, Node, n_outputs, capacity),
        amounts=xp.empty((n_outputs, capacity), np.float64),
        sums=xp.empty((n_outputs, 2 * capacity), np.int64),
        salts=xp.empty((n_outputs, capacity), np.int64),
        leaf_of_row=spent[: n_outputs * n_rows].reshape(n_outputs, n_rows),
    )


def _candidates(backend: Backend, features: Features, parameters: Parameters) -> Candidates:
    n_features = len(features.columns)
    for_tree = max(round(n_features * float(parameters.colsample_bytree)), 1)
    for_node = max(round(for_tree * float(parameters.colsample_bynode)), 1)
    return Candidates(
        backend.to_device(np.diff(features.starts)),
        backend.to_device(features.categorical.astype(np.uint8)),
        for_tree,
        for_node,
        int(parameters.thresholds == "random"),
    )


def _rules(
    backend: Backend, data: Dataset, objective: Objective, parameters: Parameters, trees: Trees
) -> Rules:
    (directions, memberships), columns = data.constraints, data.features.columns
    penalties = float(parameters.reg_alpha), float(parameters.gamma)
    if not (any(penalties) or parameters.max_delta_step) and directions is memberships is None:
        return FreeRules(0)
    n_outputs, capacity = trees.nodes.shape
    signs = np.zeros((data.n_members, n_outputs // data.n_members, len(columns)), np.int8)
    if directions is not None:
        signs[:, : objective.location_outputs] = directions[columns]
    words = np.empty((len(columns), 0), np.int64) if memberships is None else memberships[columns]
    # A refitted leaf is not in the gradients' units, so there the limit waits for the refit.
    longest = 0 if objective.leaf_quantiles else parameters.max_delta_step
    return BoundRules(
        *penalties,
        float(longest or math.inf),
        backend.to_device(signs.reshape(n_outputs, -1)),
        backend.to_device(np.ascontiguousarray(words)),
        backend.xp.empty((n_outputs, capacity, 2), np.float64),
        backend.xp.full((n_outputs, capacity, words.shape[1]), NO_COLUMN, np.int64),  # every bit
    )


def add_offsets(scores: Array, offsets: Array | None, objective: Objective) -> None:
    """`scores` is (..., outputs, rows)."""
    if offsets is not None:
        scores[..., : objective.location_outputs if len(offsets) == 1 else None, :] += offsets


def first_scores(
    backend: Backend, objective: Objective, base_scores: list[float], rows: Any, n_members: int = 1
) -> Array:
    scores = backend.xp.empty((n_members, len(base_scores), len(rows.targets)), np.float64)
    scores[...] = backend.to_device(np.array(base_scores))[:, None]
    add_offsets(scores, rows.offsets, objective)
    return scores.reshape(-1, len(rows.targets))


def _gradient_steps(
    backend: Backend, objective: Objective, examples: Examples, out: Gradients, settings: Settings
) -> list[Step]:
    n_outputs, n_rows = shape = examples.scores.shape
    octaves = backend.xp.zeros((n_outputs, 2, OCTAVES), np.int64)
    n_draws = OCTAVE_SAMPLE_ROWS if n_rows > SMALL_DATA_ROWS else 0
    surveyed = (examples.n_outputs, SURVEY_ROWS), *examples[:2], examples.constants
    return [
        *([backend.each(objective.survey, *surveyed)] if objective.survey else []),
        backend.differentiate(objective, examples, out),
        backend.each(count_octaves, (n_outputs, n_draws), out, octaves, settings.seed),
        backend.each(choose_scales, (1, n_outputs), out, octaves, examples.rounds, settings),
        backend.each(write_entry, shape, out, settings.drops_idle),
        *([backend.drop_idle(out)] if settings.drops_idle else []),
    ]


class Trainer:
    """Allocates and binds everything once, so that a round only replays its steps."""

    def __init__(
        self,
        backend: Backend,
        data: Dataset,
        objective: Objective,
        parameters: Parameters,
        base_scores: list[float],
    ) -> None:
        xp, each = backend.xp, backend.each
        self._base_scores, self._features = base_scores * data.n_members, data.features
        n_outputs, n_rows = shape = len(self._base_scores), len(data.targets)
        capacity = node_capacity(n_rows, int(parameters.max_depth))
        self.scores = first_scores(backend, objective, base_scores, data, data.n_members)
        self.watched_scores = [
            first_scores(backend, objective, base_scores, labels) for _, labels in data.watched
        ]
        examples = Examples(
            self.scores,
            data.targets,
            xp.empty(0, np.float64) if data.weights is None else data.weights,
            xp.empty(0, np.uint8) if data.folds is None else data.folds,
            backend.to_device(np.array(objective.constants(data.targets, data.weights), float)),
            len(base_scores),
            float(parameters.subsample),
            data.seed,
            rounds=xp.zeros(n_outputs, np.int64),
        )
        settings = Settings(
            float(parameters.reg_lambda),
            float(parameters.reg_alpha),
            float(parameters.max_delta_step or objective.longest_step),
            float(parameters.min_child_weight),
            float(parameters.learning_rate),
            data.seed,
            fine_bits(n_rows),
            objective.useful_shift,
            drops_idle=int(data.folds is not None or examples.subsample < 1),
        )
        gradients = _empty_gradients(backend, *shape)
        trees = _empty_trees(backend, gradients, capacity)
        candidates = _candidates(backend, data.features, parameters)
        rules = _rules(backend, data, objective, parameters, trees)
        growth = Growth(gradients, trees, candidates, rules, int(parameters.max_depth))
        valuing = leaf_value_steps(backend, objective, examples, gradients, trees, settings)
        if data.constraints.directions is not None and isinstance(rules, BoundRules):
            spans = Records.empty(xp, Span, n_outputs, capacity)
            arguments = trees, gradients.scales, rules.directions, spans
            valuing.append(backend.each_alone(make_monotone, n_outputs, *arguments))
        self._history = history = History(backend, n_outputs, capacity)

        self.compute_gradients = backend.chain(
            _gradient_steps(backend, objective, examples, gradients, settings)
        )
        self.grow_trees = backend.chain(
            [
                each(plant_root, (1, n_outputs), trees, gradients.scales),
                *backend.grow(data, growth),
                *valuing,
            ]
        )
        batch = examples.rounds, history.batch, history.batch_sizes
        self.add_shrunk_trees = backend.chain(
            [
                each(finish_node, (n_outputs, capacity), trees, gradients.scales, settings, *batch),
                each(add_leaf_value, shape, trees, self.scores),
                *(
                    each(add_tree, scores.shape, trees, bins, scores)
                    for (bins, _), scores in zip(data.watched, self.watched_scores, strict=True)
                ),
                history.end_round,
            ]
        )

    def forest(self) -> Forest:
        return self._history.forest(self._base_scores, self._features)
