"""The sound models that mutants are made from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpugbm import GBMClassifier, GBMRegressor, load
from tests.saved.make import FOLDER, synthetic

N_ROWS = 130


class Original(NamedTuple):
    path: Path
    X: Any
    labels: dict[str, Any]  # the other arguments of a fit that continues it


def _released() -> Iterator[Original]:
    """They have every kind of column."""
    table, y = (whole[:N_ROWS] for whole in synthetic())
    thirds = np.arange(N_ROWS) % 3
    for name, labels in {
        "regressor": {"y": y},
        "classifier": {"y": np.array(["low", "middle", "high"])[thirds]},
        "vectors": {"y": np.outer(y, range(5))},
        "ranker": {"y": thirds, "qid": np.arange(N_ROWS) % 5},
    }.items():
        yield Original(FOLDER / "version-1" / f"{name}.gbm", table, labels)


def _fresh(folder: Path) -> Iterator[Original]:
    """They have the entries that the released ones lack, and columns with no names."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(N_ROWS, 2)), random.integers(4, size=N_ROWS)])
    y, weights = X.sum(axis=1), random.uniform(1, 2, N_ROWS)
    small = {"max_depth": 2, "device": "cpu", "n_jobs": 1}
    quantiles = GBMRegressor(n_estimators=3, objective="quantile", quantile=[0.1, 0.9], **small)
    for name, model, targets in (
        ("default", GBMRegressor(learning_rate=0.5, **small), y),
        ("quantiles", quantiles, y),
        ("binary", GBMClassifier(n_estimators=3, categorical_features=[2], **small), y > 1),
    ):
        model.fit(X, targets, weights, eval_set=[(X, targets)])
        model.file_settings_ = {"target": ["y"], "missing": ["?"], "date_formats": {"day": ["%F"]}}
        model.save(path := folder / f"{name}.gbm")
        yield Original(path, X, {"y": targets})


def originals(folder: Path) -> list[Original]:
    return [*_released(), *_fresh(folder)]


def continuer(original: Original) -> Any:
    """An estimator that can add a round to the original."""
    return load(original.path).set_params(n_estimators=1, device="cpu", n_jobs=1)
