"""From checked rows to bins: encode the columns, and bin the training and the watched rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.binning import bin_like, bin_table
from gpugbm.backends.protocol import Backend, Binned, Labels, Watched
from gpugbm.boosting import first_guess
from gpugbm.compiler.arguments import Array
from gpugbm.fitting.folds import Rows, assign_folds
from gpugbm.fitting.memo import Memo
from gpugbm.fitting.supervision import supervision
from gpugbm.objectives import Objective
from gpugbm.params import Parameters, seed_of
from gpugbm.tables.constraints import constraints_of
from gpugbm.tables.matrix import Table
from gpugbm.tables.schema import Schema, Transfer, marked_columns
from gpugbm.tables.sources import Source
from gpugbm.tables.statistics import Supervision


class Labelled(NamedTuple):
    """A table that is trained on or watched."""

    source: Source
    labels: Labels
    groups: Array | None
    memo: Memo


class Task(NamedTuple):
    """What a fit is asked to do."""

    backend: Backend
    parameters: Parameters
    objective: Objective
    n_outputs: int
    training: Labelled

    def rows(self) -> Rows:
        labels, last = self.training.labels, self.parameters.holdout == "last"
        classes = labels.targets if self.objective.classifies else None
        return Rows(
            len(labels.targets), classes, self.training.groups, last, seed_of(self.parameters)
        )


def transfer_for(backend: Backend, source: Source) -> Transfer:
    if source.card is None:
        return Transfer(lambda column: column, lambda feature: feature)
    return Transfer(backend.to_host, backend.to_device)


def encode(backend: Backend, schema: Schema, source: Source, owner: str = "the model") -> Table:
    return schema.encode(source, transfer_for(backend, source), owner)


def learn_schema(task: Task, rows: Rows, first_share: float) -> tuple[Schema, Table]:
    """Target statistics are taken across folds, and the first has `first_share` of the rows."""
    backend, (source, labels, *_) = task.backend, task.training
    marked = marked_columns(source, task.parameters.categorical_features)
    if not (marked or source.count_other_kinds()):
        schema = Schema(source.n_columns, source.names, {})
        return schema, encode(backend, schema, source)
    from gpugbm.tables.learning import learn_encodings

    def supervised() -> Supervision:
        folds = assign_folds(backend, rows, first_share)
        return supervision(backend, task.objective, labels, folds, rows.n_classes)

    kept_rows = backend.to_host(labels.kept_rows)
    return learn_encodings(source, marked, kept_rows, supervised, transfer_for(backend, source))


def bin_training(task: Task, schema: Schema, table: Table, seed: int) -> Binned:
    labels, max_bin = task.training.labels, task.parameters.max_bin
    return bin_table(task.backend, table, labels, max_bin, seed, schema.set_levels())


def labelled(task: Task, schema: Schema, data: Binned) -> Binned:
    """Bins, which may be from an earlier fit, with this one's labels and constraints."""
    parameters, labels = task.parameters, task.training.labels
    constraints = constraints_of(
        schema, parameters.monotone_constraints, parameters.interaction_constraints
    )
    if constraints.directions is not None and task.objective.location_outputs == 0:
        raise ValueError("monotone_constraints has no meaning with more than two classes")
    return data._replace(
        targets=labels.targets,
        weights=labels.weights,
        offsets=labels.offsets,
        constraints=constraints,
    )


def prepare(task: Task, rows: Rows, first_share: float) -> tuple[Schema, Binned]:
    parameters, objective, labels = task.parameters, task.objective, task.training.labels

    def key(prepared: tuple[Schema, Binned]) -> list[Any]:
        marks, class_weight = parameters.categorical_features, vars(parameters).get("class_weight")
        causes = [int(parameters.max_bin), rows.seed, repr(class_weight)]
        causes.append(None if marks is None else np.array(marks, object).tolist())
        if prepared[0].target_features():
            causes += [objective.name, objective.classifies, first_share, rows.in_time_order]
            causes.append(None if labels.offsets is None else first_guess(objective, labels))
        return causes

    def make() -> tuple[Schema, Binned]:
        schema, table = learn_schema(task, rows, first_share)
        return schema, bin_training(task, schema, table, rows.seed)

    schema, data = task.training.memo.recall(task.backend, "bins", key, make)
    return schema, labelled(task, schema, data)


@contextmanager
def blaming_eval_set(index: int) -> Iterator[None]:
    """A ValueError from within says which of the watched sets it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"eval_set[{index}]: {error}") from None


def watched_table(backend: Backend, schema: Schema, index: int, watched: Labelled) -> Table:
    with blaming_eval_set(index):
        return encode(backend, schema, watched.source)


def watched_bins(
    backend: Backend, data: Binned, watched: Labelled, table: Callable[[], Table]
) -> Watched:
    def make() -> tuple[Any, ...]:
        return data.features, *bin_like(backend, data, table(), watched.labels.kept_rows)

    _, bins, shard = watched.memo.recall(
        backend, "watched", lambda kept: kept[0] is data.features, make
    )
    return Watched(bins, watched.labels, shard)
