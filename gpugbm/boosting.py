"""Gradient boosting, as in the textbook. It knows no device."""

from collections.abc import Callable

from gpugbm.backends.protocol import Backend, Dataset
from gpugbm.backends.trainer import Trainer
from gpugbm.forest import Forest
from gpugbm.objectives import Objective
from gpugbm.params import Parameters


def boost(
    backend: Backend,
    data: Dataset,
    objective: Objective,
    parameters: Parameters,
    after_round: Callable[[Trainer], bool] = lambda trainer: False,
) -> Forest:
    """`after_round` returns True to stop."""
    best_constant = objective.start(data.targets, data.weights)
    trainer = Trainer(backend, data, objective, parameters, best_constant)
    for _ in range(parameters.n_estimators):
        trainer.compute_gradients()
        trainer.grow_trees()
        trainer.add_shrunk_trees()
        if after_round(trainer):
            break
    return trainer.forest()
