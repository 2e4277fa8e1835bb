"""A file's columns by name, each read and checked for the role that it has."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.cells import Cells, Spelling
from gpugbm.cli.inference import Inference, as_categories
from gpugbm.cli.number_text import shown_decimal
from gpugbm.tables.columns import CODES, NUMBERS, TEXT, kind_of

_YES, _NO = "(?i:1(?:[.,]0+)?|true|yes)", "(?i:0(?:[.,]0+)?|false|no)"


def plain(column: Any) -> pa.Array:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column


def as_numpy(column: pa.Array) -> np.ndarray:
    """Of a column with no nulls. Equal texts share one object."""
    if kind_of(column) != TEXT:
        return column.to_numpy(zero_copy_only=False)
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]


def is_present(column: pa.Array) -> np.ndarray:
    return ~pc.is_null(column, nan_is_null=True).to_numpy(zero_copy_only=False)


def refuse_first(bad: np.ndarray, name: str, values: np.ndarray, reason: str, rows: Any) -> None:
    """`rows` has each value's data row, from 0."""
    if bad.any():
        index = int(bad.argmax())
        value = "no value" if np.isnan(values[index]) else values[index]
        raise ValueError(f"column {name!r} has {value} in data row {rows[index] + 1:,}: {reason}")


class Columns:
    def __init__(
        self, raw: dict[str, Any], separator: str | None, spelling: Spelling, n_before: int = 0
    ) -> None:
        self.raw, self.separator, self.spelling = raw, separator, spelling
        self.inference, self.has_read_text = Inference(separator), False
        self._n_before = n_before
        self._parsed: dict[str, Cells] = {}

    def find_decimal(self, names: list[str], n_rows: int) -> None:
        """From the first rows. If those are all, what was parsed is kept for reading."""
        first = {name: Cells(name, self.raw[name][:n_rows], self.spelling) for name in names}
        self.spelling = replace(self.spelling, decimal=shown_decimal(first.values()))
        self._parsed = {name: first[name] for name in names if len(self.raw[name]) <= n_rows}

    def _cells(self, name: str) -> Cells:
        self.has_read_text |= kind_of(self.raw[name]) == TEXT
        cells = self._parsed.pop(name, None) or Cells(
            name, self.raw[name], self.spelling, self._n_before
        )
        cells.spelling = self.spelling
        return cells

    def read(self, name: str, read: Callable[[Cells], Any], even_if_typed: bool = False) -> Any:
        """Parquet's columns keep their types, unless the user has said that text is numbers."""
        if self.separator or (even_if_typed and kind_of(self.raw[name]) == TEXT):
            return read(self._cells(name))
        return self.raw[name]

    def numbers(self, name: str) -> np.ndarray:
        """NaN where there is none."""
        column = self.read(name, self.inference.numbers, even_if_typed=True)
        if kind_of(column) not in (NUMBERS, CODES) and column.null_count < len(column):
            raise ValueError(f"column {name!r} must hold numbers, but holds {kind_of(column)}")
        return plain(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    def weights(self, name: str) -> np.ndarray:
        numbers = self.numbers(name)
        bad = np.isinf(numbers) | ~(numbers >= 0)
        refuse_first(bad, name, numbers, "a weight must be a number from 0 up", range(len(bad)))
        return numbers

    def offsets(self, name: str) -> np.ndarray:
        numbers = self.numbers(name)
        if (bad := ~np.isfinite(numbers)).any():
            row = self._n_before + int(bad.argmax()) + 1
            raise ValueError(
                f"column {name!r} has no finite number in data row {row:,}: it is the offset"
            )
        return numbers

    def keys(self, name: str, what: str) -> np.ndarray:
        column = plain(self.read(name, as_categories))
        if not (present := is_present(column)).all():
            raise ValueError(
                f"column {name!r} has no value in data row {present.argmin() + 1:,}: "
                f"every row needs a {what}"
            )
        return as_numpy(column)

    def events(self, name: str) -> np.ndarray:
        """1, 0, or NaN where there is none."""
        cells = self._cells(name)
        yes, no = cells.matching(_YES), cells.matching(_NO)
        if (unread := cells.present & ~yes & ~no).any():
            raise cells.fault(unread, "but an event must be 1 or 0, true or false, or yes or no")
        return cells.by_row(pa.array(np.where(cells.present, yes, np.nan))).to_numpy()
