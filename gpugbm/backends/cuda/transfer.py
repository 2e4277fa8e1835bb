"""Streaming a host table through the device, in chunks of rows."""

from collections.abc import Iterator

import cupy
import cupyx
import numpy as np

from gpugbm.backends.binning import SAMPLE_ROWS
from gpugbm.backends.cpu.board import share
from gpugbm.backends.cpu.team import Team
from gpugbm.backends.cuda.cards import current_card, free_bytes
from gpugbm.compiler.arguments import Array
from gpugbm.tables.matrix import Columns, Table

CHUNK_BYTES = 32 << 20
PIECE_BYTES = 1 << 20
BATCH_KEYS = 2**24
FREE_BYTES_PER_KEY = 128  # a sort takes several copies


def sample_batch_keys() -> int:
    """As many as there is room to sort, and never less than one column's."""
    affordable = free_bytes(current_card()) // FREE_BYTES_PER_KEY
    return max(min(BATCH_KEYS, affordable), 2 * SAMPLE_ROWS)


def _stage(team: Team, table: Table, rows: np.ndarray | range, out: np.ndarray) -> None:
    """One thread's copy is slower than the bus, so the team shares it."""
    n_pieces = min(team.size, out.nbytes // PIECE_BYTES + 1)

    def copy(piece: int) -> None:
        part = slice(*share(len(rows), piece, n_pieces))
        chosen = rows[part]
        taken = slice(chosen.start, chosen.stop) if isinstance(chosen, range) else chosen
        if isinstance(table, Columns):
            for column, array in enumerate(table.arrays):
                out[part, column] = array[taken]
        else:
            out[part] = table[taken]

    team.map(copy, range(n_pieces))


def _staging_form(table: Table) -> tuple[np.dtype, bool]:
    """The cells' type, and whether they go column by column, which spares a transposition."""
    if isinstance(table, Columns):
        return np.result_type(*{array.dtype for array in table.arrays}), True
    return table.dtype, abs(table.strides[0]) < abs(table.strides[1])


def upload_chunks(team: Team, table: Table, kept_rows: np.ndarray) -> Iterator[tuple[int, Array]]:
    """Yields (first row, chunk on the device). Work on a chunk must go on the current stream.

    While one pinned buffer is crossing the bus, the host fills the other.
    """
    rows = kept_rows if len(kept_rows) else range(table.shape[0])
    n_columns, stream = table.shape[1], cupy.cuda.get_current_stream()
    dtype, by_columns = _staging_form(table)
    chunk_bytes = min(CHUNK_BYTES, free_bytes(current_card()) // 4)
    chunk_rows = min(max(chunk_bytes // (n_columns * dtype.itemsize), 1), len(rows))

    def shaped(cells: Array) -> Array:
        return cells.reshape(n_columns, -1).T if by_columns else cells.reshape(-1, n_columns)

    on_device = cupy.empty(chunk_rows * n_columns, dtype)
    pinned = [cupyx.empty_pinned(on_device.shape, dtype) for _ in range(2)]
    sent = [stream.record(), stream.record()]
    try:
        for turn, first in enumerate(range(0, len(rows), chunk_rows)):
            chosen = rows[first : first + chunk_rows]
            staged, target = (
                cells[: len(chosen) * n_columns] for cells in (pinned[turn % 2], on_device)
            )
            sent[turn % 2].synchronize()
            _stage(team, table, chosen, shaped(staged))
            target.set(staged, stream)
            sent[turn % 2] = stream.record()
            yield first, shaped(target)
    finally:
        for event in sent:  # before the pinned buffers go back to their pool
            event.synchronize()
