"""The true values of a file's rows, and the task that they suggest."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.columns import Columns, as_numpy, is_present, plain, refuse_first
from gpugbm.cli.conforming import ColumnReader, Kind
from gpugbm.cli.roles import Roles
from gpugbm.cli.tasks import Task, has_classes, task_of
from gpugbm.cli.text import listed
from gpugbm.estimators.persistence import Estimator
from gpugbm.tables.columns import CODES, NUMBERS, TEXT, kind_of

MOST_NUMBERED_CLASSES = 30
FEWEST_LABELS_OF_IDS = 20


class Targets(NamedTuple):
    values: np.ndarray  # (rows,), (rows, targets), or (rows, 2) for the bounds of censored times
    known: np.ndarray  # the rows where they mean anything
    task: Task
    reason: str = ""  # why that task, if it was inferred


def _has_fractions(values: pa.Array) -> bool:
    numbers = values.to_numpy()
    return bool((np.floor(numbers) != numbers).any())


def _infer_task(column: Any, name: str) -> tuple[Task, str]:
    """The task, and the reason for it."""
    kind, values = kind_of(column), plain(column)
    values = values.filter(pa.array(is_present(values)))
    if kind == NUMBERS and pa.types.is_floating(values.type) and _has_fractions(values):
        return Task.regression, "holds quantities"  # with no table of the distinct values
    distinct = values.unique().to_numpy(zero_copy_only=False)
    if kind == TEXT and len(distinct) > max(len(values) / 2, FEWEST_LABELS_OF_IDS):
        raise ValueError(
            f"column {name!r} has {len(distinct):,} different texts in {len(values):,} rows, such "
            f"as {distinct[0]!r}: if they really are classes, pass --task classification"
        )
    if kind in (TEXT, CODES) or distinct.dtype.kind == "b":
        return Task.classification, "holds labels"
    if kind != NUMBERS:
        raise ValueError(f"column {name!r} holds {kind}: a target must hold numbers or labels")
    if np.isfinite(distinct).all():
        if len(distinct) == 2:
            return Task.classification, "has two values"
        numbered = distinct.min() in (0, 1) and np.ptp(distinct) == len(distinct) - 1
        if numbered and 2 < len(distinct) <= min(MOST_NUMBERED_CLASSES, len(values) / 2):
            return (
                Task.classification,
                f"holds the integers {distinct.min():g} to {distinct.max():g}",
            )
    return Task.regression, "holds quantities"


def _check_finite(numbers: np.ndarray, name: str) -> np.ndarray:
    refuse_first(np.isinf(numbers), name, numbers, "a target must be finite", range(len(numbers)))
    return numbers


def _numbers(columns: Columns, roles: Roles, task: Task | None) -> Targets:
    parts = [_check_finite(columns.numbers(name), name) for name in roles.targets]
    if roles.event:
        events = columns.events(roles.event)
        parts.append(np.select([events == 1, events == 0], [parts[0], np.inf], np.nan))
    elif roles.upper:
        upper = columns.numbers(roles.upper)
        parts.append(np.where(np.isnan(upper), np.inf, upper))
    values = np.column_stack(parts)
    known = ~np.isnan(values).any(axis=1)
    if task:
        return Targets(values if len(parts) > 1 else parts[0], known, task)
    if np.isin(values[known], (0, 1)).all():
        return Targets(values, known, Task.classification, "hold only 0 and 1")
    return Targets(values, known, Task.regression, "hold quantities")


def new_targets(columns: Columns, roles: Roles, task: Task | None) -> Targets:
    if len(roles.targets) > 1 or task in (Task.regression, Task.ranking):
        return _numbers(columns, roles, task)
    (name,), inference, reason = roles.targets, columns.inference, ""
    overrides = "--task classification", "--task regression"
    typed = columns.read(
        name, inference.classes if task else lambda cells: inference.column(cells, *overrides)
    )
    column = plain(typed)
    if not (known := is_present(column)).any():
        raise ValueError(f"column {name!r}, the target, has no values")
    if task is None:
        task, reason = _infer_task(typed, name)
    filler = column[int(known.argmax())]  # keeps integers and booleans what they are
    values = as_numpy(column.fill_null(filler))
    if values.dtype.kind == "f":
        _check_finite(values, name)
    return Targets(values, known, task, reason)


def _class_numbers(column: pa.Array, classes: pa.Array, name: str) -> pa.Array:
    """Each row's position among the classes, or null if it has no label."""
    try:
        common = classes.cast(column.type) if kind_of(classes) != NUMBERS else classes
        if kind_of(classes) == NUMBERS and column.type != classes.type:
            column, common = column.cast(pa.float64()), classes.cast(pa.float64())
        positions = pc.index_in(column, common)
    except pa.ArrowException:
        positions = pa.nulls(len(column), pa.int32())
    if (unknown := is_present(column) & ~is_present(positions)).any():
        row = int(unknown.argmax())
        raise ValueError(
            f"column {name!r} has {column[row].as_py()!r} in data row {row + 1:,}, "
            f"which is not one of the model's classes ({listed(classes.to_pylist())}): correct it, "
            "or name it in --missing to leave such rows out"
        )
    return positions


def model_targets(columns: Columns, roles: Roles, model: Estimator) -> Targets:
    """As a fitted model knows them."""
    if not has_classes(model):
        return _numbers(columns, roles, task_of(model))
    (name,), classes = roles.targets, pa.array(model.classes_)
    levels = list(map(str, model.classes_)) if kind_of(classes) == TEXT else []
    reader = ColumnReader(Kind(name, kind_of(classes), levels), columns.spelling, columns.separator)
    positions = _class_numbers(plain(reader.read(columns.raw[name], 0)), classes, name)
    values = model.classes_[positions.fill_null(0).to_numpy()]
    return Targets(values, is_present(positions), Task.classification)
