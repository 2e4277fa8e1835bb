"""The default fit: quick trials judge some settings, and their best blend is fitted slowly."""

from dataclasses import replace

import numpy as np

from gpugbm.backends.protocol import Binned
from gpugbm.fitting.outcome import Outcome, describe
from gpugbm.fitting.plan import Plan
from gpugbm.fitting.runs import Problem, Run, run
from gpugbm.forest import blend
from gpugbm.metrics import Scored
from gpugbm.params import Parameters, is_auto

TYPICAL_ROUNDS = 3000
PATIENCE = 12
# The last rows are one sample of the future. If their level shifts, the first round can look best.
LEAST_ROUNDS_IN_TIME = 24
BLEND_STEPS = 6
FINE_RATE = 0.12  # of a trial's rate: the lowest that a refit takes
MORE_ROUNDS = 1.4  # a refit has more rows and smaller steps, and so goes further


def _choose_shares(problem: Problem, trials: list[Run]) -> tuple[np.ndarray, Scored]:
    """Add the trial that helps the mean most, again and again (Caruana et al., 2004)."""
    judged = [trial.judged for trial in trials if trial.judged is not None]
    mean = judged[0]._replace(scores=judged[0].scores.copy())
    measure = problem.decider.bind(problem.backend, problem.objective, mean)
    counts, total = np.zeros(len(trials)), problem.backend.xp.zeros_like(mean.scores)
    for step in range(1, BLEND_STEPS + 1):
        badness = []
        for rows in judged:
            mean.scores[...] = (total + rows.scores) * (1 / step)
            badness.append(problem.decider.badness(measure()))
        best = int(np.argmin(badness))
        counts[best] += 1
        total += judged[best].scores
    mean.scores[...] = total * (1 / BLEND_STEPS)
    return counts / BLEND_STEPS, mean


def _refined(trial: Parameters, n_rounds: int, affordable: int) -> Parameters:
    """Settings that go as far as the trial did in `n_rounds`, in smaller steps."""
    n_rounds = round(n_rounds * MORE_ROUNDS)
    more = max(min(round(n_rounds / FINE_RATE), affordable), n_rounds)
    return replace(trial, n_estimators=more, learning_rate=trial.learning_rate * (n_rounds / more))


def _until_halted(
    problem: Problem, data: Binned, settings: list[Parameters], patience: int | None
) -> list[Run]:
    """Each run has its own random numbers. One that a callback stops is the last."""
    runs: list[Run] = []
    for index, one in enumerate(settings):
        runs.append(run(problem, data._replace(seed=data.seed ^ index), one, patience))
        if runs[-1].halted:
            break
    return runs


def follow_recipe(problem: Problem, data: Binned, parameters: Parameters, plan: Plan) -> Outcome:
    """Trials are judged on `data`'s folds, or else on its last watched set."""
    if data.folds is None and not (data.watched and parameters.early_stopping_rounds):
        only = run(problem, data, plan.trials[0], None)
        return Outcome(only.forest, only.history, [describe(plan.trials[0], only, 1.0)], None)
    patience = parameters.early_stopping_rounds or PATIENCE
    least = LEAST_ROUNDS_IN_TIME if data.folds is not None and parameters.holdout == "last" else 1
    problem = replace(problem, phase="trial", least_rounds=least)
    trials = _until_halted(problem, data, plan.trials, patience)
    shares, judged = _choose_shares(problem, trials)
    chosen = [index for index in np.argsort(-shares, kind="stable") if shares[index]]
    shares, runs = shares[chosen].tolist(), [trials[index] for index in chosen]
    settings, n_models, history = [plan.trials[i] for i in chosen], data.n_members, runs[0].history

    if plan.refit_rounds and not trials[-1].halted:
        affordable = plan.refit_rounds if is_auto(parameters.learning_rate) else 0
        refined = [
            _refined(trial, result.forest.n_rounds, round(affordable * share))
            for trial, result, share in zip(settings, runs, shares, strict=True)
        ]
        problem = replace(problem, phase="refit")
        refits = _until_halted(problem, data._replace(folds=None, n_members=1), refined, None)
        if not refits[-1].halted:
            settings, runs, n_models = refined, refits, 1
    forest = blend([result.forest for result in runs], shares, len(judged.scores))
    recipe = [describe(*part, n_models) for part in zip(settings, runs, shares, strict=True)]
    return Outcome(forest, history, recipe, judged)
