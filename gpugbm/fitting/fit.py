"""From checked rows to a forest: prepare them, and then boost plainly or by the default recipe."""

from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Binned, Labels
from gpugbm.backends.trainer import add_offsets
from gpugbm.boosting import best_constant
from gpugbm.callbacks import progress_bar
from gpugbm.fitting import recipe
from gpugbm.fitting.continuation import Earlier, resume
from gpugbm.fitting.folds import N_FOLDS, Rows, assign_folds
from gpugbm.fitting.intervals import Calibration, Calibrator
from gpugbm.fitting.judging import chosen_metrics, steady_loss
from gpugbm.fitting.outcome import Outcome, OutOfSample, describe, out_of_sample
from gpugbm.fitting.plan import Plan, loss_of, make_plan
from gpugbm.fitting.preparation import Labelled, Task, encode, prepare, watched_bins, watched_table
from gpugbm.fitting.runs import History, Problem, run, watched_name
from gpugbm.fitting.twins import twin_groups
from gpugbm.forest import Forest, joined
from gpugbm.metrics import Metric, Scored
from gpugbm.params import Parameters, RegressorParameters, is_auto
from gpugbm.tables.matrix import Table
from gpugbm.tables.schema import Schema


class Fitted(NamedTuple):
    schema: Schema
    forest: Forest
    history: History
    recipe: list[dict[str, Any]]
    out_of_sample: OutOfSample | None
    calibration: Calibration | None = None


def planned_rounds(parameters: Parameters) -> int:
    """A guess, for the choice of a device."""
    return (
        recipe.TYPICAL_ROUNDS if is_auto(parameters.n_estimators) else int(parameters.n_estimators)
    )


def _replay(
    problem: Problem, forest: Forest, table: Table, labels: Labels
) -> dict[str, list[float]]:
    """The metrics of a finished forest, round by round."""
    scores = problem.backend.xp.empty((forest.n_outputs, len(labels.targets)), np.float64)
    measures = problem.bind(Scored(scores, labels.targets, labels.weights))
    history: dict[str, list[float]] = {name: [] for name in measures}
    for stage in Predictor(problem.backend, forest, table).staged_scores():
        scores[...] = (stage[labels.kept_rows] if len(labels.kept_rows) else stage).T
        add_offsets(scores, labels.offsets, problem.objective)
        for name, measure in measures.items():
            history[name].append(measure())
    return history


def _cut_at_best(problem: Problem, outcome: Outcome, name: str) -> Outcome:
    values = outcome.history[name][problem.metrics[-1].name]
    n_rounds = 1 + int(np.argmin([problem.metrics[-1].badness(value) for value in values]))
    return outcome._replace(forest=outcome.forest.first_rounds(n_rounds))


def _with_folds(backend: Backend, data: Binned, rows: Rows, plan: Plan) -> Binned:
    """Unchanged if no row can be held out."""
    folds = assign_folds(backend, rows, plan.holdout_share)
    any_held = (folds < plan.n_members).any()
    return data._replace(folds=folds, n_members=plan.n_members) if any_held else data


def _calibration(
    task: Task, fitted: Fitted, rows: Rows, watched: tuple[Table, Labels] | None
) -> Calibration | None:
    """On the held-out rows of a default fit, or on the watched ones that took their place."""
    backend, parameters, objective, _, (source, labels, *_) = task
    if not isinstance(parameters, RegressorParameters) or objective.labels:
        return None
    calibrator = partial(Calibrator, backend, objective, fitted.schema, fitted.forest)
    if watched is not None:
        return calibrator(watched[0]).on_new_rows(watched[1], rows.seed)
    if (held := fitted.out_of_sample) is None:
        return None
    places = backend.to_device(held.rows)
    if len(labels.kept_rows):
        places = backend.xp.searchsorted(labels.kept_rows.astype(np.int64), places)
    groups = None if rows.groups is None else rows.groups[places]
    # As they are encoded for prediction, target statistics include these rows' own targets.
    return calibrator(encode(backend, fitted.schema, source)).on_held_out(
        held, rows._replace(n_rows=len(places), groups=groups), fitted.schema.target_features()
    )


def fit_forest(task: Task, watched: list[Labelled], earlier: Earlier | None) -> Fitted:
    backend, parameters, objective, n_outputs, (source, labels, *_) = task
    automatic, patience = is_auto(parameters.n_estimators), parameters.early_stopping_rounds
    metrics = chosen_metrics(task, is_judged=bool(automatic or patience or watched))
    rows = task.rows()
    plan = make_plan(parameters, rows, source, loss_of(parameters, objective, labels, n_outputs))
    stops_on_watched = bool(watched) and patience is not None
    holds_out = plan.n_members > 0 and not stops_on_watched
    first_share = plan.holdout_share if holds_out else 1 / N_FOLDS

    if earlier is None:
        schema, data = prepare(task, rows, first_share)
    else:
        schema, data = earlier.schema, resume(task, earlier, rows, first_share, watched)
    if holds_out:
        if rows.groups is None and not rows.in_time_order:
            rows = rows._replace(groups=twin_groups(backend, data, schema))
        data = _with_folds(backend, data, rows, plan)
    if holds_out and data.folds is None:
        if not is_auto(parameters.validation_fraction):
            raise ValueError(f"validation_fraction={first_share} holds none of these rows out")
        patience = None  # a handful of rows has none to spare
    tables = [cache(partial(watched_table, backend, schema, *one)) for one in enumerate(watched)]
    if not automatic or stops_on_watched or parameters.callbacks:
        bins = map(partial(watched_bins, backend, data), watched, tables)
        data = data._replace(watched=tuple(zip(bins, (one.labels for one in watched), strict=True)))
    # The default recipe's finished forest is measured afterwards.
    replayed = [table() for table in tables if automatic]
    start = (
        best_constant(backend, data, objective)
        if earlier is None
        else earlier.forest.base_scores.tolist()
    )

    with progress_bar(None if automatic else parameters.n_estimators) as advance:
        steadies = automatic and holds_out and parameters.eval_metric is None and objective.loss
        decider = Metric("steady", steady_loss) if steadies else metrics[-1]
        callbacks, iterations = (
            parameters.callbacks or (),
            count(earlier.forest.n_rounds if earlier else 0),
        )
        problem = Problem(
            backend, objective, metrics, decider, callbacks, advance, start, iterations
        )
        if not automatic:
            result = run(problem, data, plan.trials[0], patience)
            forest = joined([earlier.forest, result.forest]) if earlier else result.forest
            return Fitted(
                schema, forest, result.history, [describe(plan.trials[0], result, 1.0)], None
            )
        outcome = recipe.follow_recipe(problem, data, parameters, plan)
    for index, (table, own) in enumerate(zip(replayed, watched, strict=True)):
        outcome.history[watched_name(index)] = _replay(problem, outcome.forest, table, own.labels)
    if stops_on_watched:
        outcome = _cut_at_best(problem, outcome, watched_name(len(watched) - 1))
    kept = out_of_sample(problem, data, labels, outcome.judged)
    fitted = Fitted(schema, outcome.forest, outcome.history, outcome.recipe, kept)
    last = (replayed[-1], watched[-1].labels) if stops_on_watched else None
    return fitted._replace(calibration=_calibration(task, fitted, rows, last))
