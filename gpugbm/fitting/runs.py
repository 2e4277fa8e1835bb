"""One run of the boosting loop, with its metrics, callbacks and early stopping."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from gpugbm.backends.protocol import Backend, Binned
from gpugbm.backends.trainer import Trainer
from gpugbm.boosting import boost
from gpugbm.callbacks import Round
from gpugbm.compiler.arguments import Array
from gpugbm.forest import Forest
from gpugbm.metrics import Metric, Scored
from gpugbm.metrics.metric import Measure
from gpugbm.objectives import Objective
from gpugbm.params import Parameters

HOLDOUT = "holdout"

# Name of a set of rows -> name of a metric -> its value after each round.
History = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Problem:
    """What stays the same from run to run."""

    backend: Backend
    objective: Objective
    metrics: list[Metric]  # to report
    decider: Metric  # to stop early by
    callbacks: Sequence[Callable[[Round], object]] = ()
    advance: Callable[[], object] = lambda: None
    start: list[float] | None = None  # the best constant, if it is known
    iterations: Iterator[int] = field(default_factory=count)  # numbers the rounds of all the runs
    phase: str = "plain"
    least_rounds: int = 1  # that early stopping keeps

    def bind(self, rows: Scored) -> dict[str, Measure]:
        return {
            metric.name: metric.bind(self.backend, self.objective, rows) for metric in self.metrics
        }


class Run(NamedTuple):
    forest: Forest  # up to the best round, if it stopped early
    history: History
    judged: Scored | None  # the last set of rows at the best round, if it stopped early
    halted: bool  # by a callback


def watched_name(index: int) -> str:
    return f"validation_{index}"


def held_out_rows(backend: Backend, data: Binned) -> Array:
    assert data.folds is not None
    return backend.xp.flatnonzero(data.folds < data.n_members)


def _gather_held_out(
    output: int, index: int, rows: Array, folds: Array, scores: Array, out: Array
) -> None:
    """A row's score comes from the member that holds it out."""
    out[output, index] = scores[folds[rows[index]] * len(out) + output, rows[index]]


class _Monitor:
    def __init__(self, problem: Problem, data: Binned, patience: int | None) -> None:
        self._problem, self._data, self._patience = problem, data, patience
        self._measures: dict[str, dict[str, Measure]] = {}
        self._gather: Callable[[], None] = lambda: None
        self._deciding: Scored | None = None
        self._decide: Measure | None = None  # if that is not the last of the measures
        self.history: History = {}
        self.round, self.best_round, self._least_badness = -1, 0, math.inf
        self.judged: Scored | None = None
        self.halted = False

    def _attach(self, trainer: Trainer) -> None:
        problem, data, backend = self._problem, self._data, self._problem.backend
        sets = {
            watched_name(index): Scored(scores, labels.targets, labels.weights)
            for index, (scores, (_, labels)) in enumerate(
                zip(trainer.watched_scores, data.watched, strict=True)
            )
        }
        if data.folds is not None:
            rows = held_out_rows(backend, data)
            scores = backend.xp.empty(
                (len(trainer.scores) // data.n_members, len(rows)), np.float64
            )
            gathering = rows, data.folds, trainer.scores, scores
            self._gather = backend.each(_gather_held_out, scores.shape, *gathering)
            weights = None if data.weights is None else data.weights[rows]
            sets[HOLDOUT] = Scored(scores, data.targets[rows], weights)
        for name, self._deciding in sets.items():
            self._measures[name] = problem.bind(self._deciding)
            self.history[name] = {metric: [] for metric in self._measures[name]}
        if self._patience and self._deciding and problem.decider is not problem.metrics[-1]:
            self._decide = problem.decider.bind(backend, problem.objective, self._deciding)

    def _note_best(self, value: float) -> None:
        assert self._deciding is not None
        badness = self._problem.decider.badness(self._decide() if self._decide else value)
        if self.round < self._problem.least_rounds or badness < self._least_badness:
            self.best_round, self._least_badness = self.round, badness
            self.judged = self._deciding._replace(scores=self._deciding.scores.copy())

    def __call__(self, trainer: Trainer) -> bool:
        self.round += 1
        if self.round == 0:
            self._attach(trainer)
        self._gather()
        latest: dict[str, dict[str, float]] = {name: {} for name in self._measures}
        for name, measures in self._measures.items():
            for metric, measure in measures.items():
                value = latest[name][metric] = measure()
                self.history[name][metric].append(value)
        self._problem.advance()
        if self._problem.phase == "refit":  # nothing is held out any more
            latest[HOLDOUT] = {metric.name: math.nan for metric in self._problem.metrics}
        this = Round(next(self._problem.iterations), latest, self._problem.phase)
        stops = [callback(this) for callback in self._problem.callbacks]
        self.halted = any(stops)
        if self._patience is None:
            self.best_round = self.round
            return self.halted
        self._note_best(value)
        return self.halted or self.round - self.best_round >= self._patience


def run(problem: Problem, data: Binned, parameters: Parameters, patience: int | None) -> Run:
    """With a `patience`, stop once that many rounds have not improved on the best."""
    monitor = _Monitor(problem, data, patience)
    forest = boost(problem.backend, data, problem.objective, parameters, monitor, problem.start)
    forest = forest.first_rounds(monitor.best_round + 1)
    return Run(forest, monitor.history, monitor.judged, monitor.halted)
