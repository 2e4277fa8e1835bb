"""From checked rows to a forest: prepare them, and then boost plainly or by the default recipe."""

from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.prediction import labelled_stages
from gpugbm.backends.protocol import Backend, Binned, Labels
from gpugbm.boosting import best_constant
from gpugbm.callbacks import progress_bar
from gpugbm.fitting import recipe
from gpugbm.fitting.continuation import Earlier, resume
from gpugbm.fitting.folds import N_FOLDS, Rows, assign_folds
from gpugbm.fitting.identity import identity_of
from gpugbm.fitting.intervals import Calibration, Calibrator
from gpugbm.fitting.journal import Journal, Store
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
    for stage in labelled_stages(problem.backend, problem.objective, forest, table, labels):
        scores[...] = stage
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


class _Prepared(NamedTuple):
    schema: Schema
    data: Binned
    rows: Rows
    patience: int | None


def _prepared(
    task: Task, rows: Rows, plan: Plan, watched: list[Labelled], earlier: Earlier | None
) -> _Prepared:
    """The training rows' bins, with folds if some are to be held out."""
    backend = task.backend
    parameters = task.parameters
    patience = task.parameters.early_stopping_rounds
    holds_out = plan.n_members > 0 and not (watched and patience)
    first_share = plan.holdout_share if holds_out else 1 / N_FOLDS
    if earlier is None:
        schema, data = prepare(task, rows, first_share)
    else:
        schema, data = earlier.schema, resume(task, earlier, rows, first_share, watched)
    if not holds_out:
        return _Prepared(schema, data, rows, patience)
    if rows.groups is None and not rows.in_time_order:
        rows = rows._replace(groups=twin_groups(backend, data, schema))
    data = _with_folds(backend, data, rows, plan)
    if data.folds is None and not is_auto(parameters.validation_fraction):
        raise ValueError(f"validation_fraction={first_share} holds none of these rows out")
    return _Prepared(schema, data, rows, None if data.folds is None else patience)


def _plain_fit(
    problem: Problem, prepared: _Prepared, settings: Parameters, earlier: Earlier | None
) -> Fitted:
    result = run(problem, prepared.data, settings, prepared.patience)
    forest = joined([earlier.forest, result.forest]) if earlier else result.forest
    return Fitted(prepared.schema, forest, result.history, [describe(settings, result, 1.0)], None)


def _default_fit(
    task: Task,
    problem: Problem,
    prepared: _Prepared,
    plan: Plan,
    watched: list[tuple[Table, Labels]],
) -> Fitted:
    """Its finished forest is measured on the watched rows afterwards."""
    (schema, data, rows, _), parameters = prepared, task.parameters
    stops_on_watched = bool(watched and parameters.early_stopping_rounds)
    if (
        plan.n_members
        and not stops_on_watched
        and parameters.eval_metric is None
        and task.objective.loss
    ):
        problem = replace(problem, decider=Metric("steady", steady_loss))
    outcome = recipe.follow_recipe(problem, data, parameters, plan)
    for index, (table, labels) in enumerate(watched):
        outcome.history[watched_name(index)] = _replay(problem, outcome.forest, table, labels)
    if stops_on_watched:
        outcome = _cut_at_best(problem, outcome, watched_name(len(watched) - 1))
    kept = out_of_sample(problem, data, task.training.labels, outcome.judged)
    fitted = Fitted(schema, outcome.forest, outcome.history, outcome.recipe, kept)
    last = watched[-1] if stops_on_watched else None
    return fitted._replace(calibration=_calibration(task, fitted, rows, last))


def fit_forest(
    task: Task, watched: list[Labelled], earlier: Earlier | None, store: Store | None
) -> Fitted:
    backend, parameters, objective, n_outputs, (source, labels, *_) = task
    automatic, patience = is_auto(parameters.n_estimators), parameters.early_stopping_rounds
    metrics = chosen_metrics(task, is_judged=bool(automatic or patience or watched))
    rows, before = task.rows(), earlier.forest if earlier else None
    plan = make_plan(parameters, rows, source, loss_of(parameters, objective, labels, n_outputs))
    prepared = _prepared(task, rows, plan, watched, earlier)
    schema, data, crew = prepared.schema, prepared.data, prepared.data.shard.crew
    tables = [cache(partial(watched_table, backend, schema, *one)) for one in enumerate(watched)]
    if not automatic or patience or parameters.callbacks:
        sets = tuple(map(partial(watched_bins, backend, data), watched, tables))
        prepared = prepared._replace(data=data._replace(watched=sets))
    replayed = [
        (table(), one.labels) for table, one in zip(tables, watched, strict=True) if automatic
    ]
    journal = None
    if store is not None:
        identity = identity_of(task, rows.seed, schema, watched, before)
        journal = Journal(store, identity, crew, callable(vars(parameters)["objective"]))
    start = before.base_scores.tolist() if before else best_constant(backend, data, objective)
    with progress_bar(None if automatic else parameters.n_estimators, crew.rank > 0) as advance:
        problem = Problem(
            backend,
            objective,
            metrics,
            decider=metrics[-1],
            callbacks=parameters.callbacks or (),
            advance=advance,
            start=start,
            iterations=count(before.n_rounds if before else 0),
            journal=journal,
        )
        if automatic:
            fitted = _default_fit(task, problem, prepared, plan, replayed)
        else:
            fitted = _plain_fit(problem, prepared, plan.trials[0], earlier)
    if journal:
        journal.close()
    return fitted
