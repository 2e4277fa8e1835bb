"""Noticing that a stray quote has swallowed some of a CSV file's rows."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.delimited import DelimitedFile

LEAST_SEPARATORS = 6  # with fewer, a text's lines may fit the columns by chance
_BREAK = "\r\n|\r|\n"


def _never_closed(path: Path, place: str) -> ValueError:
    return ValueError(f"{path} has a quote {place} that is never closed")


def _broken_fields(column: pa.Array) -> list[list[str]]:
    """The lines of each field that has several."""
    text = bytes(column.buffers()[2] or b"")
    if b"\n" not in text and b"\r" not in text:
        return []
    fields = column.filter(pc.match_substring_regex(column, _BREAK))
    return [re.split(_BREAK, field) for field in fields.to_pylist()]


def _are_rows(lines: list[str], separator: str, position: int, width: int) -> bool:
    """Whether a field's lines, with the fields around it, are each just as wide as the header."""
    counts = [line.count(separator) for line in filter(None, lines[1:-1])]
    counts += (
        lines[0].count(separator) + position,
        lines[-1].count(separator) + width - 1 - position,
    )
    return set(counts) == {width - 1} and (len(counts) - 1) * (width - 1) >= LEAST_SEPARATORS


def whole_batches(
    path: Path, file: DelimitedFile, separator: str, width: int, n_rows: int
) -> Iterator[pa.RecordBatch]:
    """`file.batches`, with one field more than the header's `width`."""
    n_read = n_breaks = 0
    for batch in file.batches(separator, width + 1, n_rows):
        for position, column in enumerate(batch.columns):
            for lines in _broken_fields(column):
                if _are_rows(lines, separator, position, width):
                    raise _never_closed(path, f"before {lines[0][:60]!r}")
                n_breaks += len(lines) - 1
        n_read += len(batch)
        yield batch
    # DuckDB drops, with no error, an open quote's text that runs on into the file's last buffer.
    if file.spans_buffers and n_read + n_breaks < file.count_lines(separator, width + 1):
        raise _never_closed(path, f"in row {n_read + 1:,}")


def check_last_field(path: Path, field: str, separator: str, width: int) -> None:
    """Within one buffer, DuckDB reads on to the end of the file from an open quote."""
    opening, *swallowed = field.splitlines() or [""]
    if swallowed and swallowed[0].count(separator) >= width - 1:
        raise _never_closed(path, f"before {opening!r}")
