"""What target statistics are taken of."""

import numpy as np

from gpugbm.backends.protocol import Backend, Labels
from gpugbm.backends.trainer import first_scores
from gpugbm.boosting import first_guess
from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.metrics.metric import central_predictions
from gpugbm.objectives import Objective
from gpugbm.tables.statistics import Supervision


def supervision(
    backend: Backend, objective: Objective, labels: Labels, folds: Array, n_classes: int
) -> Supervision:
    """With offsets, it is what they leave unexplained."""
    targets, folds = backend.to_host(labels.targets), backend.to_host(folds)
    weights = np.ones(len(folds)) if labels.weights is None else backend.to_host(labels.weights)
    if labels.offsets is None or n_classes > 2:
        return Supervision(targets, weights, folds, n_classes)
    scores = first_scores(backend, objective, first_guess(objective, labels), labels)
    expected = backend.to_host(central_predictions(backend, objective, scores))
    if objective.domain is None or objective.of_log_odds:
        return Supervision(targets - expected, weights, folds, 0)
    exposure = np.maximum(expected / (exact_sum(expected) / len(expected)), 1e-30)
    return Supervision(targets / exposure, weights * exposure, folds, 0)
