"""Timing one case: the libraries take turns, and those that cannot win drop out."""

import gc
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.grid import memory
from benchmarks.grid.results import Record, accurate_peers, seconds
from benchmarks.grid.tasks import TASKS, TRAINING_TASKS, Job, Trial
from benchmarks.libraries import LIBRARIES, Unsupported
from gpugbm.compiler.cache import compilations

LEAST_SECONDS = 0.05  # a shorter call is repeated for this long, and averaged
PAUSE_SECONDS = 0.05  # for the last library's threads to stop spinning
HOPELESS = 1.5  # times the fastest accurate peer's time


def _timed(job: Job) -> tuple[float, int | None, Any]:
    """Seconds a call, peak bytes beyond those held before, and what the call returned."""
    gc.collect()
    before, compiled = memory.reset_peak(), compilations.count
    start = time.perf_counter()
    result = job.call()
    elapsed, calls = time.perf_counter() - start, 1
    if compilations.count > compiled:  # the warm-up was too small to need every kernel
        del result
        return _timed(job)
    peak = result if job.own_process else before and max(memory.peak_bytes() - before, 0)
    start = time.perf_counter() - elapsed
    while elapsed < LEAST_SECONDS:
        job.call()
        elapsed, calls = time.perf_counter() - start, calls + 1
    return elapsed / calls, peak, result


class _Contest:
    def __init__(self, trial: Trial, versions: dict[str, str]) -> None:
        self.trial, self.versions = trial, versions
        self.jobs: dict[str, Job] = {}
        self.records: dict[str, Record] = {}

    def enter(self, name: str) -> None:
        library = LIBRARIES[name]
        if library.training_mode and self.trial.case.task not in TRAINING_TASKS:
            return
        if library.stands_in_for in accurate_peers(self.records):
            return
        with self._failure_recorded(name):
            job = self.jobs[name] = TASKS[self.trial.case.task](self.trial, name)
            self.records[name] = self._heading(name) | {"seconds": [], "peak_bytes": []}
            self.records[name]["loss"] = loss = float(job.loss(self._take_turn(name)))
            if not math.isfinite(loss):
                raise ArithmeticError(f"its loss is {loss}")

    def repeat(self, name: str) -> None:
        with self._failure_recorded(name):
            self._take_turn(name)

    def contenders(self) -> list[str]:
        times = {name: seconds(one) for name, one in self.records.items() if "error" not in one}
        best = min((times[name] for name in accurate_peers(self.records)), default=math.inf)
        return [name for name in times if name == "gpugbm" or times[name] <= HOPELESS * best]

    def _heading(self, name: str) -> Record:
        return {"library": name, "module": LIBRARIES[name].module, "version": self.versions[name]}

    def _take_turn(self, name: str) -> Any:
        time.sleep(PAUSE_SECONDS if self.trial.threads > 1 else 0)
        elapsed, peak, result = _timed(self.jobs[name])
        self.records[name]["seconds"].append(elapsed)
        hidden = LIBRARIES[name].own_allocator and not self.jobs[name].own_process
        self.records[name]["peak_bytes"].append(None if hidden else peak)
        return result

    @contextmanager
    def _failure_recorded(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unsupported:
            self.records.pop(name, None)
        except Exception as error:
            self.records[name] = self._heading(name) | {"error": f"{type(error).__name__}: {error}"}
            print(f"{name} failed: {self.records[name]['error']}", file=sys.stderr)


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """Otherwise each collection walks every library's modules, which takes longer than a fit."""
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def run_case(trial: Trial, names: list[str], repeats: int, budget: float) -> list[Record]:
    """A record for each library that has the case's features. One that fails gets its error.

    After the first round, another is run only if the timed calls would stay within the budget.
    """
    # The limit on threads reaches only the libraries that are already loaded.
    versions = {name: import_module(LIBRARIES[name].module).__version__ for name in names}
    contest = _Contest(trial, versions)
    with threadpool_limits(trial.threads), _frozen_heap():
        for name in names:
            contest.enter(name)
        for _ in range(repeats - 1):
            contenders, records = contest.contenders(), contest.records
            spent = sum(sum(one.get("seconds", ())) for one in records.values())
            if spent + sum(seconds(records[name]) for name in contenders) > budget:
                break
            for name in contenders:
                contest.repeat(name)
    return list(contest.records.values())
