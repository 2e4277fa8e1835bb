"""A file's columns as a fitted model knows them, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from gpugbm.cli.cells import Cells, Spelling, folded, tidy
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.date_text import read_moments
from gpugbm.cli.number_text import BOOLEAN, parse_booleans, parse_numbers, read_numbers
from gpugbm.cli.text import note
from gpugbm.estimators.base import GBMEstimator
from gpugbm.tables.columns import CODES, EMPTY, NUMBERS, TEXT, kind_of
from gpugbm.tables.encodings import Categories


def file_settings(model: GBMEstimator) -> dict[str, Any]:
    """What `gpugbm train` remembered. A model fitted in Python has none."""
    return getattr(model, "file_settings_", {})


def _loosely(text: str) -> str:
    return folded(text).lstrip("0")


class ColumnReader:
    """Reads text as one kind of column. Other types are the estimator's to accept or refuse."""

    def __init__(
        self, name: str, kind: str, levels: Sequence[str], model: GBMEstimator, given: Spelling
    ) -> None:
        saved = file_settings(model)
        self._name, self._kind, self._levels = name, kind, set(levels)
        self._spelling = Spelling(
            given.decimal or saved.get("decimal"),
            [*given.missing, *saved.get("missing", [])],
            given.date_formats or saved.get("date_formats", {}).get(name, []),
        )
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
            return read_numbers(cells)
        return read_moments(cells, self._kind, self._spelling.date_formats)


class Batch(NamedTuple):
    features: pa.Table
    others: list[pa.Array]  # as the file has them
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


def model_batches(
    model: GBMEstimator, data: DataFile, spelling: Spelling, others: Sequence[int]
) -> Iterator[Batch]:
    positions = _feature_positions(model, data, others)
    names = model.schema_.names or [data.names[position] for position in positions]
    readers = []
    for index, name in enumerate(names):
        encoding = model.schema_.encodings.get(index)
        levels = encoding.levels if isinstance(encoding, Categories) else []
        readers.append(
            ColumnReader(name, encoding.kind if encoding else NUMBERS, levels, model, spelling)
        )
    n_before = 0
    for columns in data.batches([*positions, *others], data.batch_rows(model.forest_.n_outputs)):
        features = [
            reader.read(column, n_before) for reader, column in zip(readers, columns, strict=False)
        ]
        if n_before == 0 and len(names) > 1 and not any(one[0].is_valid for one in features):
            note("data row 1 has no values that the model can use: if it holds units, remove it")
        yield Batch(pa.table(features, names), columns[len(names) :], n_before)
        n_before += len(columns[0])
