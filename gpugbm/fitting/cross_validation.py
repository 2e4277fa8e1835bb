"""A model for each fold, all boosted in step, so that each round has a cross-validated score."""

import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.protocol import Binned, Labels, in_order
from gpugbm.backends.trainer import Trainer
from gpugbm.boosting import best_constant, rounds
from gpugbm.callbacks import Round, is_stopped, progress_bar
from gpugbm.fitting.folds import N_FOLDS, Rows
from gpugbm.fitting.judging import chosen_metrics
from gpugbm.fitting.plan import loss_of, make_plan
from gpugbm.fitting.preparation import Task, bin_training, labelled, learn_schema, prepare
from gpugbm.fitting.runs import scored_rows
from gpugbm.fitting.splitters import Split, make_splits
from gpugbm.fitting.twins import twin_groups
from gpugbm.metrics import Metric
from gpugbm.params import Parameters, is_auto
from gpugbm.tables.schema import Schema

TRACE = 2.0**-40  # a held-out row's weight in the start, so that no class is impossible
QUANTITY_TRACE = 2.0**-400  # so that not even an outlier shows


class CrossValidation(NamedTuple):
    """What `gpugbm.cv` returns."""

    scores: dict[str, np.ndarray]  # by metric: (rounds, folds)
    best_iteration: int  # from 0, by the mean over the folds of the last metric
    best_score: float


def _learnt_without_held_out(task: Task, rows: Rows, split: Split) -> tuple[Schema, Binned]:
    chosen = task.backend.to_device(split.train)
    targets, weights, kept, offsets = task.training.labels
    labels = Labels(
        targets[chosen],
        None if weights is None else weights[chosen],
        kept[chosen] if len(kept) else chosen.astype(np.int32),
        None if offsets is None else offsets[:, chosen],
    )
    classes, groups = (None if one is None else one[chosen] for one in (rows.classes, rows.groups))
    own = task._replace(training=task.training._replace(labels=labels))
    own_rows = rows._replace(n_rows=len(chosen), classes=classes, groups=groups)
    schema, table = learn_schema(own, own_rows, 1 / N_FOLDS)
    return schema, bin_training(task, schema, table, rows.seed)


def _binned_folds(task: Task, rows: Rows, folds: Any) -> list[tuple[Binned, Split]]:
    """The folds share their bins, unless those hold target statistics."""
    schema, data = prepare(task, rows, 1 / N_FOLDS)
    splits = make_splits(task, rows, folds, lambda: twin_groups(task.backend, data, schema))
    if not schema.target_features():
        return [(data, split) for split in splits]
    key = schema, [hashlib.sha256(split.train.tobytes()).digest() for split in splits]
    prepared = task.training.memo.recall(
        task.backend,
        "folds",
        lambda kept: key,
        lambda: [_learnt_without_held_out(task, rows, split) for split in splits],
    )
    return [(labelled(task, *one), split) for one, split in zip(prepared, splits, strict=True)]


def _fold(
    task: Task, settings: Parameters, metrics: list[Metric], data: Binned, split: Split
) -> tuple[Trainer, Callable[[], list[float]]]:
    backend, objective, trains = task.backend, task.objective, np.zeros(len(data.targets), np.uint8)
    trains[split.train] = 1
    trace = TRACE if objective.of_log_odds else QUANTITY_TRACE
    weights = backend.to_device(np.where(trains, 1.0, trace))
    weights *= 1.0 if data.weights is None else data.weights
    start = best_constant(backend, data._replace(weights=weights), objective)
    trainer = Trainer(
        backend, data._replace(folds=backend.to_device(trains)), objective, settings, start
    )
    test = backend.to_device(split.test)
    scores, picking = data.shard.picking(backend, trainer.scores, test)
    judged = scored_rows(data, test, scores)
    measures = [metric.bind(backend, objective, judged) for metric in metrics]

    def measure() -> list[float]:
        in_order(picking)()
        return [one() for one in measures]

    return trainer, measure


def cross_validate(task: Task, folds: Any) -> CrossValidation:
    _, parameters, objective, n_outputs, (source, labels, *_) = task
    if is_auto(parameters.n_estimators):
        raise ValueError(
            "cv needs n_estimators. To judge a default fit, use scikit-learn's cross_validate"
        )
    if not is_auto(parameters.validation_fraction):
        raise ValueError("validation_fraction would have no effect in cv: give folds")
    metrics, rows = chosen_metrics(task, is_judged=True), task.rows()
    [settings] = make_plan(
        parameters, rows, source, loss_of(parameters, objective, labels, n_outputs)
    ).trials
    models = [_fold(task, settings, metrics, *one) for one in _binned_folds(task, rows, folds)]
    names = [metric.name for metric in metrics]
    patience = parameters.early_stopping_rounds or math.inf
    values, means, best, crew = [], [], 0, source.in_pieces().crew
    with progress_bar(settings.n_estimators, crew.rank > 0) as advance:
        in_step = zip(
            *(rounds(trainer, settings.n_estimators) for trainer, _ in models), strict=True
        )
        for iteration, _ in enumerate(in_step):
            values.append(np.array([measure() for _, measure in models]).T)
            means.append([math.fsum(one) / len(models) for one in values[-1]])
            if metrics[-1].badness(means[-1][-1]) < metrics[-1].badness(means[best][-1]):
                best = iteration
            advance()
            this = Round(iteration, {"cv": dict(zip(names, means[-1], strict=True))})
            if is_stopped(parameters.callbacks or (), this, crew) or iteration - best >= patience:
                break
    scores = dict(zip(names, np.stack(values, axis=1), strict=True))
    return CrossValidation(scores, best, means[best][-1])
