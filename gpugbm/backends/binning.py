"""A table to bins: edges from a sample, then a pass over all rows.

A column that looks few-valued in the sample gets a bin for each value. If the pass meets other
values in it, they join the sample and the column is binned again.
"""

from collections.abc import Mapping

import numpy as np

from gpugbm.backends.protocol import Backend, Binned, BinningPass, Labels, blocks_for
from gpugbm.backends.rows import drawn_rows, fetched_rows
from gpugbm.backends.shards import Shard, shard_of
from gpugbm.backends.sparse_binning import bin_sparse, bin_sparse_like
from gpugbm.compiler.arguments import Array
from gpugbm.maths.keys import INFINITY_KEY, MISSING_KEY, key_of
from gpugbm.maths.splits import BYTE_BINS
from gpugbm.tables.bins import (
    UNSCRAMBLE,
    UNSEEN_SLOTS,
    Bins,
    DenseBins,
    Edges,
    Features,
    SparseBins,
    bin_type,
    empty_edges,
    room_for,
    used_bounds,
)
from gpugbm.tables.edges import choose_edges
from gpugbm.tables.matrix import Matrix, Table, is_sparse, matrix_of
from gpugbm.tables.pieces import Pieces, kept_within, pieces_of

SAMPLE_ROWS = 2**16
GATHER_ROWS = 16


