"""How much the default fit tries. It follows from the table's size alone, so a fit repeats."""

import math
from typing import Any, NamedTuple

from gpugbm.fitting.folds import N_FOLDS, Rows
from gpugbm.params import Parameters, is_auto, resolved, tunables

_NAMES = "max_depth", "colsample_bynode", "subsample", "reg_lambda", "min_child_weight"

# Settings that err in different ways, those that suit large tables first.
PORTFOLIO = [
    dict(zip(_NAMES, values, strict=True), thresholds=thresholds)
    for *values, thresholds in [
        (9, 0.7, 0.9, 3.0, 10.0, "best"),
        (4, 0.8, 0.9, 1.0, 2.0, "best"),
        (10, 0.5, 0.8, 0.3, 0.5, "random"),
        (7, 0.5, 0.8, 1.0, 1.0, "best"),
        (5, 0.5, 0.8, 10.0, 5.0, "random"),
        (3, 1.0, 0.6, 1.0, 1.0, "best"),
    ]
]
CLASS_HESSIAN = 0.05  # a typical row's with two classes; the portfolio counts rows
TRIAL_RATE = 0.25
SOFTMAX_RATE = 1.4  # times as high: its hessian is doubled, which shortens its steps
TRIAL_ROUNDS = 250
MOST_TRIAL_ROUNDS = 10_000  # under a low rate of the user's

# Work is counted in cells for each output. A row's own upkeep costs as much as ROW_CELLS.
ROW_CELLS = 16
TRIALS_WORK = 4 * 10**7  # for a round of all the trials together
REFIT_ROUNDS = 1000  # up to SMALL_WORK, and fewer beyond it
SMALL_WORK = 2 * 10**6
REFIT_WORK = 10**8  # with more in a round, the holdout is small and the trial is kept

HELD_OUT_ROWS = 5_000  # with fewer in a fold, more folds are held out in turn
LARGE_HOLDOUT_SHARE = 0.02
LEAST_ROWS = 20  # with fewer, nothing is held out


class Plan(NamedTuple):
    trials: list[Parameters]
    n_members: int  # 0 if nothing is held out
    holdout_share: float  # of each member
    refit_rounds: int  # for the whole blend, if its trials took fewer; 0 keeps the trials


def _trial(parameters: Parameters, n_classes: int, **choices: Any) -> Parameters:
    rate = TRIAL_RATE * (SOFTMAX_RATE if n_classes > 2 else 1)
    slower = 1 if is_auto(parameters.learning_rate) else max(rate / parameters.learning_rate, 1)
    if n_classes:  # a row's hessian is shared among the classes
        choices["min_child_weight"] *= CLASS_HESSIAN * 2 / n_classes
        choices["reg_lambda"] *= 2 / n_classes
    rounds = round(min(TRIAL_ROUNDS * slower, MOST_TRIAL_ROUNDS))
    return resolved(parameters, **{"learning_rate": rate, "n_estimators": rounds} | choices)


def make_plan(parameters: Parameters, rows: Rows, cells: int, n_classes: int) -> Plan:
    """`n_classes` is 0 for a quantity. Parameters that the user set hold in every trial."""
    if rows.n_rows < LEAST_ROWS:
        gentle = PORTFOLIO[-1] | {"subsample": 1.0, "learning_rate": 0.1, "n_estimators": 50}
        return Plan([_trial(parameters, n_classes, **gentle)], 0, 1 / N_FOLDS, 0)
    n_outputs = n_classes if n_classes > 2 else 1
    work = (cells + ROW_CELLS * rows.n_rows) * n_outputs
    trials = [_trial(parameters, n_classes, **choices) for choices in PORTFOLIO]
    distinct = {tuple(tunables(trial).values()): trial for trial in trials}
    trials = list(distinct.values())[: max(TRIALS_WORK // work, 1 + (work <= REFIT_WORK))]
    refit_rounds = math.ceil(REFIT_ROUNDS * math.sqrt(min(SMALL_WORK / work, 1)))

    if not is_auto(parameters.validation_fraction):
        return Plan(trials, 1, float(parameters.validation_fraction), refit_rounds)
    if work > REFIT_WORK and not rows.in_time_order:
        share = min(max(4 * HELD_OUT_ROWS / rows.n_rows, LARGE_HOLDOUT_SHARE), 1 / N_FOLDS)
        return Plan(trials, 1, share, refit_rounds * (share > 0.05))
    wanted = math.ceil(N_FOLDS * HELD_OUT_ROWS / math.sqrt(n_outputs) / rows.n_rows)
    affordable = max(TRIALS_WORK // (work * len(trials)), 1)
    n_members = 1 if rows.in_time_order else min(wanted, affordable, N_FOLDS)
    return Plan(trials, n_members, 1 / N_FOLDS, refit_rounds)
