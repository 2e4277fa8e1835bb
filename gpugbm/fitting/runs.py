"""One run of the boosting loop, with its metrics, callbacks and early stopping."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from gpugbm.backends.protocol import Backend, Binned, Step, in_order
from gpugbm.backends.shards import ELSEWHERE
from gpugbm.backends.trainer import Trainer
from gpugbm.boosting import boost
from gpugbm.callbacks import Round, is_stopped
from gpugbm.compiler.arguments import Array
from gpugbm.fitting.journal import Journal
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
    journal: Journal | None = None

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


def scored_rows(data: Binned, rows: Array, scores: Array) -> Scored:
    """`scores` of some of the training rows, with their labels."""
    return Scored(scores, data.targets[rows], None if data.weights is None else data.weights[rows])


def _gather_held_out(
    output: int, index: int, places: Array, folds: Array, scores: Array, out: Array
) -> None:
    """A row's score comes from the member that holds it out."""
    place, own = places[index], folds[index] * len(out) + output
    out[output, index] = 0.0 if place == ELSEWHERE else scores[own, place]


def _held_out(backend: Backend, data: Binned, trainer: Trainer) -> tuple[Scored, list[Step]]:
    assert data.folds is not None
    xp, rows = backend.xp, held_out_rows(backend, data)
    scores = xp.empty((len(trainer.scores) // data.n_members, len(rows)), np.float64)
    gathering = data.shard.places(xp, rows), data.folds[rows], trainer.scores, scores
    steps = [backend.each(_gather_held_out, scores.shape, *gathering)]
    return scored_rows(data, rows, scores), steps + data.shard.combining(scores.view(np.int64))


class _Monitor:
    def __init__(self, problem: Problem, data: Binned, patience: int | None) -> None:
        self._problem, self._data, self._patience = problem, data, patience
        self._measures: dict[str, dict[str, Measure]] = {}
        self._gathering: list[Step] = []
        self._deciding: Scored | None = None
        self._decide: Measure | None = None  # if that is not the last of the measures
        self.history: History = {}
        self.round, self.best_round, self._least_badness = -1, 0, math.inf
        self.judged: Scored | None = None
        self.halted = False

    def _attach(self, trainer: Trainer) -> None:
        problem, data, backend = self._problem, self._data, self._problem.backend
        sets = {}
        for index, (_, labels, shard) in enumerate(data.watched):
            scores, steps = shard.gathering(backend, trainer.watched_scores[index])
            sets[watched_name(index)] = Scored(scores, labels.targets, labels.weights)
            self._gathering += steps
        if data.folds is not None:
            sets[HOLDOUT], steps = _held_out(backend, data, trainer)
            self._gathering += steps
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
        in_order(self._gathering)()
        latest: dict[str, dict[str, float]] = {name: {} for name in self._measures}
        for name, measures in self._measures.items():
            for metric, measure in measures.items():
                value = latest[name][metric] = measure()
                self.history[name][metric].append(value)
        self._problem.advance()
        if self._problem.phase == "refit":  # nothing is held out any more
            latest[HOLDOUT] = {metric.name: math.nan for metric in self._problem.metrics}
        this = Round(next(self._problem.iterations), latest, self._problem.phase)
        self.halted = is_stopped(self._problem.callbacks, this, self._data.shard.crew)
        if self._problem.journal:
            self._problem.journal.after_round(self.round + 1, trainer.forest)
        if self._patience is None:
            self.best_round = self.round
            return self.halted
        self._note_best(value)
        return self.halted or self.round - self.best_round >= self._patience


def run(problem: Problem, data: Binned, parameters: Parameters, patience: int | None) -> Run:
    """With a `patience`, stop once that many rounds have not improved on the best."""
    monitor = _Monitor(problem, data, patience)
    journal = problem.journal
    objective = problem.objective
    done = journal.begin_run(data, objective, parameters, problem.start) if journal else None
    forest = boost(problem.backend, data, objective, parameters, monitor, problem.start, done)
    if journal:
        journal.end_run(forest)
    forest = forest.first_rounds(monitor.best_round + 1)
    return Run(forest, monitor.history, monitor.judged, monitor.halted)
