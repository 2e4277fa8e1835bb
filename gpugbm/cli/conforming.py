"""A file's columns as a fitted model knows them, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from gpugbm.cli.cells import Cells, Spelling, folded, tidy
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.date_text import choose_format, read_moments
from gpugbm.cli.number_text import (
    BOOLEAN,
    check_points,
    parse_booleans,
    parse_numbers,
    read_numbers,
    shown_decimal,
)
from gpugbm.cli.text import note
from gpugbm.estimators.base import GBMEstimator
from gpugbm.tables.columns import CODES, DATES, EMPTY, NUMBERS, TEXT, ZONED_DATES, kind_of
from gpugbm.tables.encodings import Categories


def file_settings(model: GBMEstimator) -> dict[str, Any]:
    """What `gpugbm train` remembered. A model fitted in Python has none."""
    return getattr(model, "file_settings_", {})


def _loosely(text: str) -> str:
    return folded(text).lstrip("0")


class Kind(NamedTuple):
    """What the model takes a column to hold."""

    name: str
    kind: str
    levels: Sequence[str] = ()


class ColumnReader:
    """Reads text as one kind of column. Other types are the estimator's to accept or refuse."""

    def __init__(self, column: Kind, spelling: Spelling, separator: str | None) -> None:
        self._name, self._kind, levels = column
        self._levels, self._spelling, self._separator = set(levels), spelling, separator
        self._by_tidy = {tidy(level): level for level in levels}
        self._near_misses = {_loosely(level): level for level in levels}

    def _level(self, text: str) -> str:
        if text in self._levels:
            return text
        if text.isspace():
            return ""
        if level := self._by_tidy.get(tidy(text)):
            return level
        if self._near_misses and (near := self._near_misses.get(_loosely(text))):
            note(f"column {self._name!r}: {text!r} is a new category; the model knows {near!r}")
            self._near_misses = {}
        return text

    def read(self, column: pa.Array, n_before: int) -> pa.Array:
        if self._kind == EMPTY or not (
            kind_of(column) == TEXT or (self._kind == TEXT and pa.types.is_integer(column.type))
        ):
            return column
        cells = Cells(self._name, column, self._spelling, n_before)
        if self._kind == TEXT:
            pairs = zip(cells.raw.to_pylist(), cells.texts.to_pylist(), strict=True)
            return cells.categories(
                [self._level(raw) if text or raw.isspace() else None for raw, text in pairs]
            )
        if self._kind == CODES and self._levels <= {"False", "True"} and cells.all_match(BOOLEAN):
            return cells.by_row(parse_booleans(cells))
        if self._kind in (NUMBERS, CODES):
            check_points(cells, self._separator)
            return read_numbers(cells)
        if self._kind == DATES and not self._spelling.date_formats:
            self._spelling.date_formats = choose_format(cells)  # for the later batches too
        return read_moments(cells, self._kind, self._spelling.date_formats)


class Batch(NamedTuple):
    features: pa.Table
    others: list[pa.Array]
    n_before: int


def _feature_positions(model: GBMEstimator, data: DataFile, others: Sequence[int]) -> list[int]:
    names, n_columns = model.schema_.names, model.schema_.n_columns
    if names is not None:
        return [data.position(name, "the model needs it") for name in names]
    positions = [index for index, name in enumerate(data.names) if name and index not in others]
    if len(positions) != n_columns:
        raise ValueError(
            f"the model was fitted on {n_columns} columns without names, so it takes them in "
            f"order, but {data.path} has {len(positions)} besides those named in options"
        )
    header = Cells("", pa.array([data.names[position] for position in positions]), Spelling())
    numbered = header.texts.to_pylist() == list(map(str, range(n_columns)))  # as pandas names them
    if data.separator and not numbered and not header.unread(parse_numbers(header)).any():
        raise ValueError(f"{data.path} starts with numbers: add a header row")
    return positions


def _file_spelling(
    model: GBMEstimator, data: DataFile, given: Spelling, numbers: dict[str, pa.Array]
) -> Spelling:
    """The decimal mark is the one given, or shown by `numbers`, or that of a like training file."""
    saved = file_settings(model)
    spelling = replace(given, missing=[*given.missing, *saved.get("missing", [])])
    alike = saved.get("separator", data.separator) == data.separator
    decimal = (
        given.decimal
        or shown_decimal(Cells(name, column, spelling) for name, column in numbers.items())
        or (saved.get("decimal") if alike else None)
    )
    return replace(spelling, decimal=decimal)


def _readers(
    model: GBMEstimator, data: DataFile, given: Spelling, kinds: list[Kind], first: list[pa.Array]
) -> list[ColumnReader]:
    """A reader for each of `kinds`, whose first batch is at the start of `first`."""
    texts = [
        (one, column) for one, column in zip(kinds, first, strict=False) if kind_of(column) == TEXT
    ]
    numbers = {one.name: column for one, column in texts if one.kind in (NUMBERS, CODES)}
    if (given.decimal and not numbers and not data.separator) or (given.missing and not texts):
        raise ValueError("--decimal and --missing are for text, and Parquet keeps its types")
    if given.date_formats and not any(one.kind in (DATES, ZONED_DATES) for one, _ in texts):
        raise ValueError("--date-format is of no use: the model reads no dates from text here")
    spelling = _file_spelling(model, data, given, numbers)
    saved = file_settings(model).get("date_formats", {})
    return [
        ColumnReader(
            one,
            replace(spelling, date_formats=given.date_formats or saved.get(one.name, [])),
            data.separator,
        )
        for one in kinds
    ]


def model_batches(
    model: GBMEstimator,
    data: DataFile,
    spelling: Spelling,
    others: Sequence[int],
    other_kinds: Sequence[Kind] = (),
) -> Iterator[Batch]:
    """The columns at `others` are read as `other_kinds`, or else left as the file has them."""
    positions = _feature_positions(model, data, others)
    names = model.schema_.names or [data.names[position] for position in positions]
    kinds = []
    for index, name in enumerate(names):
        encoding = model.schema_.encodings.get(index)
        levels = encoding.levels if isinstance(encoding, Categories) else []
        kinds.append(Kind(name, encoding.kind if encoding else NUMBERS, levels))
    n_before = 0
    for columns in data.batches([*positions, *others], data.batch_rows(model.forest_.n_outputs)):
        if n_before == 0:
            readers = _readers(model, data, spelling, [*kinds, *other_kinds], columns)
        for index, reader in enumerate(readers):
            columns[index] = reader.read(columns[index], n_before)
        features = columns[: len(names)]
        if n_before == 0 and len(names) > 1 and not any(one[0].is_valid for one in features):
            note("data row 1 has no values that the model can use: if it holds units, remove it")
        yield Batch(pa.table(features, names), columns[len(names) :], n_before)
        n_before += len(columns[0])


def offset_column(model: GBMEstimator, given: str | None) -> str | None:
    """The one that `train` was given, unless the user names another, or "" for none."""
    return file_settings(model).get("offset") if given is None else given or None
