"""Choosing some rows, and fetching them from a table that is in pieces."""

from collections.abc import Iterator

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.maths.hashing import stratified_row
from gpugbm.tables.matrix import Columns, Table, first_array, is_sparse, moved, readable
from gpugbm.tables.pieces import Pieces, kept_within


def _draw_row(_: int, draw: int, rows: Array, n_rows: int, seed: int) -> None:
    rows[draw] = stratified_row(seed, draw, len(rows), n_rows)


def drawn_rows(backend: Backend, count: int, n_rows: int, seed: int) -> Array:
    """A uniform sample, in rising order."""
    rows = backend.xp.empty(count, np.int64)
    backend.each(_draw_row, (1, count), rows, n_rows, seed)()
    return rows


def _on_host(backend: Backend, table: Table, rows: np.ndarray | slice) -> Table:
    """Some rows, as one array."""
    if is_sparse(table):
        return table if isinstance(rows, slice) else table[rows]
    stays = isinstance(first_array(table), np.ndarray) or isinstance(rows, slice)
    chosen = rows if stays else backend.to_device(rows)
    table = moved(table, lambda array: backend.to_host(array[chosen]))
    return np.column_stack(table.arrays) if isinstance(table, Columns) else table


def fetched_rows(backend: Backend, table: Pieces, rows: np.ndarray) -> Table:
    """One table on the host of some rows, given in rising order; of all, if none is given."""

    def parts() -> Iterator[tuple[range, Table]]:
        for span, piece in table:
            yield span, _on_host(backend, piece, kept_within(rows, span)[1])

    blocks = table.joined(parts()) or [np.empty((0, table.shape[1]))]
    if is_sparse(blocks[0]):
        from scipy import sparse

        return sparse.vstack(blocks, "csr") if len(blocks) > 1 else blocks[0]
    return readable(np.concatenate(blocks))
