"""From checked rows to a forest: encode, bin, and then boost plainly or by the default recipe."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.binning import bin_like, make_dataset
from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.callbacks import progress_bar
from gpugbm.compiler.arguments import Array
from gpugbm.fitting import recipe
from gpugbm.fitting.folds import N_FOLDS, Rows, assign_folds
from gpugbm.fitting.outcome import Outcome, OutOfSample, describe, out_of_sample
from gpugbm.fitting.plan import Plan, make_plan
from gpugbm.fitting.runs import History, Problem, run, watched_name
from gpugbm.forest import Forest
from gpugbm.metrics import Scored, metrics_named
from gpugbm.objectives import Objective
from gpugbm.params import Parameters, holdout_share, is_auto, resolved, seed_of
from gpugbm.tables.matrix import Table
from gpugbm.tables.schema import Schema, Transfer, fit_schema
from gpugbm.tables.sources import Source
from gpugbm.tables.statistics import Supervision


class Watched(NamedTuple):
    source: Source
    labels: Labels


class Fitted(NamedTuple):
    schema: Schema
    forest: Forest
    history: History
    recipe: list[dict[str, Any]]
    out_of_sample: OutOfSample | None


def planned_rounds(parameters: Parameters) -> int:
    """A guess, for the choice of a device."""
    return (
        recipe.TYPICAL_ROUNDS if is_auto(parameters.n_estimators) else int(parameters.n_estimators)
    )


def transfer_for(backend: Backend, source: Source) -> Transfer:
    if source.card is None:
        return Transfer(lambda column: column, lambda feature: feature)
    return Transfer(backend.to_host, backend.to_device)


def _encode_watched(backend: Backend, schema: Schema, watched: list[Watched]) -> list[Table]:
    tables = []
    for index, (source, _) in enumerate(watched):
        try:
            tables.append(schema.encode(source, transfer_for(backend, source), "the model"))
        except ValueError as error:
            raise ValueError(f"eval_set[{index}]: {error}") from None
    return tables


def _replay(
    problem: Problem, forest: Forest, table: Table, labels: Labels
) -> dict[str, list[float]]:
    """The metrics of a finished forest, round by round."""
    scores = problem.backend.xp.empty((forest.n_outputs, len(labels.targets)), np.float64)
    measures = problem.bind(Scored(scores, labels.targets, labels.weights))
    history: dict[str, list[float]] = {name: [] for name in measures}
    for stage in Predictor(problem.backend, forest, table).staged_scores():
        scores[...] = (stage[labels.kept_rows] if len(labels.kept_rows) else stage).T
        for name, measure in measures.items():
            history[name].append(measure())
    return history


def _cut_at_best(problem: Problem, outcome: Outcome, name: str) -> Outcome:
    values = outcome.history[name][problem.metrics[-1].name]
    n_rounds = 1 + int(np.argmin([problem.badness(value) for value in values]))
    return outcome._replace(forest=outcome.forest.first_rounds(n_rounds))


def _make_plan(parameters: Parameters, rows: Rows, source: Source, n_classes: int) -> Plan:
    if is_auto(parameters.n_estimators):
        return make_plan(parameters, rows, source.cell_count(), n_classes)
    n_members = int(parameters.early_stopping_rounds is not None)
    return Plan([resolved(parameters)], n_members, holdout_share(parameters), 0)


def _supervision(backend: Backend, labels: Labels, folds: Array, n_classes: int) -> Supervision:
    weights = np.ones(len(folds)) if labels.weights is None else backend.to_host(labels.weights)
    return Supervision(backend.to_host(labels.targets), weights, backend.to_host(folds), n_classes)


def fit_forest(
    backend: Backend,
    parameters: Parameters,
    objective: Objective,
    training: Watched,
    watched: list[Watched],
    groups: Array | None,
) -> Fitted:
    (source, labels), seed = training, seed_of(parameters)
    metrics = metrics_named(parameters.eval_metric, objective)
    automatic, patience = is_auto(parameters.n_estimators), parameters.early_stopping_rounds
    classes = labels.targets if objective.probabilities else None
    n_classes = 0 if classes is None else int(classes.max()) + 1
    rows = Rows(len(labels.targets), classes, groups, parameters.holdout == "last", seed)
    plan = _make_plan(parameters, rows, source, n_classes)
    stops_on_watched = bool(watched) and patience is not None
    holds_out = plan.n_members > 0 and not stops_on_watched
    first_share = plan.holdout_share if holds_out else 1 / N_FOLDS
    folds = cache(lambda: assign_folds(backend, rows, first_share))

    schema, table = fit_schema(
        source,
        parameters.categorical_features,
        lambda: backend.to_host(labels.kept_rows),
        cache(lambda: _supervision(backend, labels, folds(), n_classes)),
        transfer_for(backend, source),
    )
    tables = _encode_watched(backend, schema, watched)
    data = make_dataset(backend, table, labels, parameters.max_bin, seed, schema.set_levels())
    del table
    if holds_out and (folds() < plan.n_members).any():
        data = data._replace(folds=folds(), n_members=plan.n_members)
    elif holds_out:
        patience = None  # a handful of rows has none to spare
    # The default recipe must not learn from an eval_set that was given only to be measured.
    live = [] if automatic and not stops_on_watched else [rows for _, rows in watched]
    binned = [
        (bin_like(backend, data, table, rows.kept_rows), len(rows.targets))
        for table, rows in zip(tables, live, strict=False)
    ]
    data = data._replace(watched=tuple(binned))

    with progress_bar(None if automatic else parameters.n_estimators) as advance:
        problem = Problem(backend, objective, metrics, parameters.callbacks or (), advance, live)
        if not automatic:
            result = run(problem, data, plan.trials[0], patience)
            parts = [describe(plan.trials[0], result, 1.0)]
            return Fitted(schema, result.forest, result.history, parts, None)
        outcome = recipe.follow_recipe(problem, data, parameters, plan)
    for index, (table, (_, own)) in enumerate(zip(tables, watched, strict=True)):
        outcome.history[watched_name(index)] = _replay(problem, outcome.forest, table, own)
    if stops_on_watched:
        outcome = _cut_at_best(problem, outcome, watched_name(len(watched) - 1))
    kept = out_of_sample(backend, data, labels, outcome.judged)
    return Fitted(schema, outcome.forest, outcome.history, outcome.recipe, kept)
