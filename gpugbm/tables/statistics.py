"""Target statistics, for columns with too many categories to split into sets.

A training row's statistic comes from the rows of the other folds, never from its own target.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpugbm.maths.elementary import power_of_two
from gpugbm.maths.fixed_point import exact_sum

# The commonest classes get a statistic each. The rest are numbered, and each bit gets one.
MOST_CLASSES = 8
LEAST_EVIDENCE = 2.0  # standard errors; with less, the levels are taken to be alike
EVERY_ROW = slice(None)


class Supervision(NamedTuple):
    """The training rows, on the host."""

    targets: np.ndarray  # quantities may be (rows, statistics)
    weights: np.ndarray
    folds: np.ndarray
    n_classes: int  # 0 for a quantity


def _responses(rows: Supervision) -> list[Callable[[slice], np.ndarray]]:
    """Each gives a quantity to take statistics of, for some rows."""
    if rows.n_classes <= 2:
        return [one.__getitem__ for one in rows.targets.reshape(len(rows.targets), -1).T]
    sizes = np.bincount(rows.targets.astype(np.int64), minlength=rows.n_classes)
    ranks = np.argsort(-sizes, kind="stable").argsort()
    by_class = [ranks == rank for rank in range(min(rows.n_classes, MOST_CLASSES))]
    n_rare = max(rows.n_classes - MOST_CLASSES, 0)
    rare_numbers = np.maximum(ranks - MOST_CLASSES + 1, 0)
    by_class += [rare_numbers >> bit & 1 for bit in range(n_rare.bit_length())]

    def look_up(values: np.ndarray, some: slice) -> np.ndarray:
        return values[rows.targets[some].astype(np.int64)]

    return [partial(look_up, values.astype(np.float64)) for values in by_class]


def _total(values: np.ndarray) -> float:
    """In one fixed order, unlike a vectorised sum."""
    return float(np.cumsum(values)[-1])


def _by_fold(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (codes, folds): each code's total, and for each fold the total of the other folds."""
    padded = np.pad(sums, ((0, 0), (1, 1)))
    before, after = np.cumsum(padded, axis=1), np.cumsum(padded[:, ::-1], axis=1)[:, ::-1]
    return before[:, -1], before[:, :-2] + after[:, 2:]


class Evidence:
    """Sums by code and fold, of the weights and of each response's weighted excess over its mean.

    They are kept in two *limbs* of whole numbers, so the pieces of a table add up exactly.
    """

    def __init__(self, rows: Supervision) -> None:
        self.folds, self._weights, self._responses = rows.folds, rows.weights, _responses(rows)
        self._n_folds, self._bits = int(rows.folds.max()) + 1, 52 - len(rows.folds).bit_length()
        self._means, self._squares, peaks = [], [], [rows.weights.max()]
        for response in self._responses:
            values = response(EVERY_ROW)
            self._means.append(exact_sum(rows.weights * values) / exact_sum(rows.weights))
            excess = values - self._means[-1]
            self._squares.append(exact_sum(rows.weights * excess * excess))
            peaks.append(abs(rows.weights * excess).max())
        self._scales = [power_of_two(min(self._bits - math.frexp(one)[1], 900)) for one in peaks]

    def empty_sums(self, n_codes: int) -> np.ndarray:
        return np.zeros((len(self._scales), 2, n_codes, self._n_folds), np.int64)

    def add(self, columns: Iterable[tuple[np.ndarray, np.ndarray]], some: slice) -> None:
        """Each column is its sums, and the codes of `some` training rows."""
        placed = [
            (sums, codes.astype(np.int64) * self._n_folds + self.folds[some])
            for sums, codes in columns
        ]
        for index, scale in enumerate(self._scales):
            rest = self._weights[some] * scale
            if index:
                rest *= self._responses[index - 1](some) - self._means[index - 1]
            for limb in range(2):
                if rest.any():
                    whole = np.rint(rest)
                    amounts = whole.astype(np.int64)
                    for sums, cells in placed:
                        np.add.at(sums[index, limb].reshape(-1), cells, amounts)
                    rest -= whole
                    rest *= 2.0**self._bits

    def _shrinkage(self, mass: np.ndarray, sums: np.ndarray, squares: float) -> float:
        """Variance within levels over variance between them: the weight that the mean deserves."""
        present = mass > 0
        n_levels, between = int(present.sum()), _total(sums[present] ** 2 / mass[present])
        within = max(squares - between, 0.0) / max(len(self.folds) - n_levels, 1)
        signal = between - (n_levels - 1) * within
        if signal <= LEAST_EVIDENCE * math.sqrt(2 * n_levels) * within:
            return math.inf
        return max(within * _total(mass) / signal, 0.01)

    def statistics(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(statistics, codes) for prediction, and (statistics, codes, folds) for training."""
        (mass, other_mass), *totals = (
            _by_fold((high + low * 2.0**-self._bits) / scale)
            for (high, low), scale in zip(sums, self._scales, strict=True)
        )
        table, training = [], []
        for (own, others), squares in zip(totals, self._squares, strict=True):
            shrinkage = self._shrinkage(mass, own, squares)
            table.append(own / (mass + shrinkage) + 0.0)
            training.append(others / (other_mass + shrinkage))
        return np.array(table), np.array(training)