def _sample_rows(backend: Backend, n_rows: int, weights: Array | None, seed: int) -> Array:
    """A uniform sample. With weights, as many again by weight, so that heavy rows get bins too."""
    xp, count = backend.xp, min(n_rows, SAMPLE_ROWS)
    rows = drawn_rows(backend, count, n_rows, seed)
    if weights is None:
        return rows
    mass = xp.cumsum((weights / float(weights.max()) * 2.0**30).astype(np.int64))
    marks = (2 * xp.arange(count) + 1) * (int(mass[-1]) // (2 * count))
    return xp.concatenate([rows, xp.searchsorted(mass, marks, side="right")])


def _gather_block(
    _: int, block: int, matrix: Matrix, rows: Array, columns: Array, out: Array
) -> None:
    for index in range(len(columns)):
        column = matrix.column(columns[index])
        for draw in range(block * GATHER_ROWS, min((block + 1) * GATHER_ROWS, len(rows))):
            out[index, draw] = key_of(column.at(rows[draw]), MISSING_KEY)


def gather_resident_keys(backend: Backend, table: Table, rows: Array, columns: Array) -> Array:
    """`Backend.gather_keys` for a table that is on the backend's device."""
    keys = backend.xp.empty((len(columns), len(rows)), np.int64)
    matrix, n_blocks = matrix_of(table, backend.to_device), blocks_for(len(rows), GATHER_ROWS)
    backend.each(_gather_block, (1, n_blocks), matrix, rows, columns, keys)()
    return keys


def _place_edges(
    backend: Backend,
    table: Table,
    rows: Array,
    pending: Array,
    work: BinningPass,
    max_bins: int,
    again: bool,
) -> None:
    xp, edges, batch = backend.xp, work.edges, backend.sample_batch_keys // len(rows)
    for first in range(0, len(pending), batch):
        columns = pending[first : first + batch]
        keys = backend.gather_keys(table, rows, columns)
        if again:
            found = [edges.values[columns], work.unseen[columns] * UNSCRAMBLE]
            keys = xp.concatenate([keys, *found], axis=1)
        backend.sort_sample(keys)
        partial = int(len(work.unseen) > 0)
        backend.each_alone(choose_edges, len(columns), keys, columns, edges, max_bins, partial)()


def _number_categories(backend: Backend, edges: Edges, levels: Mapping[int, int]) -> None:
    """Give each code from 1 up a bin of that number, and code 0 the missing bin."""
    columns, n_levels = np.array(list(levels.items())).T
    codes = np.arange(edges.bounds.shape[1])
    keys = codes.astype(np.float64).view(np.int64)
    bounds = np.where(codes < np.maximum(n_levels, 1)[:, None], keys, INFINITY_KEY)
    chosen = backend.to_device(columns.copy())
    edges.bounds[chosen] = backend.to_device(bounds)
    edges.n_bins[chosen] = backend.to_device(np.maximum(n_levels, 1) + 1)
    edges.exact[chosen] = 0


def _bin_pieces(backend: Backend, table: Table, kept_rows: Array, work: BinningPass) -> None:
    if not isinstance(table, Pieces):
        return backend.bin_rows(table, kept_rows, 0, work)
    kept, filled = backend.to_host(kept_rows), 0
    for span, piece in table:
        places, own = kept_within(kept, span)
        if places.stop > places.start:
            backend.bin_rows(
                piece, backend.to_device(own) if len(kept) else kept_rows, filled, work
            )
            filled += places.stop - places.start
    if len(work.unseen):
        table.crew.combine(work.unseen, "max")


def _sample(backend: Backend, table: Table, labels: Labels, seed: int) -> tuple[Table, Array]:
    """A table that is at hand, and the sample's rows in it."""
    rows = _sample_rows(backend, len(labels.targets), labels.weights, seed)
    rows = labels.kept_rows[rows].astype(np.int64) if len(labels.kept_rows) else rows
    if not isinstance(table, Pieces):
        return table, rows
    distinct, positions = np.unique(backend.to_host(rows), return_inverse=True)
    return fetched_rows(backend, table, distinct), backend.to_device(positions)


def _bin_dense(
    backend: Backend,
    table: Table,
    labels: Labels,
    shard: Shard,
    levels: Mapping[int, int],
    max_bins: int,
    seed: int,
) -> tuple[DenseBins, Features]:
    xp, n_rows, n_features = backend.xp, shard.n_rows, table.shape[1]
    sample, rows = _sample(backend, table, labels, seed)
    edges = empty_edges(xp, n_features, max_bins + 1)
    work = BinningPass(
        edges,
        backend.empty_bins(
            shard.n_own, n_features, bin_type(max_bins + 1), pieces_of(table).folder
        ),
        pending=xp.ones(n_features, np.int64),
        unseen=xp.empty((n_features if n_rows > SAMPLE_ROWS else 0, UNSEEN_SLOTS), np.int64),
    )
    categorical = np.isin(np.arange(n_features), list(levels))
    if levels:
        _number_categories(backend, edges, levels)
    columns, again = backend.to_device(np.flatnonzero(~categorical)), False
    while True:
        _place_edges(backend, sample, rows, columns, work, max_bins, again)
        work.unseen.fill(MISSING_KEY)
        _bin_pieces(backend, table, labels.kept_rows, work)
        incomplete = (work.unseen != MISSING_KEY).any(axis=1)
        if not incomplete.any():
            break
        work.pending[...], columns, again = incomplete, xp.flatnonzero(incomplete), True
    n_bins = backend.to_host(edges.n_bins)
    bounds = used_bounds(n_bins, backend.to_host(edges.bounds))
    starts = np.concatenate([[0], np.cumsum(n_bins)])
    return work.bins, Features(n_features, np.arange(n_features), categorical, starts, bounds)


def _is_sparse(table: Table) -> bool:
    return table.n_stored is not None if isinstance(table, Pieces) else is_sparse(table)


def bin_table(
    backend: Backend,
    table: Table,
    labels: Labels,
    max_bin: int,
    seed: int,
    levels: Mapping[int, int] | None = None,
) -> Binned:
    """`levels` has the columns that hold category codes, and the highest code of each."""
    max_bins = int(max_bin) - (max_bin == BYTE_BINS)  # one more bin is not worth a second byte
    bins: Bins
    shard = shard_of(backend, table, labels.kept_rows)
    if _is_sparse(table):
        bins, features = bin_sparse(backend, table, labels.kept_rows, shard, max_bins)
    else:
        bins, features = _bin_dense(backend, table, labels, shard, levels or {}, max_bins, seed)
    return Binned(bins, features, *labels[:2], seed, shard, offsets=labels.offsets)


def bin_like(backend: Backend, data: Binned, table: Table, kept_rows: Array) -> tuple[Bins, Shard]:
    """Rows of another table, in the bins of the training rows."""
    xp, features, shard = backend.xp, data.features, shard_of(backend, table, kept_rows)
    if _is_sparse(table) or isinstance(data.bins, SparseBins):
        return bin_sparse_like(backend, table, features, kept_rows), shard
    n_features, room = len(features.columns), room_for(int(features.n_bins.max()))
    positions = np.minimum(
        features.starts[:-1, None] + np.arange(room), features.starts[1:, None] - 1
    )
    edges = empty_edges(xp, 0, room)._replace(bounds=backend.to_device(features.bounds[positions]))
    bins = backend.empty_bins(shard.n_own, n_features, bin_type(room), pieces_of(table).folder)
    work = BinningPass(edges, bins, xp.ones(n_features, np.int64), xp.empty((0, 0), np.int64))
    _bin_pieces(backend, table, kept_rows, work)
    return bins, shard
