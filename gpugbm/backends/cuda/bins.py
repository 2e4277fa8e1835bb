"""Binning on the GPU. By rows, the bins are packed in int64 words: 16 features to a *group*."""

import cupy
import numpy as np

from gpugbm.backends.protocol import BinningPass, blocks_for
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import item_bytes
from gpugbm.maths.keys import MISSING_KEY, key_of
from gpugbm.maths.splits import BYTE_BINS
from gpugbm.tables.bins import DenseBins, note_unseen
from gpugbm.tables.matrix import Matrix, source_row

GROUP = 16


def empty_bins(n_rows: int, n_features: int, dtype: type) -> DenseBins:
    n_words = blocks_for(n_features, GROUP) * GROUP * np.dtype(dtype).itemsize // 8
    return DenseBins(
        cupy.empty((n_rows, n_words), np.int64), cupy.empty((n_features, n_rows), dtype)
    )


def bin_in_row(bins: DenseBins, row: int, feature: int) -> int:
    bits = 8 * item_bytes(bins.columns)
    return bins.rows[row, feature * bits >> 6] >> (feature * bits & 63) & ((1 << bits) - 1)


def _find_bin(bounds: Array, key: int) -> int:
    """A binary search of one column's bounds, with no branch."""
    position = 0
    for end in range(BYTE_BINS, len(bounds), BYTE_BINS):
        position += BYTE_BINS * int(bounds[end - 1] < key)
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


def bin_word(
    word: int, row: int, matrix: Matrix, kept_rows: Array, first_row: int, work: BinningPass
) -> None:
    """Bin the features of one word of a row. Those past the last feature count as missing."""
    columns, packed = work.bins.columns, 0
    count = 8 // item_bytes(columns)
    for column in range(count * word, min(count * (word + 1), len(columns))):
        if work.pending[column]:
            value = matrix.read(source_row(kept_rows, row), column)
            columns[column, first_row + row] = _bin_cell(key_of(value, MISSING_KEY), column, work)
        packed |= columns[column, first_row + row] << 64 // count * (column - count * word)
    work.bins.rows[first_row + row, word] = packed
