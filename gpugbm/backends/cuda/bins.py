"""Binning on the GPU. By rows, the bins are int64 (rows, 2 * groups): 16 features to a *group*."""

import cupy
import numpy as np

from gpugbm.backends.protocol import BinningPass, blocks_for
from gpugbm.compiler.arguments import Array
from gpugbm.maths.keys import MISSING_KEY, key_of
from gpugbm.tables.bins import DenseBins, note_unseen
from gpugbm.tables.matrix import Matrix, source_row

GROUP = 16


def empty_bins(n_rows: int, n_features: int) -> DenseBins:
    rows = cupy.empty((n_rows, 2 * blocks_for(n_features, GROUP)), np.int64)
    return DenseBins(rows, cupy.empty((n_features, n_rows), np.uint8))


def _find_bin(bounds: Array, key: int) -> int:
    """A binary search of one column's bounds, with no branch."""
    position = 0
    for halving in range(8):
        step = 128 >> halving
        position += step * int(bounds[position + step - 1] < key)
    return position


def _bin_cell(key: int, column: int, work: BinningPass) -> int:
    edges = work.edges
    found = _find_bin(edges.bounds[column], key)
    if len(work.unseen) and edges.exact[column] and key != edges.values[column, found]:
        note_unseen(work.unseen[column], key)
    return found


def bin_eight(
    word: int, row: int, matrix: Matrix, kept_rows: Array, first_row: int, work: BinningPass
) -> None:
    """Bin the 8 features of one word of a row. Those past the last feature count as missing."""
    columns, packed = work.bins.columns, 0
    for column in range(8 * word, min(8 * word + 8, len(columns))):
        if work.pending[column]:
            value = matrix.read(source_row(kept_rows, row), column)
            columns[column, first_row + row] = _bin_cell(key_of(value, MISSING_KEY), column, work)
        packed |= columns[column, first_row + row] << 8 * (column & 7)
    work.bins.rows[first_row + row, word] = packed
