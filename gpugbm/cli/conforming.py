"""A file's columns as a fitted model knows them, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from gpugbm.cli.cells import Cells, Spelling, folded, tidy
from gpugbm.cli.columns import Columns
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.date_text import choose_format, read_moments
from gpugbm.cli.number_text import (
    BOOLEAN,
    check_points,
    parse_booleans,
    parse_numbers,
    plain_fractions,
    read_numbers,
    shown_decimal,
)
from gpugbm.cli.roles import Roles, file_settings
from gpugbm.cli.text import note
from gpugbm.estimators.base import GBMEstimator
from gpugbm.tables.columns import CODES, DATES, EMPTY, NUMBERS, TEXT, ZONED_DATES, kind_of
from gpugbm.tables.encodings import Categories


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
        self._levels, self.spelling, self._separator = set(levels), spelling, separator
        self._by_tidy = {tidy(level): level for level in levels}
        self._near_misses = {_loosely(level): level for level in levels}

    def _level(self, text: str) -> str | None:
        if text in self._levels:
            return text
        if text.isspace():
            return "" if "" in self._levels else None
        if level := self._by_tidy.get(tidy(text)):
            return level
        if self._near_misses and (near := self._near_misses.get(_loosely(text))):
            note(f"column {self._name!r}: {text!r} is a new category; the model knows {near!r}")
            self._near_misses = {}
        return tidy(text)

    def read(self, column: pa.Array, n_before: int, parsed: Cells | None = None) -> pa.Array:
        """`parsed` is the column, if it has been looked at before."""
        if self._kind == EMPTY or not (
            kind_of(column) == TEXT or (self._kind == TEXT and pa.types.is_integer(column.type))
        ):
            return column
        cells = parsed or Cells(self._name, column, self.spelling, n_before)
        cells.spelling = self.spelling
        if self._kind == TEXT:
            pairs = zip(cells.raw.to_pylist(), cells.texts.to_pylist(), strict=True)
            return cells.categories(
                [self._level(raw) if text or raw.isspace() else None for raw, text in pairs]
            )
        if self._kind == CODES and self._levels <= {"False", "True"} and cells.all_match(BOOLEAN):
            return cells.by_row(parse_booleans(cells))
        if self._kind in (NUMBERS, CODES):
            if (fractions := plain_fractions(cells, self._separator)) is not None:
                return fractions
            check_points(cells, self._separator)
            return read_numbers(cells)
        if self._kind == DATES and not self.spelling.date_formats:
            self.spelling.date_formats = choose_format(cells)  # for the later batches too
        return read_moments(cells, self._kind, self.spelling.date_formats)


class Batch(NamedTuple):
    features: pa.Table
    others: Columns  # as the file has them
    date_formats: dict[str, list[str]]  # of the features


def _feature_positions(model: GBMEstimator, data: DataFile, others: Sequence[str]) -> list[int]:
    names, n_columns = model.schema_.names, model.schema_.n_columns
    if names is not None:
        return [data.position(name, "the model needs it") for name in names]
    positions = [index for index, name in enumerate(data.names) if name and name not in others]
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
    model: GBMEstimator, data: DataFile, given: Spelling, first: Iterable[tuple[Kind, pa.Array]]
) -> tuple[Spelling, dict[int, Cells]]:
    """The decimal mark is the one given, or shown by `first`, or that of a like training file.

    With the spelling come the columns of numbers that were parsed to find it, by their place.
    """
    saved = file_settings(model)
    spelling = replace(given, missing=[*given.missing, *saved.get("missing", [])])
    texts = [(at, one, column) for at, (one, column) in enumerate(first) if kind_of(column) == TEXT]
    numbers = {
        at: Cells(one.name, column, spelling)
        for at, one, column in texts
        if one.kind in (NUMBERS, CODES)
    }
    if (given.decimal and not numbers and not data.separator) or (given.missing and not texts):
        raise ValueError("--decimal and --missing are for text, and Parquet keeps its types")
    if given.date_formats and not any(one.kind in (DATES, ZONED_DATES) for _, one, _ in texts):
        raise ValueError("--date-format is of no use: the model reads no dates from text here")
    alike = saved.get("separator", data.separator) == data.separator
    decimal = (
        given.decimal
        or shown_decimal(numbers.values())
        or (saved.get("decimal") if alike else None)
    )
    return replace(spelling, decimal=decimal), numbers


def model_kinds(model: GBMEstimator, names: Sequence[str]) -> list[Kind]:
    kinds = []
    for index, name in enumerate(names):
        encoding = model.schema_.encodings.get(index)
        levels = encoding.levels if isinstance(encoding, Categories) else []
        kinds.append(Kind(name, encoding.kind if encoding else NUMBERS, levels))
    return kinds


def model_batches(
    model: GBMEstimator,
    data: DataFile,
    given: Spelling,
    roles: Roles,
    spare: Sequence[str] = (),
    whole: bool = False,
) -> Iterator[Batch]:
    """The others are the columns with roles, and the `spare` ones. `whole` makes one batch."""
    others = list(dict.fromkeys([*roles.names, *spare]))
    positions = _feature_positions(model, data, others)
    names = model.schema_.names or [data.names[position] for position in positions]
    kinds, saved = model_kinds(model, names), file_settings(model).get("date_formats", {})
    role_kinds = [
        Kind(name, TEXT if name in (roles.qid, roles.groups) else NUMBERS) for name in roles.names
    ]
    positions += data.positions(others)
    n_before, n_rows = 0, data.batch_rows(model.forest_.n_outputs)
    for columns in [data.whole(positions)] if whole else data.batches(positions, n_rows):
        if n_before == 0:
            spelling, parsed = _file_spelling(
                model, data, given, zip(kinds + role_kinds, columns, strict=False)
            )
            readers = [
                ColumnReader(
                    one,
                    replace(spelling, date_formats=given.date_formats or saved.get(one.name, [])),
                    data.separator,
                )
                for one in kinds
            ]
        for index, reader in enumerate(readers):
            columns[index] = reader.read(columns[index], n_before, parsed.pop(index, None))
        features, raw = columns[: len(names)], dict(zip(others, columns[len(names) :], strict=True))
        if n_before == 0 and len(names) > 1 and not any(one[0].is_valid for one in features):
            note("data row 1 has no values that the model can use: if it holds units, remove it")
        formats = {
            one.name: reader.spelling.date_formats
            for one, reader in zip(kinds, readers, strict=True)
            if one.kind in (DATES, ZONED_DATES)
        }
        yield Batch(
            pa.table(features, names), Columns(raw, data.separator, spelling, n_before), formats
        )
        n_before += len(columns[0])
