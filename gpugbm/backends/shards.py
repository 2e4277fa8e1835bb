"""Which rows have their bins, scores and gradients on this device.

With several workers, each has a *shard* of the rows. All have every row's labels, so what follows
from the labels alone, each works out for itself.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.tables.crew import ALONE, Crew, Reduction
from gpugbm.tables.matrix import Table
from gpugbm.tables.pieces import kept_within, pieces_of

ELSEWHERE = -1


def _copy_row(output: int, index: int, source: Array, places: Array, out: Array) -> None:
    place = places[index]
    for word in range(out.shape[2]):
        out[output, index, word] = 0 if place == ELSEWHERE else source[output, place, word]


def _as_words(array: Array) -> Array:
    return array if array.ndim == 3 else array.view(np.int64).reshape(*array.shape, 1)


def merged_rows(
    xp: Any, crew: Crew, shape: tuple[int, ...], dtype: Any, parts: Iterable[tuple[Any, Array]]
) -> Array:
    """An array of 64-bit numbers, from each worker's (rows, values). No row is given twice."""
    out = xp.zeros(shape, dtype)
    for rows, values in parts:
        out[rows] = values
    crew.combine(out.view(np.int64))
    return out


class Shard(NamedTuple):
    n_rows: int  # of all the workers
    numbers: Array  # int32, rising: this one's rows among those. Empty if it is alone.
    crew: Crew = ALONE

    @property
    def is_whole(self) -> bool:
        return self.crew.size == 1

    @property
    def n_own(self) -> int:
        return self.n_rows if self.is_whole else len(self.numbers)

    def own(self, labels: Array | None) -> Array:
        return labels if labels is None or self.is_whole else labels[self.numbers]

    def places(self, xp: Any, rows: Array) -> Array:
        """Each row's position among this worker's, or ELSEWHERE."""
        if self.is_whole:
            return rows
        numbers = xp.concatenate([self.numbers.astype(np.int64), xp.full(1, self.n_rows)])
        places = xp.searchsorted(numbers, rows)
        return xp.where(numbers[places] == rows, places, ELSEWHERE)

    def combining(self, array: Array, how: Reduction = "sum") -> list[Callable[[], None]]:
        return [] if self.is_whole else [partial(self.crew.combine, array, how)]

    def picking(
        self, backend: Any, own: Array, rows: Array
    ) -> tuple[Array, list[Callable[[], None]]]:
        """An array for some rows, wherever they are, and the steps that fill it in.

        `own` is (outputs, own rows) of 64-bit numbers, or has a third axis of words. Zeros stand in
        for other workers' rows, so a sum of bits copies each value exactly.
        """
        out = backend.xp.empty((len(own), len(rows), *own.shape[2:]), own.dtype)
        places, words = self.places(backend.xp, rows), _as_words(out)
        copy = backend.each(_copy_row, out.shape[:2], _as_words(own), places, words)
        return out, [copy, *self.combining(words)]

    def gathering(self, backend: Any, own: Array) -> tuple[Array, list[Callable[[], None]]]:
        """`picking` every row."""
        if self.is_whole:
            return own, []
        return self.picking(backend, own, backend.xp.arange(self.n_rows))

    def gathered(self, backend: Any, own: Array) -> Array:
        """A value for every row, from one for each of this worker's."""
        if self.is_whole:
            return own
        return merged_rows(backend.xp, self.crew, (self.n_rows,), own.dtype, [(self.numbers, own)])


def whole_shard(xp: Any, n_rows: int) -> Shard:
    return Shard(n_rows, xp.empty(0, np.int32))


def shard_of(backend: Any, table: Table, kept_rows: Array) -> Shard:
    pieces, n_rows = pieces_of(table), len(kept_rows) or table.shape[0]
    if pieces.crew.size == 1:
        return Shard(n_rows, backend.xp.empty(0, np.int32), pieces.crew)
    kept = backend.to_host(kept_rows)
    stretches = (kept_within(kept, span)[0] for span in pieces.spans)
    numbers = [np.arange(one.start, one.stop, dtype=np.int32) for one in stretches]
    numbers.append(np.empty(0, np.int32))
    return Shard(n_rows, backend.to_device(np.concatenate(numbers)), pieces.crew)
