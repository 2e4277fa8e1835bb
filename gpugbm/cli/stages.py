"""Timing a fit on one device: stage by stage, and end to end."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np

from gpugbm.backends.binning import bin_table
from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Labels
from gpugbm.boosting import boost
from gpugbm.cli.workload import Workload
from gpugbm.compiler.cache import compilations
from gpugbm.devices import Job, backend_for_fit
from gpugbm.forest import Forest
from gpugbm.objectives import BINARY_LOG_LOSS, MULTICLASS_LOG_LOSS, SQUARED_ERROR
from gpugbm.params import resolved, seed_of
from gpugbm.tables.sources import open_source

STAGES = ("transfer", "binning", "training", "prediction")
WARM_UP_ROUNDS = 3


class Timing(NamedTuple):
    # Medians for each of STAGES and for "fit", the estimator's from a host array. Then
    # "compilation", which is a total and is in none of the others.
    seconds: dict[str, float]
    forest: Forest


def _time_once(workload: Workload, X: np.ndarray, y: np.ndarray, device: str) -> Timing:
    estimator, seconds = workload.estimator(device=device), {}
    objectives = {None: SQUARED_ERROR, 2: BINARY_LOG_LOSS}
    objective = objectives.get(workload.classes, MULTICLASS_LOG_LOSS)
    backend = backend_for_fit(
        estimator, None, Job.of(open_source(X, None), workload.outputs, workload.rounds)
    )

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        backend.synchronize()
        start = time.perf_counter() - compilations.seconds
        yield
        backend.synchronize()
        seconds[name] = time.perf_counter() - compilations.seconds - start

    with backend:
        with stage("transfer"):
            table, targets = backend.to_device(X), backend.to_device(y)
        with stage("binning"):
            labels = Labels(backend.to_float64(targets), None, backend.xp.empty(0, np.int32))
            data = bin_table(backend, table, labels, estimator.max_bin, seed_of(estimator))
        with stage("training"):
            forest = boost(backend, data, objective, resolved(estimator))
        del data
        with stage("prediction"):
            Predictor(backend, forest, table).scores()
        del table, targets, labels
    with stage("fit"):
        estimator.fit(X, y)
    if estimator.forest_ != forest:
        raise RuntimeError(f"two fits on {device} gave different models: a fault in gpugbm")
    return Timing(seconds, forest)


def time_stages(
    workload: Workload, X: np.ndarray, y: np.ndarray, device: str, repeats: int
) -> Timing:
    """Prediction is of the training rows, already on the device.

    The warm-up takes every row, since the size of the data decides which kernels run.
    """
    compiled_before = compilations.seconds
    _time_once(replace(workload, rounds=min(workload.rounds, WARM_UP_ROUNDS)), X, y, device)
    runs = [_time_once(workload, X, y, device) for _ in range(repeats)]
    seconds = {name: median(run.seconds[name] for run in runs) for name in runs[0].seconds}
    seconds["compilation"] = compilations.seconds - compiled_before
    return Timing(seconds, runs[0].forest)
