"""Target statistics, for columns with too many categories to split into sets.

A training row's statistic comes from the rows of the other folds, never from its own target.
"""

import math
from typing import NamedTuple

import numpy as np

# The commonest classes get a statistic each. The rest are numbered, and each bit gets one.
MOST_CLASSES = 8
LEAST_EVIDENCE = 2.0  # standard errors; with less, the levels are taken to be alike


class Supervision(NamedTuple):
    """The training rows, on the host."""

    targets: np.ndarray  # quantities may be (rows, statistics)
    weights: np.ndarray
    folds: np.ndarray
    n_classes: int  # 0 for a quantity


def _responses(rows: Supervision) -> list[np.ndarray]:
    if rows.n_classes == 0:
        return list(rows.targets.reshape(len(rows.targets), -1).T)
    sizes = np.bincount(rows.targets.astype(np.int64), minlength=rows.n_classes)
    if rows.n_classes == 2:
        return [rows.targets]
    ranks = np.argsort(-sizes, kind="stable").argsort()[rows.targets.astype(np.int64)]
    members = [ranks == rank for rank in range(min(rows.n_classes, MOST_CLASSES))]
    n_rare = max(rows.n_classes - MOST_CLASSES, 0)
    rare_numbers = np.maximum(ranks - MOST_CLASSES + 1, 0)
    members += [rare_numbers >> bit & 1 for bit in range(n_rare.bit_length())]
    return [member.astype(np.float64) for member in members]


def _total(values: np.ndarray) -> float:
    """In one fixed order, unlike a vectorised sum."""
    return float(np.cumsum(values)[-1])


def _shrinkage(codes: np.ndarray, excess: np.ndarray, weights: np.ndarray) -> float:
    """Variance within levels over variance between them: the weight that the mean deserves."""
    mass, sums = np.bincount(codes, weights), np.bincount(codes, weights * excess)
    present = mass > 0
    n_levels, between = int(present.sum()), _total(sums[present] ** 2 / mass[present])
    within = max(_total(weights * excess * excess) - between, 0.0) / max(len(codes) - n_levels, 1)
    signal = between - (n_levels - 1) * within
    if signal <= LEAST_EVIDENCE * math.sqrt(2 * n_levels) * within:
        return math.inf
    return max(within * _total(mass) / signal, 0.01)


def target_statistics(
    codes: np.ndarray, n_codes: int, rows: Supervision
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The table (statistics, codes) for prediction, and each statistic of the training rows."""
    n_folds = int(rows.folds.max()) + 1
    cells = codes.astype(np.int64) * n_folds + rows.folds

    def by_fold(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each code's total, and for each fold the total of the other folds."""
        sums = np.bincount(cells, values, n_codes * n_folds).reshape(n_codes, n_folds)
        padded = np.pad(sums, ((0, 0), (1, 1)))
        before, after = np.cumsum(padded, axis=1), np.cumsum(padded[:, ::-1], axis=1)[:, ::-1]
        return before[:, -1], before[:, :-2] + after[:, 2:]

    mass, other_mass = by_fold(rows.weights)
    table, training = [], []
    for response in _responses(rows):
        excess = response - _total(rows.weights * response) / _total(rows.weights)
        shrinkage = _shrinkage(codes, excess, rows.weights)
        sums, other_sums = by_fold(rows.weights * excess)
        table.append(sums / (mass + shrinkage) + 0.0)
        training.append((other_sums / (other_mass + shrinkage)).ravel()[cells])
    return np.array(table), training
