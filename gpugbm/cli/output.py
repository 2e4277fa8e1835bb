"""Predictions as CSV, TSV or Parquet, a batch at a time."""

import gzip
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.datafile import PARQUET_SUFFIXES
from gpugbm.cli.text import note
from gpugbm.formats.atomic import replacing
from gpugbm.tables.columns import TEXT, kind_of

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}

# A spreadsheet takes text that starts so for a formula. One word or number after the sign can
# call nothing, and is more likely an ID, a telephone number or a negative number.
_LIKE_FORMULA = r"^\s*[=+\-@]"
_HARMLESS = r"^\s*[+\-@]([\pL\pN_.,\-]*|[\d.,]+[eE]\+\d+|[\d ()\-]+)\s*$"


def _texts(column: Any) -> pa.Array:
    if pa.types.is_duration(column.type):  # Arrow's text is a count with no unit
        column = column.cast(pa.duration("us"), safe=False)
    else:
        with suppress(pa.ArrowException):
            return column.cast(pa.large_string())
    texts = [None if one is None else str(one) for one in column.to_pylist()]
    return pa.array(texts, pa.large_string())


def _quoted(texts: pa.Array, special: str) -> pa.Array:
    """Arrow's own writer would quote every text, and not just those that match `special`."""
    needy = pc.match_substring_regex(texts, special)
    if not pc.any(needy).as_py():
        return texts
    doubled = pc.replace_substring(texts, '"', '""')
    return pc.if_else(needy, pc.replace_substring_regex(doubled, "(?s)^(.*)$", r'"\1"'), texts)


class _TextWriter:
    def __init__(self, file: Any, separator: str, verbatim: bool) -> None:
        self._file, self._separator, self._verbatim = file, separator, verbatim
        self._started, self.n_escaped = False, 0

    def _escaped(self, texts: pa.Array) -> pa.Array:
        risky = pc.and_not(
            pc.match_substring_regex(texts, _LIKE_FORMULA),
            pc.match_substring_regex(texts, _HARMLESS),
        )
        self.n_escaped += pc.sum(risky).as_py()
        return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)

    def _fields(self, column: Any, is_alone: bool) -> pa.Array:
        """An empty field that is alone in its row is quoted, or it would be a blank line."""
        texts = _texts(column).fill_null("")
        if pa.types.is_floating(column.type) or (
            pa.types.is_integer(column.type) and not column.null_count
        ):
            return texts
        if kind_of(column) == TEXT and not self._verbatim:
            texts = self._escaped(texts)
        return _quoted(texts, f'["\r\n{self._separator}]' + "|^$" * is_alone)

    def _write_rows(self, columns: list[Any]) -> None:
        separator, end = pa.array([self._separator, "\n"], pa.large_string())
        fields = (self._fields(column, len(columns) == 1) for column in columns)
        rows = pc.binary_join_element_wise(*fields, separator)
        text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(rows)], rows), end)
        self._file.writelines([text[0].as_buffer(), b"\n"])

    def write(self, table: pa.Table) -> None:
        if not self._started:
            self._write_rows([pa.array([name]) for name in table.column_names])
        self._write_rows([column.combine_chunks() for column in table.columns])
        self._started = True


@contextmanager
def _parquet_output(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    import pyarrow.parquet as pq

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
