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
from gpugbm.backends.protocol import Backend, Dataset
from gpugbm.backends.trees import Trees, add_leaf_value, finish_node, node_capacity, plant_root
from gpugbm.compiler.arguments import Records
from gpugbm.forest import Forest
from gpugbm.maths.fixed_point import OCTAVES, SMALL_DATA_ROWS, Derivatives, Scales, fine_bits
from gpugbm.maths.splits import Node
from gpugbm.objectives import Objective
from gpugbm.params import Parameters


def _empty_gradients(backend: Backend, n_outputs: int, n_rows: int) -> Gradients:
    xp = backend.xp
    return Gradients(
        derivatives=Records.empty(xp, Derivatives, n_outputs, n_rows),
        peaks=xp.zeros((n_outputs, 2), np.int64),
        scales=Records.empty(xp, Scales, n_outputs),
        entries=xp.empty((2, n_outputs, n_rows), np.int64),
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
        leaf_of_row=spent[: n_outputs * n_rows].reshape(n_outputs, n_rows),
    )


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
        n_outputs, n_rows = shape = len(base_scores), len(data.targets)
        max_depth = int(parameters.max_depth)
        capacity = node_capacity(n_rows, max_depth)
        settings = Settings(
            float(parameters.reg_lambda),
            float(parameters.min_child_weight),
            float(parameters.learning_rate),
            data.seed,
            fine_bits(n_rows),
            objective.useful_shift,
        )
        scores = xp.empty(shape, np.float64)
        scores[...] = backend.to_device(np.array(base_scores))[:, None]
        weights = xp.empty(0, np.float64) if data.weights is None else data.weights
        gradients = _empty_gradients(backend, *shape)
        octaves = xp.zeros((n_outputs, 2, OCTAVES), np.int64)
        rounds = xp.zeros(n_outputs, np.int64)  # begun so far; on the device, for replays to see
        trees = _empty_trees(backend, gradients, capacity)
        history = History(backend, n_outputs, capacity)
        n_draws = OCTAVE_SAMPLE_ROWS if n_rows > SMALL_DATA_ROWS else 0

        self.compute_gradients = backend.chain(
            [
                backend.differentiate(
                    objective, Examples(scores, data.targets, weights), gradients
                ),
                each(count_octaves, (n_outputs, n_draws), gradients, octaves, data.seed),
                each(choose_scales, (1, n_outputs), gradients, octaves, rounds, settings),
                each(write_entry, shape, gradients),
            ]
        )
        self.grow_trees = backend.chain(
            [
                each(plant_root, (1, n_outputs), trees),
                *backend.grow(data, gradients, trees, max_depth),
                backend.sum_leaves(data.bins, gradients, trees),
            ]
        )
        finishing = (trees, gradients.scales, settings, rounds, history.batch, history.batch_sizes)
        self.add_shrunk_trees = backend.chain(
            [
                each(finish_node, (n_outputs, capacity), *finishing),
                each(add_leaf_value, shape, trees, scores),
                history.end_round,
            ]
        )
        self._history = history
        self._base_scores = base_scores
        self._bounds = backend.to_host(data.edges.bounds)

    def forest(self) -> Forest:
        return self._history.forest(self._base_scores, self._bounds)
