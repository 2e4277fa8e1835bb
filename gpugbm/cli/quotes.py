"""Noticing that a stray quote has swallowed some of a CSV file's rows."""

import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.delimited import DelimitedFile

LEAST_SEPARATORS = 6  # with fewer, a text's lines may fit the columns by chance
_BREAK = "\r\n|\r|\n"
_NUMBER = r" *[-+]?[\d.,]*\d([eE][-+]?\d+)? *"
_GAP = r"(?i) *(na|nan|n/a|null)? *"


def _never_closed(path: Path, place: str) -> ValueError:
    return ValueError(f"{path} has a quote {place} that is never closed")


def _broken_rows(batch: pa.RecordBatch) -> list[list[str]]:
    """Those with a line break in a field."""
    texts = ((column, bytes(column.buffers()[2] or b"")) for column in batch.columns)
    marks = [
        pc.match_substring_regex(column, _BREAK)
        for column, text in texts
        if b"\n" in text or b"\r" in text
    ]
    rows = batch.filter(reduce(pc.or_kleene, marks)).to_pylist() if marks else []
    return [[field or "" for field in row.values()] for row in rows]


def _are_rows(fields: list[str], separator: str, width: int) -> bool:
    """Whether, with no quotes, a row would be several of its width with numbers in like places."""
    lines = re.split(_BREAK, separator.join(fields[:width]))
    rows = [line.split(separator) for line in lines if line]
    if {len(row) for row in rows} != {width} or (len(rows) - 1) * (width - 1) < LEAST_SEPARATORS:
        return False
    kinds = [
        {bool(re.fullmatch(_NUMBER, cell)) for cell in cells if not re.fullmatch(_GAP, cell)}
        for cells in zip(*rows, strict=True)
    ]
    return {True} in kinds and {True, False} not in kinds


def whole_batches(
    path: Path, file: DelimitedFile, separator: str, width: int, n_rows: int
) -> Iterator[pa.RecordBatch]:
    """`file.batches`, with one field more than the header's `width`."""
    n_read = n_breaks = 0
    for batch in file.batches(separator, width + 1, n_rows):
        for fields in _broken_rows(batch):
            broken = [lines for field in fields if len(lines := re.split(_BREAK, field)) > 1]
            if _are_rows(fields, separator, width):
                raise _never_closed(path, f"before {broken[0][0][:60]!r}")
            n_breaks += sum(len(lines) - 1 for lines in broken)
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
