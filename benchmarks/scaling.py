"""How CPU time and peak memory grow when one dimension of the job grows tenfold. Linux only.

Each size runs on one thread in a process of its own. Memory is the peak that Python and NumPy
allocate within a step, which is taken in a second run because tracing is slow.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.capped import MEBIBYTE, capped
from gpugbm import GBMClassifier, GBMRegressor, load
from gpugbm.cli.text import table

GROWTH, ROUNDS = 10, 10
MOST_MEBIBYTES, MOST_SECONDS = 8192, 900


class Job(NamedTuple):
    X: Any
    y: np.ndarray
    kind: type = GBMRegressor
    rounds: int = ROUNDS


def _numbers(n_rows: int, n_columns: int) -> Job:
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_columns), np.float32)
    return Job(X, X[:, 0] * X[:, 1] + X[:, 2] + random.standard_normal(n_rows))


def _frame(n_columns: int) -> Job:
    """Every tenth column is text."""
    X, y, *_ = _numbers(500, n_columns)
    signs = np.array(["low", "high"])[(X > 0).astype(int)]
    columns = {f"c{at}": (X if at % 10 < 9 else signs)[:, at] for at in range(n_columns)}
    return Job(pd.DataFrame(columns), y)


def _classes(n_classes: int) -> Job:
    X, y, *_ = _numbers(10_000, 10)
    return Job(X, y.argsort().argsort() * n_classes // len(y), GBMClassifier, rounds=3)


def _categories(n_levels: int) -> Job:
    """Five rows to a level, so the rows grow too."""
    X, y, *_ = _numbers(5 * n_levels, 3)
    codes = np.arange(len(y)) % n_levels
    return Job(pd.DataFrame(X).assign(shop=[f"shop {code}" for code in codes]), y + np.sin(codes))


# The usual size, and the job of any size.
AXES: dict[str, tuple[int, Callable[[int], Job]]] = {
    "rows": (100_000, lambda size: _numbers(size, 20)),
    "features": (500, lambda size: _numbers(2000, size)),
    "columns": (1000, _frame),
    "classes": (100, _classes),
    "categories": (10_000, _categories),
    "trees": (1000, lambda size: _numbers(2000, 10)._replace(rounds=size)),
}


def _steps(job: Job, path: Path, default_fit: bool) -> dict[str, Callable[[], Any]]:
    model = job.kind(n_estimators="auto" if default_fit else job.rounds, device="cpu", n_jobs=1)
    return {
        "fit": lambda: model.fit(job.X, job.y),
        "predict": lambda: model.predict(job.X),
        "save": lambda: model.save(path),
        "load": lambda: load(path),
    }


def _seconds(step: Callable[[], Any]) -> float:
    """Under a cap on CPU time, the clock of the whole process moves only in ticks."""
    start = time.thread_time()
    step()
    return time.thread_time() - start


def _mebibytes(step: Callable[[], Any]) -> float:
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / MEBIBYTE


def _measure(axis: str, size: int, gauge: Callable[..., float], default_fit: bool) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        steps = _steps(AXES[axis][1](size), Path(folder) / "model.gbm", default_fit)
        return {name: gauge(step) for name, step in steps.items()}


def _rows(axis: str, default_fit: bool) -> list[list[str]]:
    usual = AXES[axis][0]
    _measure(axis, usual, _seconds, default_fit)  # loads the kernels, which the children inherit
    rows: dict[str, list[str]] = {}
    for gauge, unit in (_seconds, "s"), (_mebibytes, "MiB"):
        small, large = (
            capped(partial(_measure, axis, size, gauge, default_fit), MOST_MEBIBYTES, MOST_SECONDS)
            for size in (usual, GROWTH * usual)
        )
        if fault := small.fault or large.fault:
            raise SystemExit(f"{axis}: {fault}")
        for step, amount in large.value.items():
            cells = [f"{amount:.3g} {unit}", f"{amount / small.value[step]:.1f}"]
            rows.setdefault(step, [f"{GROWTH * usual:,} {axis}", step]).extend(cells)
    return list(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--axes", nargs="+", choices=AXES, default=list(AXES))
    parser.add_argument("--default-fit", action="store_true", help="fit with no n_estimators")
    options = parser.parse_args()
    for axis in options.axes:
        header = ["size", "step", "CPU time", "growth", "memory", "growth"]
        print(table([header, *_rows(axis, options.default_fit)]), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
