"""Synthetic data to time, with the size of the model to fit to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpugbm.estimators.faces import GBMClassifier, GBMRegressor

COLUMN_KINDS = ("normal", "skewed", "low-cardinality", "missing")
INFORMATIVE_COLUMNS = 20
BLOCK_CELLS = 2**20  # keeps the temporaries small beside the table
NOISE = 0.5


def _disguise(values: np.ndarray, kind: str, random: np.random.Generator) -> np.ndarray:
    """Normal values as columns of another kind, which still carry the signal."""
    match kind:
        case "skewed":
            return np.exp(3 * values)
        case "low-cardinality":
            return np.floor(2 * values).clip(-4, 3)
        case "missing":
            return np.where(random.random(values.shape, np.float32) < 0.2, np.nan, values)
    raise ValueError(f"a column's kind must be one of {COLUMN_KINDS}, not {kind!r}")


@dataclass(frozen=True)
class Workload:
    rows: int
    features: int
    rounds: int
    depth: int
    classes: int | None = 2  # None for regression
    column_kinds: tuple[str, ...] = ("normal",)  # the columns take these in turn
    float64: bool = False
    column_major: bool = False
    seed: int = 0

    def __str__(self) -> str:
        task = {None: "regression", 2: "binary"}.get(self.classes, f"{self.classes} classes")
        traits = [f"{self.rows:,} x {self.features:,}", task]
        traits += [f"{self.rounds:,} rounds", f"depth {self.depth}"]
        traits += ["/".join(self.column_kinds)] * (self.column_kinds != ("normal",))
        traits += ["float64"] * self.float64 + ["column-major"] * self.column_major
        return ", ".join(traits + [f"seed {self.seed}"] * (self.seed != 0))

    @property
    def outputs(self) -> int:
        return 1 if self.classes is None or self.classes == 2 else self.classes

    def estimator(self, **parameters: Any) -> GBMClassifier | GBMRegressor:
        kind = GBMRegressor if self.classes is None else GBMClassifier
        return kind(n_estimators=self.rounds, max_depth=self.depth, **parameters)

    def training_data(self) -> tuple[np.ndarray, np.ndarray]:
        return self._draw(self.rows, stream=1)

    def held_out_data(self, n_rows: int, part: int = 0) -> tuple[np.ndarray, np.ndarray]:
        return self._draw(n_rows, stream=2 + part)

    def _targets(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Noisy sums of slopes, waves and products, the same sums for all rows."""
        used = values[:, :INFORMATIVE_COLUMNS]
        terms = np.hstack([used, np.sin(2 * used), used * np.roll(used, 1, axis=1)])
        mix = np.random.default_rng([self.seed, 0]).standard_normal((terms.shape[1], self.outputs))
        mix *= np.tile(1 / np.arange(1, used.shape[1] + 1), 3)[:, None] ** 0.5
        scores = terms @ (mix / np.linalg.norm(mix, axis=0))
        scores += NOISE * random.standard_normal(scores.shape)
        if self.classes is None:
            return scores[:, 0]
        return scores[:, 0] > 0 if self.classes == 2 else scores.argmax(axis=1)

    def _draw(self, n_rows: int, stream: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng([self.seed, stream])
        dtype = np.float64 if self.float64 else np.float32
        X = np.empty((n_rows, self.features), dtype, "F" if self.column_major else "C")
        y = np.empty(n_rows, np.float64 if self.classes is None else np.int64)
        block_rows = max(BLOCK_CELLS // self.features, 1)
        for first in range(0, n_rows, block_rows):
            block = slice(first, first + block_rows)
            values = random.standard_normal(X[block].shape, dtype)
            y[block] = self._targets(values, random)
            for turn, kind in enumerate(self.column_kinds):
                if kind != "normal":
                    columns = values[:, turn :: len(self.column_kinds)]
                    columns[...] = _disguise(columns, kind, random)
            X[block] = values
        if self.classes is not None:  # a tiny draw could lack a class
            y[: self.classes] = np.arange(self.classes)[:n_rows]
        return X, y
