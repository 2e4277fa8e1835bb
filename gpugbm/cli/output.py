"""Predictions as CSV, TSV or Parquet, a batch at a time."""

import csv
import gzip
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpugbm.cli.datafile import PARQUET_SUFFIXES
from gpugbm.cli.text import note
from gpugbm.formats.atomic import replacing
from gpugbm.tables.columns import TEXT, kind_of

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}

# A spreadsheet takes text that starts so for a formula. One word or number after the sign can
# call nothing, and is more likely an ID, a telephone number or a negative number.
_LIKE_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^\s*[+\-@]([\pL\pN_.,\-]*|[\d.,]+[eE]\+\d+|[\d ()\-]+)\s*$"


class _TextWriter:
    def __init__(self, file: Any, separator: str, verbatim: bool) -> None:
        self._file, self._separator, self._verbatim = file, separator, verbatim
        self._started, self.n_escaped = False, 0

    def _fields(self, column: Any) -> list[str | None]:
        try:
            texts = column.cast(pa.large_string())
        except pa.ArrowException:
            texts = pa.array([None if one is None else str(one) for one in column.to_pylist()])
        if pa.types.is_duration(column.type):  # Arrow's text is a count with no unit
            return [None if span is None else str(span) for span in column.to_pylist()]
        if kind_of(column) == TEXT and not self._verbatim:
            risky = pc.and_not(
                pc.match_substring_regex(texts, _LIKE_FORMULA),
                pc.match_substring_regex(texts, _HARMLESS),
            )
            if count := pc.sum(risky).as_py():
                self.n_escaped += count
                texts = pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
        return texts.to_pylist()

    def write(self, table: pa.Table) -> None:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._separator, lineterminator="\n")
        if not self._started:
            writer.writerow(self._fields(pa.array(table.column_names)))
        writer.writerows(zip(*map(self._fields, table.columns), strict=True))
        self._file.write(text.getvalue().encode())
        self._started = True


@contextmanager
def _parquet_output(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    with replacing(path) as file, ExitStack() as cleanup:
        writer = None

        def write(table: pa.Table) -> None:
            nonlocal writer
            writer = writer or cleanup.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)

        yield write


@contextmanager
def open_output(path: Path | None, verbatim: bool) -> Iterator[Callable[[pa.Table], None]]:
    """Yields the function that writes a batch. A file appears only once all are written."""
    name = Path(path.name.lower() if path else "")
    if path and name.suffix in PARQUET_SUFFIXES:
        with _parquet_output(path) as write:
            yield write
        return
    compressed = name.suffix == ".gz"
    separator = _SEPARATORS.get(Path(name.stem).suffix if compressed else name.suffix)
    if separator is None:
        raise ValueError(f"--out must end in .csv, .tsv, .csv.gz, .tsv.gz or .parquet, not {path}")
    with ExitStack() as cleanup:
        file: Any = cleanup.enter_context(replacing(path)) if path else sys.stdout.buffer
        if compressed:
            file = cleanup.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        writer = _TextWriter(file, separator, verbatim)
        yield writer.write
    if writer.n_escaped:
        note(
            f"put an apostrophe before {writer.n_escaped:,} text(s) that a spreadsheet would run "
            "as a formula; --verbatim leaves them as they are"
        )
