"""Taking up a fitted model where it left off."""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.growth import leaf_width
from gpugbm.backends.prediction import table_scores
from gpugbm.backends.protocol import Binned, Labels, Progress
from gpugbm.backends.scores import first_scores
from gpugbm.backends.shards import shard_of
from gpugbm.compiler.arguments import Array
from gpugbm.fitting.folds import Rows
from gpugbm.fitting.preparation import (
    Labelled,
    Task,
    bin_training,
    encode,
    labelled,
    learn_schema,
    watched_table,
)
from gpugbm.forest import Forest
from gpugbm.params import SCALAR_LEAVES, VECTOR_LEAVES, Parameters, is_auto
from gpugbm.tables.constraints import constraints_of
from gpugbm.tables.encodings import Categories, Moments
from gpugbm.tables.matrix import Columns, Table
from gpugbm.tables.pieces import Pieces
from gpugbm.tables.schema import Schema, marked_columns


class Earlier(NamedTuple):
    schema: Schema
    forest: Forest
    parameters: Parameters


def _is_alike(first: Categories | Moments, second: Categories | Moments) -> bool:
    """Statistics from another release may have other last digits."""
    if not (isinstance(first, Categories) and isinstance(second, Categories)):
        return first == second
    if first.levels != second.levels or first.width != second.width:
        return False
    if first.statistics is None or second.statistics is None:
        return first.statistics is second.statistics
    sizes = abs(first.statistics).max(axis=1, keepdims=True)
    return bool((abs(first.statistics - second.statistics) <= 1e-9 * sizes).all())


def _has_same_statistics(first: Schema, second: Schema) -> bool:
    ours, theirs = first.encodings, second.encodings
    is_alike = (_is_alike(one, theirs[index]) for index, one in ours.items())
    return first.names == second.names and ours.keys() == theirs.keys() and all(is_alike)


def _scores_so_far(task: Task, forest: Forest, table: Table, labels: Labels) -> Array:
    """Offsets first and then tree by tree, as in training, so that the rounding is the same."""
    backend, kept = task.backend, labels.kept_rows if len(labels.kept_rows) else slice(None)
    scores = backend.xp.zeros((table.shape[0], forest.n_outputs), np.float64)
    scores[kept] = first_scores(backend, task.objective, forest.base_scores.tolist(), labels).T
    scores = table_scores(backend, forest, table, scores)
    shard = shard_of(backend, table, labels.kept_rows)
    return backend.xp.ascontiguousarray(shard.own(scores[kept]).T)


def _tables(task: Task, schema: Schema, rows: Rows, first_share: float) -> tuple[Table, Table]:
    """The features that the earlier trees read, and those that new ones may.

    Target statistics can be had out of fold only for the very rows that they came from. Other rows
    may overlap with those, and so would see their own targets: new trees do without them.
    """
    table = encode(task.backend, schema, task.training.source)
    hidden = set(schema.target_features())
    if not hidden:
        return table, table
    relearnt, out_of_fold = learn_schema(task, rows, first_share)
    if _has_same_statistics(relearnt, schema):
        return out_of_fold, out_of_fold

    def hide(_: object, piece: Columns) -> Columns:
        return Columns([one * 0 if k in hidden else one for k, one in enumerate(piece.arrays)])

    return table, table.map(hide) if isinstance(table, Pieces) else hide(None, table)


def _check_promises(task: Task, earlier: Earlier) -> None:
    """What the parameters say of the whole model must hold of its earlier trees too."""
    schema, source, given = earlier.schema, task.training.source, task.parameters
    ours, theirs = (
        constraints_of(schema, one.monotone_constraints, one.interaction_constraints)
        for one in (given, earlier.parameters)
    )
    for name, own, other in zip(("monotone", "interaction"), ours, theirs, strict=True):
        if own is not None and (other is None or not np.array_equal(own, other)):
            raise ValueError(
                f"init_model was fitted with other {name}_constraints, so they may not hold"
            )
        if own is not None and source.names not in (None, schema.names) and schema.names:
            raise ValueError(f"with {name}_constraints, X must have init_model's columns in order")
    positions = schema.positions_in(source, "init_model")
    categories = {
        positions[index] for index, one in schema.encodings.items() if isinstance(one, Categories)
    }
    if marked_columns(source, given.categorical_features) - categories:
        raise ValueError(
            "categorical_features has a column that init_model does not take as categories"
        )


def resume(
    task: Task, earlier: Earlier, rows: Rows, first_share: float, watched: list[Labelled]
) -> Binned:
    (schema, forest, _), backend = earlier, task.backend
    if is_auto(task.parameters.n_estimators):
        raise ValueError("init_model needs n_estimators: the number of rounds to add")
    if leaf_width(task.parameters, task.objective, task.n_outputs) != forest.width:
        needed = VECTOR_LEAVES if forest.width > 1 else SCALAR_LEAVES
        raise ValueError(f'init_model\'s trees need multi_strategy="{needed}"')
    _check_promises(task, earlier)
    read, trainable = _tables(task, schema, rows, first_share)
    progress = Progress(
        forest.n_rounds,
        _scores_so_far(task, forest, read, task.training.labels),
        [
            _scores_so_far(task, forest, watched_table(backend, schema, index, one), one.labels)
            for index, one in enumerate(watched)
        ],
    )
    data = labelled(task, schema, bin_training(task, schema, trainable, rows.seed))
    return data._replace(progress=progress)
