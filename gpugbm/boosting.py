"""Gradient boosting, as in the textbook. It knows no device."""

import math
from collections.abc import Callable, Iterator
from itertools import chain

from gpugbm.backends.balance import balanced_start
from gpugbm.backends.protocol import Backend, Binned, Labels
from gpugbm.backends.trainer import Trainer
from gpugbm.forest import Forest
from gpugbm.objectives import Objective
from gpugbm.objectives.objective import weighted_mean
from gpugbm.params import SCALAR_LEAVES, Parameters, resolved

OFFSET_ROUNDS = 10


def rounds(trainer: Trainer, n_rounds: int) -> Iterator[Trainer]:
    for _ in range(n_rounds):
        for _ in trainer.turns():
            trainer.compute_gradients()
            trainer.grow_trees()
            trainer.add_shrunk_trees()
        yield trainer


def boost(
    backend: Backend,
    data: Binned,
    objective: Objective,
    parameters: Parameters,
    after_round: Callable[[Trainer], bool] = lambda trainer: False,
    start: list[float] | None = None,
    done: Forest | None = None,
) -> Forest:
    """`after_round` returns True to stop. `done` has the first rounds, from a checkpoint."""
    if start is None:
        start = best_constant(backend, data, objective)
    trainer = Trainer(backend, data, objective, parameters, start, done)
    for _ in chain(trainer.replay(), rounds(trainer, parameters.n_estimators - trainer.n_replayed)):
        if after_round(trainer):
            break
    return trainer.forest()


def first_guess(objective: Objective, rows: Binned | Labels) -> list[float]:
    """The best constant with no offsets, less their mean."""
    columns = objective.separate_targets(rows.targets)
    start = [score for column in columns for score in objective.start(column, rows.weights)]
    if rows.offsets is not None:
        n_moved = objective.location_outputs if len(rows.offsets) == 1 else None
        for output in range(len(start))[:n_moved]:
            start[output] -= weighted_mean(rows.offsets[output % len(rows.offsets)], rows.weights)
    return start


def best_constant(backend: Backend, data: Binned, objective: Objective) -> list[float]:
    """With offsets there is no formula, so trees of one leaf correct a first guess."""
    start = first_guess(objective, data)
    if objective.seeks_start or (
        data.offsets is not None and objective.domain and not objective.only_orders
    ):
        return balanced_start(backend, data, objective, start)
    if data.offsets is None or objective.only_orders:
        return start
    bare = Parameters(n_estimators=OFFSET_ROUNDS, learning_rate=1.0, max_depth=1, reg_lambda=0.0)
    bare.multi_strategy = SCALAR_LEAVES
    if objective.classifies:  # the score is a logarithm, and may overshoot
        objective = objective._replace(longest_step=2.0)
    rows = Binned(*data[:6], offsets=data.offsets)
    leaves = boost(backend, rows, objective, resolved(bare, min_child_weight=math.inf), start=start)
    return [math.fsum([first, *leaves.value[k :: len(start)]]) for k, first in enumerate(start)]
