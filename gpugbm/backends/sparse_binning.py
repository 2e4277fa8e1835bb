"""A SciPy sparse table to bins, on the host, in time and memory that follow its stored cells."""

from dataclasses import replace

import numpy as np

from gpugbm.backends.protocol import Backend, blocks_for
from gpugbm.backends.rows import fetched_rows
from gpugbm.backends.shards import Shard
from gpugbm.compiler.arguments import Array
from gpugbm.maths.keys import MISSING_KEY, key_of
from gpugbm.tables.bins import Features, SparseBins, bin_type, empty_edges, used_bounds
from gpugbm.tables.crew import ALONE
from gpugbm.tables.edges import choose_edges
from gpugbm.tables.matrix import Table, first_not_below, sparse_columns
from gpugbm.tables.pieces import pieces_of

BATCH_COLUMNS = 2048
PLANES_PER_CELL = (
    12  # at least, so that few of the hints are false; they take 3 bytes a cell at most
)


def _list_keys(
    _: int, index: int, columns: Array, starts: Array, values: Array, n_rows: int, out: Array
) -> None:
    """A column's stored values and as many zeros, which is enough for zero to get its own bin."""
    stored, keys = values[starts[columns[index]] : starts[columns[index] + 1]], out[index]
    for position in range(len(stored)):
        keys[position] = key_of(stored[position], MISSING_KEY)
    filled = min(2 * len(stored), n_rows)
    for position in range(len(stored), len(keys)):
        keys[position] = 0 if position < filled else MISSING_KEY


def _choose_features(host: Backend, table: Table, max_bins: int) -> Features:
    """Columns go by their length, so that those in one group have about equally many bins."""
    n_rows, n_columns = table.shape
    lengths = np.diff(table.indptr)
    columns = np.flatnonzero(lengths) if table.nnz else np.zeros(1, np.int64)
    columns = columns[np.argsort(-lengths[columns], kind="stable")]
    starts, values = table.indptr.astype(np.int64), np.asarray(table.data, np.float64)
    n_bins, bounds, first = [], [], 0
    while first < len(columns):
        width = min(2 * int(lengths[columns[first]]), n_rows) or 1
        count = min(max(host.sample_batch_keys // width, 1), BATCH_COLUMNS)
        batch = columns[first : first + count]
        keys = np.empty((len(batch), width), np.int64)
        edges = empty_edges(np, len(batch), min(max_bins, width) + 1)
        host.each_alone(_list_keys, len(batch), batch, starts, values, n_rows, keys)()
        host.sort_rows(keys)
        host.each_alone(choose_edges, len(batch), keys, np.arange(len(batch)), edges, max_bins, 0)()
        n_bins.append(edges.n_bins)
        bounds.append(used_bounds(edges.n_bins, edges.bounds))
        first += count
    bound_starts = np.cumsum(np.concatenate([[0], *n_bins]))
    categorical = np.zeros(len(columns), bool)
    return Features(n_columns, columns, categorical, bound_starts, np.concatenate(bounds))


def _bin_column(
    _: int, feature: int, cells: tuple[Array, ...], edges: tuple[Array, ...], zero_bins: Array
) -> None:
    (starts, values, out), (bound_starts, all_bounds) = cells, edges
    bounds = all_bounds[bound_starts[feature] : bound_starts[feature + 1]]
    zero_bins[feature] = first_not_below(bounds, 0, 0, len(bounds))
    for position in range(starts[feature], starts[feature + 1]):
        out[position] = first_not_below(
            bounds, key_of(values[position], MISSING_KEY), 0, len(bounds)
        )


def _note_hints(_: int, byte: int, bins: SparseBins) -> None:
    for row in range(8 * byte, min(8 * byte + 8, len(bins.row_starts) - 1)):
        for position in range(bins.row_starts[row], bins.row_starts[row + 1]):
            bins.hints_for(bins.features[position])[byte] |= 1 << (row & 7)


def _apply_features(backend: Backend, table: Table, features: Features) -> SparseBins:
    """`table` is CSC, with a column for each feature."""
    from scipy import sparse

    bins = np.empty(table.nnz, bin_type(int(features.n_bins.max())))
    zero_bins = np.empty(table.shape[1], np.int64)
    cells = table.indptr.astype(np.int64), np.asarray(table.data, np.float64), bins
    edges = features.starts, features.bounds
    backend.host.each(_bin_column, (1, len(zero_bins)), cells, edges, zero_bins)()
    by_rows = sparse.csc_array((bins, table.indices, table.indptr), table.shape).tocsr()
    parts = by_rows.indptr.astype(np.int64), np.asarray(by_rows.indices, np.int32), by_rows.data
    n_bytes, row_cells = blocks_for(table.shape[0], 8), table.nnz // max(table.shape[0], 1)
    n_planes = 1 << (min(PLANES_PER_CELL * (row_cells + 1), table.shape[1]) - 1).bit_length()
    on_host = SparseBins(*parts, zero_bins, np.zeros((n_planes, n_bytes), np.uint8))
    backend.host.each(_note_hints, (1, n_bytes), on_host)()
    return SparseBins(*map(backend.to_device, on_host))


def _without_most_empty_columns(table: Table) -> tuple[Table, np.ndarray]:
    """As CSC, which takes memory for every column; and the columns that it keeps."""
    if table.shape[1] <= table.nnz:
        return table.tocsc(), np.arange(table.shape[1])
    used = np.unique(table.indices).astype(np.int64) if table.nnz else np.zeros(1, np.int64)
    return sparse_columns(table, used).tocsc(), used


def bin_sparse(
    backend: Backend, table: Table, kept_rows: Array, shard: Shard, max_bins: int
) -> tuple[SparseBins, Features]:
    """Edges come from every stored value, so pieces are joined, and workers see each other's."""
    whole = fetched_rows(backend, pieces_of(table), backend.to_host(kept_rows))
    by_columns, kept = _without_most_empty_columns(whole)
    features = _choose_features(backend.host, by_columns, max_bins)
    own = by_columns if shard.is_whole else by_columns[backend.to_host(shard.numbers)]
    bins = _apply_features(backend, own[:, features.columns], features)
    return bins, features._replace(n_columns=table.shape[1], columns=kept[features.columns])


def bin_sparse_like(
    backend: Backend, table: Table, features: Features, kept_rows: Array
) -> SparseBins:
    """This worker's rows of any table, in given bins."""
    from scipy import sparse

    own = fetched_rows(backend, replace(pieces_of(table), crew=ALONE), backend.to_host(kept_rows))
    own = sparse_columns(sparse.csr_array(own), features.columns)
    return _apply_features(backend, own.tocsc(), features)
