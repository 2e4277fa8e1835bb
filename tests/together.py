"""Runs objectives and metrics that take all the rows at once, on scores that a test chooses."""

import numpy as np

from gpugbm.backends.protocol import in_order
from gpugbm.compiler.arguments import Records
from gpugbm.devices import on_host
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.metrics import Scored, metrics_named
from gpugbm.objectives.objective import Together


def _on(device, *arrays):
    return [None if array is None else device.array(array) for array in arrays]


def derivatives_of(device, objective, scores, targets, weights=None, folds=None):
    """Gradients and hessians, shaped like `scores`: (rows,) or (members, rows)."""
    table = np.atleast_2d(scores)
    with device.backend() as backend:
        out, rounds = Records.empty(device.xp, Derivatives, *table.shape), device.array([0])
        rows = Together(*_on(device, table, targets, weights, folds), len(table), rounds, out)
        in_order(objective.together(backend, rows))()
        values = on_host(out.words).view(np.float64)
    return [values[..., part].reshape(scores.shape) for part in range(2)]


def measured(device, name, objective, scores, targets, weights=None):
    with device.backend() as backend:
        rows = Scored(*_on(device, scores[None], targets, weights))
        return metrics_named(name, objective)[0].bind(backend, objective, rows)()


def slopes(function, scores, step=1e-5):
    """The partial derivatives of `function`, by central differences."""
    moves = step * np.eye(len(scores))
    return (
        np.array([function(scores + move) - function(scores - move) for move in moves]) / step / 2
    )
