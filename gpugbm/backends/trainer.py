"""The state of a fit on its device, and the three steps of a round."""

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
from gpugbm.maths.splits import Node
from gpugbm.objectives import Objective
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


def _constant_scores(backend: Backend, base_scores: list[float], n_rows: int) -> Array:
    scores = backend.xp.empty((len(base_scores), n_rows), np.float64)
    scores[...] = backend.to_device(np.array(base_scores))[:, None]
    return scores


def _gradient_steps(
    backend: Backend, objective: Objective, examples: Examples, out: Gradients, settings: Settings
) -> list[Step]:
    n_outputs, n_rows = shape = examples.scores.shape
    octaves = backend.xp.zeros((n_outputs, 2, OCTAVES), np.int64)
    n_draws = OCTAVE_SAMPLE_ROWS if n_rows > SMALL_DATA_ROWS else 0
    return [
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
        self.scores = _constant_scores(backend, self._base_scores, n_rows)
        self.watched_scores = [_constant_scores(backend, base_scores, n) for _, n in data.watched]
        examples = Examples(
            self.scores,
            data.targets,
            xp.empty(0, np.float64) if data.weights is None else data.weights,
            xp.empty(0, np.uint8) if data.folds is None else data.folds,
            len(base_scores),
            float(parameters.subsample),
            data.seed,
            rounds=xp.zeros(n_outputs, np.int64),
        )
        settings = Settings(
            float(parameters.reg_lambda),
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
        growth = Growth(gradients, trees, candidates, int(parameters.max_depth))
        self._history = history = History(backend, n_outputs, capacity)

        self.compute_gradients = backend.chain(
            _gradient_steps(backend, objective, examples, gradients, settings)
        )
        self.grow_trees = backend.chain(
            [each(plant_root, (1, n_outputs), trees, gradients.scales), *backend.grow(data, growth)]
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
