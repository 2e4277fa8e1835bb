"""The settings that a fit tries. How many follows from the table's size, not from a clock."""

import math
from typing import Any, NamedTuple

from gpugbm.backends.growth import leaf_width
from gpugbm.backends.protocol import Labels
from gpugbm.fitting.folds import N_FOLDS, Rows
from gpugbm.objectives import Objective
from gpugbm.params import PLAIN, Parameters, holdout_share, is_auto, resolved, tunables
from gpugbm.tables.sources import Source

_NAMES = "max_depth", "colsample_bynode", "subsample", "reg_lambda", "min_child_weight"

# Settings that err in different ways, those that suit large tables first.
PORTFOLIO = [
    dict(zip(_NAMES, values, strict=True), thresholds=thresholds)
    for *values, thresholds in [
        (9, 0.7, 0.9, 3.0, 10.0, "best"),
        (4, 0.8, 0.9, 1.0, 2.0, "best"),
        (10, 0.5, 0.8, 0.3, 0.5, "random"),
        (6, 1.0, 1.0, 1.0, 1.0, "best"),
        (5, 0.5, 0.8, 10.0, 5.0, "random"),
        (3, 1.0, 0.6, 1.0, 1.0, "best"),
    ]
]
ROBUST_LEAF_ROWS = 20
TRIAL_RATE = 0.25
SOFTMAX_RATE = 1.4  # times as high: its hessian is doubled, which shortens its steps
LOG_ODDS_PENALTY = 20  # times as high: a sure row has almost no hessian, but may be wrong
TRIAL_ROUNDS = 250
MOST_TRIAL_ROUNDS = 10_000  # under a low rate of the user's

# Work is `Source.tree_work` for each tree of a round.
VECTOR_OUTPUT_COST = 0.1  # in trees
TRIALS_WORK = 15 * 10**7  # at most, for the work times the square of the number of trials
FOLDS_WORK = 4 * 10**7  # at most, for a round of all the trials on all their folds
REFIT_ROUNDS = 1000  # up to SMALL_WORK, and fewer beyond it
SMALL_WORK = 2 * 10**6
REFIT_WORK = 10**8  # with more in a round, the holdout is small and the trial is kept

HELD_OUT_ROWS = 5_000  # with fewer in a fold, more folds are held out in turn
LARGE_HOLDOUT_SHARE = 0.02
LEAST_ROWS = 20  # with fewer, nothing is held out


class Loss(NamedTuple):
    n_outputs: int
    n_trees: float  # a round costs as much as so many trees
    is_softmax: bool
    typical_hessian: float  # of a row
    of_log_odds: bool = False
    least_leaf_rows: float = 0.0


class Plan(NamedTuple):
    trials: list[Parameters]
    n_members: int  # 0 if nothing is held out
    holdout_share: float  # of each member
    refit_rounds: int  # for the whole blend, if its trials took fewer; 0 keeps the trials


def loss_of(parameters: Parameters, objective: Objective, labels: Labels, n_outputs: int) -> Loss:
    targets, weights = labels.targets, labels.weights
    # A leaf that is refitted to a few rows would take an outlier's whole residual.
    least_rows = min(ROBUST_LEAF_ROWS, len(targets) / 20) if objective.leaf_quantiles else 0.0
    hessians = [
        objective.typical_hessian(one, weights) for one in objective.separate_targets(targets)
    ]
    shares_trees = leaf_width(parameters, objective, n_outputs) > 1
    return Loss(
        n_outputs,
        1 + VECTOR_OUTPUT_COST * n_outputs if shares_trees else n_outputs,
        objective.classifies and n_outputs > 1,
        math.fsum(hessians) / len(hessians),
        objective.of_log_odds,
        least_rows,
    )


def _guarded(settings: Parameters, given: Parameters, loss: Loss) -> Parameters:
    """Rows that gradient-based sampling scales up have more hessian than their number."""
    if settings.sampling_method != "uniform" and is_auto(given.min_child_weight):
        settings.min_samples_leaf = max(settings.min_samples_leaf, math.ceil(loss.least_leaf_rows))
    return settings


def _plain_plan(parameters: Parameters, loss: Loss) -> Plan:
    unit = 1.0 if loss.of_log_odds else min(loss.typical_hessian, 1.0)
    least = max(PLAIN["min_child_weight"] * unit, loss.least_leaf_rows)
    settings = resolved(parameters, reg_lambda=PLAIN["reg_lambda"] * unit, min_child_weight=least)
    n_members = int(parameters.early_stopping_rounds is not None)
    return Plan([_guarded(settings, parameters, loss)], n_members, holdout_share(parameters), 0)


def _trial(parameters: Parameters, loss: Loss, **choices: Any) -> Parameters:
    rate = TRIAL_RATE * (SOFTMAX_RATE if loss.is_softmax else 1)
    slower = 1 if is_auto(parameters.learning_rate) else max(rate / parameters.learning_rate, 1)
    least_rows = max(choices["min_child_weight"], loss.least_leaf_rows)  # as the portfolio counts
    choices["min_child_weight"] = least_rows * loss.typical_hessian
    choices["reg_lambda"] *= loss.typical_hessian * (LOG_ODDS_PENALTY if loss.of_log_odds else 1)
    rounds = round(min(TRIAL_ROUNDS * slower, MOST_TRIAL_ROUNDS))
    settings = resolved(parameters, **{"learning_rate": rate, "n_estimators": rounds} | choices)
    return _guarded(settings, parameters, loss)


def make_plan(parameters: Parameters, rows: Rows, source: Source, loss: Loss) -> Plan:
    """Parameters that the user set hold in every trial."""
    if not is_auto(parameters.n_estimators):
        return _plain_plan(parameters, loss)
    if rows.n_rows < LEAST_ROWS or (rows.groups is not None and not rows.groups.any()):
        gentle = PORTFOLIO[-1] | {"subsample": 1.0, "learning_rate": 0.1, "n_estimators": 50}
        return Plan([_trial(parameters, loss, **gentle)], 0, 1 / N_FOLDS, 0)
    work = round(source.tree_work(rows.n_rows) * loss.n_trees)
    trials = [_trial(parameters, loss, **choices) for choices in PORTFOLIO]
    distinct = {tuple(tunables(trial).values()): trial for trial in trials}
    trials = list(distinct.values())[
        : max(math.isqrt(TRIALS_WORK // work), 1 + (work <= REFIT_WORK))
    ]
    refit_rounds = math.ceil(REFIT_ROUNDS * math.sqrt(min(SMALL_WORK / work, 1)))

    if not is_auto(parameters.validation_fraction):
        return Plan(trials, 1, float(parameters.validation_fraction), refit_rounds)
    if work > REFIT_WORK and not rows.in_time_order:
        share = min(max(4 * HELD_OUT_ROWS / rows.n_rows, LARGE_HOLDOUT_SHARE), 1 / N_FOLDS)
        return Plan(trials, 1, share, refit_rounds * (share > 0.05))
    wanted = math.ceil(N_FOLDS * HELD_OUT_ROWS / math.sqrt(loss.n_outputs) / rows.n_rows)
    affordable = max(FOLDS_WORK // (work * len(trials)), 1)
    n_members = 1 if rows.in_time_order else min(wanted, affordable, N_FOLDS)
    return Plan(trials, n_members, 1 / N_FOLDS, refit_rounds)
