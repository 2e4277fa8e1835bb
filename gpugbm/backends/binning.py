"""A table to bins: edges from a sample, then a pass over all rows.

A column that looks few-valued in the sample gets a bin for each value. If the pass meets other
values in it, they join the sample and the column is binned again.
"""

import numpy as np

from gpugbm.backends.protocol import Backend, BinningPass, Dataset, Labels, blocks_for
from gpugbm.compiler.arguments import Array
from gpugbm.maths.hashing import stratified_row
from gpugbm.maths.keys import MISSING_KEY, key_of
from gpugbm.maths.splits import BINS, LAST_BIN
from gpugbm.tables.bins import UNSCRAMBLE, UNSEEN_SLOTS, Edges
from gpugbm.tables.edges import choose_edges
from gpugbm.tables.matrix import Matrix, matrix_of, read_cell

SAMPLE_ROWS = 2**16
GATHER_ROWS = 16


def _draw_row(_: int, draw: int, rows: Array, n_rows: int, seed: int) -> None:
    rows[draw] = stratified_row(seed, draw, len(rows), n_rows)


def _sample_rows(backend: Backend, n_rows: int, weights: Array | None, seed: int) -> Array:
    """A uniform sample. With weights, as many again by weight, so that heavy rows get bins too."""
    xp, count = backend.xp, min(n_rows, SAMPLE_ROWS)
    rows = xp.empty(count, np.int64)
    backend.each(_draw_row, (1, count), rows, n_rows, seed)()
    if weights is None:
        return rows
    mass = xp.cumsum((weights / float(weights.max()) * 2.0**30).astype(np.int64))
    marks = (2 * xp.arange(count) + 1) * (int(mass[-1]) // (2 * count))
    return xp.concatenate([rows, xp.searchsorted(mass, marks, side="right")])


def _gather_block(
    _: int, block: int, matrix: Matrix, rows: Array, columns: Array, out: Array
) -> None:
    for index in range(len(columns)):
        for draw in range(block * GATHER_ROWS, min((block + 1) * GATHER_ROWS, len(rows))):
            out[index, draw] = key_of(read_cell(matrix, rows[draw], columns[index]), MISSING_KEY)


def gather_resident_keys(backend: Backend, table: Array, rows: Array, columns: Array) -> Array:
    """`Backend.gather_keys` for a table that is on the backend's device."""
    keys = backend.xp.empty((len(columns), len(rows)), np.int64)
    n_blocks = blocks_for(len(rows), GATHER_ROWS)
    backend.each(_gather_block, (1, n_blocks), matrix_of(table), rows, columns, keys)()
    return keys


def _place_edges(
    backend: Backend, table: Array, rows: Array, work: BinningPass, max_bins: int, again: bool
) -> None:
    xp, edges = backend.xp, work.edges
    pending, batch = xp.flatnonzero(work.pending), backend.sample_batch_keys // len(rows)
    for first in range(0, len(pending), batch):
        columns = pending[first : first + batch]
        keys = backend.gather_keys(table, rows, columns)
        if again:
            found = [edges.values[columns], work.unseen[columns] * UNSCRAMBLE]
            keys = xp.concatenate([keys, *found], axis=1)
        backend.sort_rows(keys)
        partial = int(len(work.unseen) > 0)
        backend.each_alone(choose_edges, len(columns), keys, columns, edges, max_bins, partial)()


def make_dataset(
    backend: Backend, table: Array, labels: Labels, max_bin: int, seed: int
) -> Dataset:
    xp, (targets, weights, kept_rows) = backend.xp, labels
    n_rows, n_features = len(targets), table.shape[1]
    rows = _sample_rows(backend, n_rows, weights, seed)
    rows = kept_rows[rows] if len(kept_rows) else rows
    edges = Edges(
        bounds=xp.empty((n_features, BINS), np.int64),
        values=xp.empty((n_features, BINS), np.int64),
        n_bins=xp.empty(n_features, np.int64),
        exact=xp.empty(n_features, np.int64),
    )
    work = BinningPass(
        edges,
        backend.empty_bins(n_rows, n_features),
        pending=xp.ones(n_features, np.int64),
        unseen=xp.empty((n_features if n_rows > SAMPLE_ROWS else 0, UNSEEN_SLOTS), np.int64),
    )
    again = False
    while True:
        _place_edges(backend, table, rows, work, min(int(max_bin), LAST_BIN), again)
        work.unseen.fill(MISSING_KEY)
        backend.bin_rows(table, kept_rows, work)
        incomplete = (work.unseen != MISSING_KEY).any(axis=1)
        if not incomplete.any():
            return Dataset(work.bins, edges, targets, weights, seed)
        work.pending[...], again = incomplete, True
