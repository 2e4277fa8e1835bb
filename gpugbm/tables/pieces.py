"""A table that is read a piece at a time, as often as need be. Other workers may have some."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpugbm.tables.crew import ALONE, Crew

LEAST_MAPPED_BYTES = 32 << 20


@dataclass(frozen=True)
class Pieces:
    """Iterating gives each piece that is here, with its rows of the whole table."""

    shape: tuple[int, int]  # of the whole
    spans: list[range]  # in rising order, and none empty
    read: Callable[[], Iterable[Any]]
    crew: Crew = ALONE
    n_stored: int | None = None  # cells of the whole, if it is sparse
    folder: str | None = None  # for the bins and labels, if they are to be memory-mapped

    def __iter__(self) -> Iterator[tuple[range, Any]]:
        return zip(self.spans, self.read(), strict=True)

    def map(self, function: Callable[[range, Any], Any], n_columns: int | None = None) -> "Pieces":
        """`function(span, piece)` is applied anew at each reading."""
        return replace(
            self,
            shape=(self.shape[0], n_columns or self.shape[1]),
            read=lambda: (function(*one) for one in self),
        )

    def in_memory(self) -> "Pieces":
        return replace(self, read=list(self.read()).copy)

    def joined(self, parts: Iterable[tuple[range, Any]]) -> list[Any]:
        """All the workers' parts, each of one piece, in the table's order."""
        everyones = [part for own in self.crew.gather(list(parts)) for part in own]
        return [part for _, part in sorted(everyones, key=lambda one: one[0].start)]


def pieces_of(table: Any, shape: tuple[int, int] | None = None) -> Pieces:
    """An ordinary table is its own one piece."""
    if isinstance(table, Pieces):
        return table
    shape = shape or table.shape
    return Pieces(shape, [range(shape[0])], lambda: [table])


def kept_within(kept_rows: np.ndarray, span: range) -> tuple[slice, np.ndarray | slice]:
    """Where a piece's kept rows are among all the kept ones, and within the piece."""
    if not len(kept_rows):
        return slice(span.start, span.stop), slice(None)
    first, stop = kept_rows.searchsorted(np.array([span.start, span.stop], kept_rows.dtype))
    return slice(first, stop), kept_rows[first:stop] - span.start


def mapped_empty(folder: str | None, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array in a file with no name, which the system pages in and out, and removes after use."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process at a later write
            try:
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                reason = f"{error.strerror}: the fit needs a file of {size:,} bytes in"
                raise OSError(error.errno, reason, folder) from None
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def spilled(folder: str | None, vector: Any) -> Any:
    """A large vector of numbers on the host, as a memory-mapped copy. Anything else, as it is."""
    is_plain = isinstance(vector, np.ndarray) and vector.ndim == 1 and vector.dtype.kind in "biuf"
    if folder is None or not is_plain or vector.nbytes < LEAST_MAPPED_BYTES:
        return vector
    copy = mapped_empty(folder, vector.shape, vector.dtype)
    copy[:] = vector
    return copy
