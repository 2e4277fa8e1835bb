"""From checked rows to a forest: encode, bin, and then boost plainly or by the default recipe."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.binning import bin_like, make_dataset
from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Dataset, Labels
from gpugbm.backends.trainer import add_offsets
from gpugbm.boosting import best_constant
from gpugbm.callbacks import progress_bar
from gpugbm.compiler.arguments import Array
from gpugbm.fitting import recipe
from gpugbm.fitting.folds import N_FOLDS, Rows, assign_folds
from gpugbm.fitting.judging import steady_loss
from gpugbm.fitting.outcome import Outcome, OutOfSample, describe, out_of_sample
from gpugbm.fitting.plan import Plan, loss_of, make_plan
from gpugbm.fitting.runs import History, Problem, run, watched_name
from gpugbm.fitting.supervision import supervision
from gpugbm.fitting.twins import twin_groups
from gpugbm.forest import Forest
from gpugbm.metrics import Metric, Scored, metrics_named
from gpugbm.objectives import Objective
from gpugbm.params import Parameters, is_auto, seed_of
from gpugbm.tables.constraints import constraints_of
from gpugbm.tables.matrix import Table
from gpugbm.tables.schema import Schema, Transfer, fit_schema
from gpugbm.tables.sources import Source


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
        add_offsets(scores, labels.offsets, problem.objective)
        for name, measure in measures.items():
            history[name].append(measure())
    return history


def _cut_at_best(problem: Problem, outcome: Outcome, name: str) -> Outcome:
    values = outcome.history[name][problem.metrics[-1].name]
    n_rounds = 1 + int(np.argmin([problem.metrics[-1].badness(value) for value in values]))
    return outcome._replace(forest=outcome.forest.first_rounds(n_rounds))


def _with_folds(
    backend: Backend,
    data: Dataset,
    schema: Schema,
    rows: Rows,
    plan: Plan,
    plain_folds: Callable[[], Array],
) -> Dataset:
    """Unchanged if no row can be held out."""
    twins = (
        twin_groups(backend, data, schema)
        if rows.groups is None and not rows.in_time_order
        else None
    )
    if twins is None:
        folds = plain_folds()
    else:
        folds = assign_folds(backend, rows._replace(groups=twins), plan.holdout_share)
    any_held = (folds < plan.n_members).any()
    return data._replace(folds=folds, n_members=plan.n_members) if any_held else data


def fit_forest(
    backend: Backend,
    parameters: Parameters,
    objective: Objective,
    n_outputs: int,
    training: Watched,
    watched: list[Watched],
    groups: Array | None,
) -> Fitted:
    (source, labels), seed = training, seed_of(parameters)
    metrics = metrics_named(parameters.eval_metric, objective)
    automatic, patience = is_auto(parameters.n_estimators), parameters.early_stopping_rounds
    classes = labels.targets if objective.classifies else None
    n_classes = 0 if classes is None else int(classes.max()) + 1
    rows = Rows(len(labels.targets), classes, groups, parameters.holdout == "last", seed)
    plan = make_plan(parameters, rows, source, loss_of(objective, labels, n_outputs))
    stops_on_watched = bool(watched) and patience is not None
    holds_out = plan.n_members > 0 and not stops_on_watched
    first_share = plan.holdout_share if holds_out else 1 / N_FOLDS
    folds = cache(lambda: assign_folds(backend, rows, first_share))

    schema, table = fit_schema(
        source,
        parameters.categorical_features,
        lambda: backend.to_host(labels.kept_rows),
        cache(lambda: supervision(backend, objective, labels, folds(), n_classes)),
        transfer_for(backend, source),
    )
    constraints = constraints_of(
        schema, parameters.monotone_constraints, parameters.interaction_constraints
    )
    if constraints.directions is not None and objective.location_outputs == 0:
        raise ValueError("monotone_constraints has no meaning with more than two classes")
    tables = _encode_watched(backend, schema, watched)
    data = make_dataset(backend, table, labels, parameters.max_bin, seed, schema.set_levels())
    del table
    if holds_out:
        data = _with_folds(backend, data, schema, rows, plan, folds)
    if holds_out and data.folds is None:
        if not is_auto(parameters.validation_fraction):
            raise ValueError(f"validation_fraction={first_share} holds none of these rows out")
        patience = None  # a handful of rows has none to spare
    # The default recipe's finished forest is measured afterwards.
    is_read = not automatic or stops_on_watched or parameters.callbacks
    live = [labels for _, labels in watched] if is_read else []
    binned = [
        (bin_like(backend, data, table, rows.kept_rows), rows)
        for table, rows in zip(tables, live, strict=False)
    ]
    data = data._replace(watched=tuple(binned), constraints=constraints)
    start = best_constant(backend, data, objective)

    with progress_bar(None if automatic else parameters.n_estimators) as advance:
        steadies = automatic and holds_out and parameters.eval_metric is None
        decider = Metric("steady", steady_loss) if steadies else metrics[-1]
        problem = Problem(
            backend, objective, metrics, decider, parameters.callbacks or (), advance, start
        )
        if not automatic:
            result = run(problem, data, plan.trials[0], patience)
            parts = [describe(plan.trials[0], result, 1.0)]
            return Fitted(schema, result.forest, result.history, parts, None)
        outcome = recipe.follow_recipe(problem, data, parameters, plan)
    for index, (table, (_, own)) in enumerate(zip(tables, watched, strict=True)):
        outcome.history[watched_name(index)] = _replay(problem, outcome.forest, table, own)
    if stops_on_watched:
        outcome = _cut_at_best(problem, outcome, watched_name(len(watched) - 1))
    kept = out_of_sample(problem, data, labels, outcome.judged)
    return Fitted(schema, outcome.forest, outcome.history, outcome.recipe, kept)
