"""Binning on the GPU. By rows, the bins are packed in int64 words: 16 features to a *group*."""

from typing import NamedTuple

import cupy
import numpy as np

from gpugbm.backends.cuda.launch import Launch
from gpugbm.backends.cuda.warps import lane_index
from gpugbm.backends.protocol import BinningPass, blocks_for
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    WARP,
    barrier,
    block_index,
    item_bytes,
    shared_array,
    thread_index,
)
from gpugbm.maths.keys import MISSING_KEY, key_of
from gpugbm.maths.splits import BYTE_BINS, MISSING_BIN
from gpugbm.tables.bins import DenseBins, note_unseen
from gpugbm.tables.matrix import Matrix, source_row

GROUP = 16
THREADS = 512
WARPS = THREADS // WARP
STRETCH_ROWS = 2048
SHARED_BYTES = 8 * BYTE_BINS * WARP


class Chunk(NamedTuple):
    """Rows of a table, and where their bins go."""

    matrix: Matrix
    kept_rows: Array
    first_row: int
    n_rows: int


def empty_bins(n_rows: int, n_features: int, dtype: type) -> DenseBins:
    n_words = blocks_for(n_features, GROUP) * GROUP * np.dtype(dtype).itemsize // 8
    return DenseBins(
        cupy.empty((n_rows, n_words), np.int64), cupy.empty((n_features, n_rows), dtype)
    )


def bin_in_row(bins: DenseBins, row: int, feature: int) -> int:
    bits = 8 * item_bytes(bins.columns)
    return bins.rows[row, feature * bits >> 6] >> (feature * bits & 63) & ((1 << bits) - 1)


def _stage_bounds(bounds: Array, staged: Array) -> None:
    """This lane's column of (BYTE_BINS, WARP): the last of each run of its feature's bounds."""
    run = len(bounds) // BYTE_BINS
    for position in range(thread_index() >> 5, BYTE_BINS, WARPS):
        staged[position * WARP + lane_index()] = bounds[(position + 1) * run - 1]


def _find_bin(bounds: Array, staged: Array, key: int) -> int:
    """A binary search for the run, with no branch. Only two-byte bins have runs longer than 1."""
    position, run = 0, len(bounds) // BYTE_BINS
    for halving in range(8):
        step = 128 >> halving
        position += step * int(staged[(position + step - 1) * WARP + lane_index()] < key)
    found = position * run
    for index in range(position * run, (position + 1) * run - 1):
        found += int(bounds[index] < key)
    return found


def _bin_feature(
    chunk: Chunk, begin: int, end: int, feature: int, staged: Array, work: BinningPass, cells: Array
) -> None:
    column, edges = chunk.matrix.column(feature), work.edges
    is_exact = len(work.unseen) > 0 and edges.exact[feature] != 0
    for row in range(begin + (thread_index() >> 5), end, WARPS):
        key = key_of(column.at(source_row(chunk.kept_rows, row - chunk.first_row)), MISSING_KEY)
        found = cells[row, feature] = _find_bin(edges.bounds[feature], staged, key)
        if is_exact and key != edges.values[feature, found]:
            note_unseen(work.unseen[feature], key)


def _copy_to_columns(bins: DenseBins, row: int, first_feature: int) -> None:
    count, stop = 8 // item_bytes(bins.columns), min(first_feature + WARP, len(bins.columns))
    for first in range(first_feature, stop, count):
        word = bins.rows[row, first // count]
        for feature in range(first, min(first + count, stop)):
            bins.columns[feature, row] = word >> 64 // count * (feature - first)


def bin_tile(chunk: Chunk, work: BinningPass, cells: Array) -> None:
    """A block for each stretch and 32 features. `cells` is `bins.rows`, viewed as single bins.

    A lane keeps to one feature, whose bounds are in its own banks. Then a thread takes a row.
    """
    n_features, staged = len(work.bins.columns), shared_array(np.int64, BYTE_BINS * WARP)
    stretch, tile = divmod(block_index(), blocks_for(n_features, WARP))
    feature, begin = tile * WARP + lane_index(), chunk.first_row + stretch * STRETCH_ROWS
    end = min(begin + STRETCH_ROWS, chunk.first_row + chunk.n_rows)
    is_pending = feature < n_features and work.pending[feature] != 0
    if is_pending:
        _stage_bounds(work.edges.bounds[feature], staged)
    barrier()
    if is_pending:
        _bin_feature(chunk, begin, end, feature, staged, work, cells)
    elif n_features <= feature < cells.shape[1]:
        for row in range(begin + (thread_index() >> 5), end, WARPS):
            cells[row, feature] = MISSING_BIN
    barrier()
    for row in range(begin + thread_index(), end, THREADS):
        _copy_to_columns(work.bins, row, tile * WARP)


def bin_chunk(matrix: Matrix, kept_rows: Array, first_row: int, work: BinningPass) -> None:
    chunk = Chunk(matrix, kept_rows, first_row, len(kept_rows) or matrix.n_rows)
    rows, columns = work.bins
    n_blocks = blocks_for(chunk.n_rows, STRETCH_ROWS) * blocks_for(len(columns), WARP)
    Launch(
        bin_tile, n_blocks, THREADS, chunk, work, rows.view(columns.dtype), shared=SHARED_BYTES
    )()
