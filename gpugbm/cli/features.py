"""A file's features for training: judged from their values, or as an earlier model's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from gpugbm.cli.cells import Cells, Spelling
from gpugbm.cli.columns import Columns, plain
from gpugbm.cli.conforming import model_batches, model_kinds
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.inference import as_categories
from gpugbm.cli.number_text import read_numbers
from gpugbm.cli.options import wrong_option
from gpugbm.cli.roles import Roles
from gpugbm.cli.text import note
from gpugbm.estimators.base import GBMEstimator
from gpugbm.tables.columns import CODES, NUMBERS, TEXT, kind_of


class Features(NamedTuple):
    """Of every data row."""

    names: list[str]
    read: Callable[[], Iterable[pa.Table]]
    is_streamed: bool  # or else they are one table, in memory


class Contents(NamedTuple):
    features: Features
    others: Columns  # as the file has them
    date_formats: dict[str, list[str]]  # of the features


def _held(table: pa.Table) -> Features:
    return Features(table.column_names, lambda: [table], is_streamed=False)


class Marks(NamedTuple):
    """Columns that the user has said how to treat, by the file's own names."""

    ignore: list[str]
    categorical_features: list[str]
    numeric: list[str]


def check_marks(roles: Roles, marks: Marks) -> None:
    if clashes := {*roles.targets} & {*roles.others.values(), *marks.ignore}:
        raise ValueError(f"column {min(clashes)!r} is the target, and nothing else")
    categorical, numeric = {*marks.categorical_features}, {*marks.numeric}
    if clashes := (categorical | numeric) & {*roles.names, *marks.ignore} | categorical & numeric:
        raise ValueError(f"column {min(clashes)!r} is given two roles")


def _feature_names(data: DataFile, roles: Roles, marks: Marks) -> list[str]:
    if unnamed := [str(index + 1) for index, name in enumerate(data.names) if not name]:
        note(f"left out column {', '.join(unnamed)}, for want of a name")
    left_out = {"", *roles.names, *marks.ignore}
    if not (names := [name for name in data.names if name not in left_out]):
        raise ValueError(f"{data.path} has no columns to learn from besides the target")
    return names


def _judged(columns: Columns, name: str, marks: Marks) -> Any:
    """Takes the column out of `columns`, as text needs more memory than what it becomes."""
    inference, numeric = columns.inference, name in marks.numeric
    read = as_categories if name in marks.categorical_features else inference.feature
    column = columns.read(name, inference.numbers if numeric else read, numeric)
    del columns.raw[name]
    return plain(column) if numeric and kind_of(column) == CODES else column


def _streamed(data: DataFile, names: list[str], columns: Columns, marks: Marks) -> Features:
    """Parquet keeps its types, so only the columns of --numeric need judging, one at a time."""
    types = {}
    for name in marks.numeric:
        columns.raw |= data.whole_by_name([name])
        types[name] = _judged(columns, name, marks).type
    positions, spelling = data.positions(names), columns.spelling

    def typed(name: str, column: pa.Array) -> pa.Array:
        if name not in types:
            return column
        if kind_of(column) == TEXT:
            column = read_numbers(Cells(name, column, spelling))
        return column.cast(types[name], safe=False)

    def read() -> Iterator[pa.Table]:
        for batch in data.batches(positions, data.batch_rows()):
            yield pa.table(list(map(typed, names, batch)), names)

    return Features(names, read, is_streamed=True)


def new_features(data: DataFile, spelling: Spelling, roles: Roles, marks: Marks) -> Contents:
    names = _feature_names(data, roles, marks)
    raw = data.whole_by_name(roles.names if data.is_streamed else [*names, *roles.names])
    columns = Columns(raw, data.separator, spelling)
    if data.separator and not spelling.decimal:
        as_text = roles.groups, roles.qid, *marks.categorical_features
        columns.find_decimal([name for name in raw if name not in as_text], data.batch_rows())
    if data.is_streamed:
        features = _streamed(data, names, columns, marks)
    else:
        features = _held(pa.table({name: _judged(columns, name, marks) for name in names}))
    return Contents(features, columns, columns.inference.date_formats)


def model_features(
    model: GBMEstimator, data: DataFile, spelling: Spelling, roles: Roles, marks: Marks
) -> Contents:
    """Options may repeat how the model takes a column, but cannot change it."""
    allowed = {
        "target": (),
        "ignore": (),
        "categorical_features": (TEXT, CODES),
        "numeric": (NUMBERS,),
    }
    marked = {"target": roles.targets} | marks._asdict()
    for name, kind, _ in model_kinds(model, model.schema_.names or []):
        own = data.own_name(name, "the model needs it")
        for option, kinds in allowed.items():
            if own in marked[option] and kind not in kinds:
                raise wrong_option(option, f"--init-model has {name!r} as a feature, of {kind}")
    batches = partial(model_batches, model, data, spelling, roles, marks.ignore)
    ((table, others, formats),) = deque(batches(whole=not data.is_streamed), maxlen=1)
    if not data.is_streamed:
        return Contents(_held(table), others, formats)
    features = Features(table.column_names, lambda: (one.features for one in batches()), True)
    others = Columns(data.whole_by_name(roles.names), data.separator, others.spelling)
    return Contents(features, others, formats)
