"""A file or a folder of rows, behind one face: its columns' names, and batches of them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.cells import folded, tidy
from gpugbm.cli.delimited import DelimitedFile
from gpugbm.cli.quotes import check_last_field, whole_batches
from gpugbm.cli.text import listed, note

PARQUET_SUFFIXES = (".parquet", ".pq")
MOST_BATCH_ROWS = 2**16
MOST_BATCH_CELLS = 2**21
MOST_HELD_CELLS = 2**23  # of Parquet: a table so small is not worth reading several times
MOST_TITLE_ROWS = 50
_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"


class DataFile:
    path: Path
    names: list[str]  # "" for a column without one
    separator: str | None = None  # None if the file knows its columns' types
    is_streamed = False  # whether a fit reads it again and again, in place of holding it

    def batches(self, positions: Sequence[int], n_rows: int) -> Iterator[list[pa.Array]]:
        raise NotImplementedError

    def batch_rows(self, n_outputs: int = 0) -> int:
        return min(MOST_BATCH_ROWS, MOST_BATCH_CELLS // (len(self.names) + n_outputs) + 1)

    def positions(self, names: Sequence[str]) -> list[int]:
        """Of names as the file spells them."""
        return [self.position(name, "a column") for name in names]

    def whole(self, positions: Sequence[int]) -> list[pa.ChunkedArray]:
        batches = self.batches(positions, self.batch_rows())
        return [pa.chunked_array(chunks) for chunks in zip(*batches, strict=True)]

    def whole_by_name(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        return dict(zip(names, self.whole(self.positions(names)), strict=True))

    def _matches(self, name: str) -> list[int]:
        for key in (str, folded):
            wanted = key(name)
            if found := [index for index, own in enumerate(self.names) if key(own) == wanted]:
                return found
        return []

    def position(self, name: str, purpose: str) -> int:
        """Letter case and spaces around a name count only where they tell columns apart."""
        found = self._matches(name)
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}: rename them")
        if found:
            return found[0]
        close = get_close_matches(name, self.names, 1, 0.8)
        advice = f"Did you mean {close[0]!r}?" if close else f"It has {listed(self.names)}."
        if self.separator and not close:
            advice += " If those are not its column names, add a header row or pass --separator"
        raise ValueError(f"{self.path} has no column {name!r} ({purpose}). {advice}")

    def own_name(self, name: str, purpose: str) -> str:
        return self.names[self.position(name, purpose)]

    def own_names(self, lists: Sequence[str] | None, purpose: str) -> list[str]:
        """Each of `lists` is a name, or else names with commas between them."""
        names = [
            name
            for one in lists or ()
            for name in ([one] if self._matches(one) else one.split(","))
        ]
        return list(dict.fromkeys(self.own_name(name, purpose) for name in names))


class _Parquet(DataFile):
    def __init__(self, path: Path) -> None:
        from gpugbm.tables.parquet import ParquetFiles, shown_name  # on demand: text needs none

        self.path, self._files = path, ParquetFiles(path)
        self.names = list(map(shown_name, self._files.names))
        self.is_streamed = self._files.n_rows * len(self.names) > MOST_HELD_CELLS
        if not self._files.n_rows:
            raise ValueError(f"{path} has no data rows")

    def batches(self, positions: Sequence[int], n_rows: int) -> Iterator[list[pa.Array]]:
        return self._files.batches([self._files.names[one] for one in positions], n_rows)


def _is_filled(fields: pa.Array) -> np.ndarray:
    lengths = pc.binary_length(pc.utf8_trim_whitespace(fields))
    return lengths.fill_null(0).to_numpy() > 0


def _header_row(rows: list[list[str]], wanted: set[str]) -> tuple[int, int]:
    """The first row with the most wanted names, and how many. A title fills too few cells."""
    filled = [sum(map(bool, row)) for row in rows]
    found = [len(wanted.intersection(map(folded, row))) for row in rows]
    best = max(range(len(rows)), key=lambda row: (found[row], 2 * filled[row] > max(filled)))
    return best, found[best]


class _TextFile(DataFile):
    def __init__(self, path: Path, file: DelimitedFile, separator: str | None, wanted: list[str]):
        self.path, self._file = path, file
        keys, most_found = set(map(folded, wanted)), (-1, False)
        for candidate, n_fields in file.dialects(separator):
            first = next(file.batches(candidate, n_fields, MOST_TITLE_ROWS, only_first=True), None)
            if first is None:
                raise ValueError(f"{path} is empty")
            rows = [list(row.values()) for row in first.to_pylist()]
            index, found = _header_row([[tidy(cell or "") for cell in row] for row in rows], keys)
            names = [tidy(cell) for cell in rows[index] if cell is not None]
            if (found, len(names) > 1) > most_found:
                most_found = found, len(names) > 1
                self.names, self.separator, self._n_above = names, candidate, index + 1
            if most_found == (len(keys), True):
                break
        if self._n_above > 1 and most_found[0]:
            note(f"skipped {self._n_above - 1} row(s) above the header")

    def _check_widths(self, batch: pa.RecordBatch, n_before: int) -> None:
        """The batch has one field more than the header, which must stay empty."""
        n_named = max((index + 1 for index, name in enumerate(self.names) if name), default=1)
        short = batch.column(n_named - 1).is_null().to_numpy(zero_copy_only=False)
        wrong = short | _is_filled(batch.column(len(self.names)))
        if wrong.any():
            row = int(wrong.argmax())
            fields = [field for field in batch.slice(row, 1).to_pylist()[0].values() if field]
            raise ValueError(
                f"data row {n_before + row + 1:,} of {self.path} has "
                f"{'fewer' if short[row] else 'more'} fields than the header's {len(self.names)}: "
                f"{listed(fields)}. Complete or remove it, or put its text in double quotes"
            )

    def _check_last_row(self, batch: pa.RecordBatch) -> None:
        fields = [field or "" for field in batch.slice(len(batch) - 1).to_pylist()[0].values()]
        totals = pc.sum(pc.match_substring_regex(batch.column(0), _TOTAL)).as_py()
        if totals == 1 and len(batch) > 1 and re.match(_TOTAL, fields[0]):
            raise ValueError(f"{self.path} ends with a row of totals, {fields[0]!r}: remove it")
        assert self.separator is not None
        check_last_field(self.path, fields[len(self.names) - 1], self.separator, len(self.names))

    def _filled_batches(self, n_rows: int) -> Iterator[pa.RecordBatch]:
        assert self.separator is not None
        n_above, n_blank = self._n_above, 0
        for batch in whole_batches(self.path, self._file, self.separator, len(self.names), n_rows):
            batch, n_above = batch.slice(min(n_above, len(batch))), max(n_above - len(batch), 0)
            filled = np.full(len(batch), len(self.names) == 1)  # there, a blank is a missing value
            for column in batch.columns:
                if not filled.all():
                    filled |= _is_filled(column)
            n_blank += len(batch) - int(filled.sum())
            if filled.any():
                yield batch if filled.all() else batch.filter(pa.array(filled))
        if n_blank:
            note(f"skipped {n_blank:,} blank row(s)")

    def batches(self, positions: Sequence[int], n_rows: int) -> Iterator[list[pa.Array]]:
        batches, n_before = self._filled_batches(n_rows), 0
        if (batch := next(batches, None)) is None:
            raise ValueError(f"{self.path} has no data rows")
        while batch is not None:
            self._check_widths(batch, n_before)
            n_before += len(batch)
            if (following := next(batches, None)) is None:
                self._check_last_row(batch)
            yield [batch.column(position) for position in positions]
            batch = following


@contextmanager
def open_data(
    path: Path, separator: str | None, encoding: str | None, wanted: list[str]
) -> Iterator[DataFile]:
    """`wanted` are names by which to tell the header from the rows above it."""
    with ExitStack() as cleanup:
        if not (path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES):
            separator = "\t" if separator in ("tab", r"\t") else separator
            yield _TextFile(path, DelimitedFile(path, encoding, cleanup), separator, wanted)
        elif separator or encoding:
            raise ValueError("--separator and --encoding are for CSV and TSV, not for Parquet")
        else:
            yield _Parquet(path)
