"""What target statistics are taken of."""

import math

import numpy as np

from gpugbm.backends.protocol import Backend, Labels
from gpugbm.backends.scores import first_scores
from gpugbm.boosting import first_guess
from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.metrics.metric import central_predictions
from gpugbm.objectives.objective import BOUNDS, QUERIES, Objective, weighted_mean
from gpugbm.tables.statistics import MOST_CLASSES, Supervision


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - weighted_mean(values, None)
    return centred / (math.sqrt(exact_sum(centred * centred)) or 1.0)


def _responses(objective: Objective, targets: np.ndarray) -> np.ndarray:
    """A few quantities that stand for 2-D targets."""
    if objective.labels == QUERIES:
        relevance, query = targets[:, 0], targets[:, 1].astype(np.int64)
        return relevance - np.bincount(query, relevance)[query] / np.bincount(query)[query]
    if objective.labels == BOUNDS:
        ranks = np.searchsorted(np.sort(targets[:, 0]), targets[:, 0])
        return np.column_stack([ranks, targets[:, 1] < math.inf]).astype(np.float64)
    groups = np.array_split(targets.T, min(objective.n_targets, MOST_CLASSES))
    return np.column_stack([sum(map(_standardised, group)) for group in groups])


def supervision(
    backend: Backend, objective: Objective, labels: Labels, folds: Array, n_classes: int
) -> Supervision:
    """With offsets, it is what they leave unexplained."""
    targets, folds = backend.to_host(labels.targets), backend.to_host(folds)
    weights = np.ones(len(folds)) if labels.weights is None else backend.to_host(labels.weights)
    if labels.offsets is not None and n_classes <= 2 and not objective.labels:
        scores = first_scores(backend, objective, first_guess(objective, labels), labels)
        expected, n_classes = backend.to_host(central_predictions(backend, objective, scores)), 0
        if objective.domain is None or objective.of_log_odds or targets.ndim > 1:
            targets = targets - expected
        else:
            exposure = np.maximum(expected / (exact_sum(expected) / len(expected)), 1e-30)
            targets, weights = targets / exposure, weights * exposure
    responses = targets if targets.ndim == 1 else _responses(objective, targets)
    return Supervision(responses, weights, folds, n_classes)
