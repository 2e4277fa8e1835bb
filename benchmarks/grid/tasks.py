"""What a case times. A task prepares one library, off the clock, and gives the `Job` to time."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from pyarrow import Table, csv

from benchmarks.cases import Case
from benchmarks.files import CHECKOUT
from benchmarks.grid import script
from benchmarks.libraries import LIBRARIES, Model, Rows, Unsupported
from benchmarks.losses import LOSSES

TRAINING_TASKS = "fit", "cv"
WARM_UP_ROWS, WARM_UP_ROUNDS = 300, 2


class Job(NamedTuple):
    call: Callable[[], Any]
    loss: Callable[[Any], float]  # of what the call returned
    own_process: bool = False  # then the call returns that process's peak memory


@dataclass
class Trial:
    """A case on a device, with the data and the files that its libraries share."""

    case: Case
    device: str
    threads: int
    folder: Path

    @cached_property
    def data(self) -> list[Rows]:
        return self.case.source(self.case.workload)

    @cached_property
    def fit_arguments(self) -> tuple[Rows, ...]:
        rows = self.data[0]
        if "early_stopping_rounds" not in self.case.changes:
            return (rows,)
        cut = len(rows.y) * 4 // 5
        return rows.take(slice(cut)), rows.take(slice(cut, None))

    @cached_property
    def batch(self) -> Rows:
        return self.data[1].take(np.arange(self.case.batch) % len(self.data[1].y))

    @cached_property
    def warm_up(self) -> "Trial":
        rows = min(self.case.workload.rows, WARM_UP_ROWS)
        small = self.case.resized(rows=rows, rounds=WARM_UP_ROUNDS)
        return replace(self, case=small)

    def model(self, library: str) -> Model:
        return LIBRARIES[library].model(self.case.settings(self.device, self.threads))

    def fitted(self, library: str) -> Model:
        return self.model(library).fit(*self.fit_arguments)

    def loss(self, model: Model) -> float:
        held_out = self.data[1]
        return LOSSES[model.objective](held_out, np.asarray(model.predict(held_out), float))


def _fit(trial: Trial, library: str) -> Job:
    trial.warm_up.fitted(library)
    arguments = trial.fit_arguments
    return Job(lambda: trial.model(library).fit(*arguments), trial.loss)


def _require(trial: Trial, library: str, method: str) -> None:
    if not hasattr(trial.model(library), method):
        raise Unsupported


def _cv(trial: Trial, library: str) -> Job:
    _require(trial, library, "cv")
    trial.warm_up.model(library).cv(trial.warm_up.data[0])
    return Job(partial(trial.model(library).cv, trial.data[0]), lambda rmse: rmse**2)


def _serve(method: str, trial: Trial, library: str) -> Job:
    _require(trial, library, method)
    model = trial.fitted(library)
    serve = getattr(model, method)
    serve(trial.batch.take(slice(WARM_UP_ROWS)))
    return Job(partial(serve, trial.batch), lambda _: trial.loss(model))


def _run_script(trial: Trial, library: str, action: str, **environment: str) -> int | None:
    arguments = action, library, json.dumps(trial.model(library).settings), trial.folder
    done = subprocess.run(
        [sys.executable, "-m", script.__name__, *arguments],
        cwd=CHECKOUT,
        env=os.environ | {"OMP_NUM_THREADS": str(trial.threads)} | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr.strip() or f"status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def _shell(action: str, trial: Trial, library: str) -> Job:
    """The loss is of a fit in this process, at the settings that the command is given."""
    model, training = trial.fitted(library), trial.data[0]
    loss, folder = trial.loss(model), trial.folder / library
    table = training.X.assign(target=training.y) if action == "train" else trial.batch.X
    folder.mkdir()
    model.save(folder / script.MODEL)
    csv.write_csv(Table.from_pandas(table, preserve_index=False), folder / script.TABLE)
    call = partial(_run_script, replace(trial, folder=folder), library, action)
    if library == "gpugbm":  # the command has kernels of its own to compile
        call()
    return Job(call, lambda _: loss, own_process=True)


def _start(trial: Trial, library: str, cold: bool) -> Job:
    training = trial.data[0]
    np.savez(trial.folder / script.ARRAYS, X=training.X, y=training.y)
    loss, warm = trial.loss(trial.fitted(library)), partial(_run_script, trial, library, "start")

    def with_no_kernels() -> int | None:
        with TemporaryDirectory() as cache:
            return warm(GPUGBM_CACHE_DIR=cache)

    return Job(with_no_kernels if cold else warm, lambda _: loss, own_process=True)


TASKS = {
    "fit": _fit,
    "cv": _cv,
    "predict": partial(_serve, "predict"),
    "shap": partial(_serve, "shap"),
    "shell-train": partial(_shell, "train"),
    "shell-predict": partial(_shell, "predict"),
    "cold-start": partial(_start, cold=True),
    "warm-start": partial(_start, cold=False),
}
