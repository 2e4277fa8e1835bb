"""Binning on the CPU.

By rows, the bins lie in *slabs* of 64 features, one slab after another, so that a row of a slab
is one cache line of byte bins. The last slab is only as wide as its *groups* of 8 features.
A slab's features take their *positions* by their numbers of bins, so a group's are about equal.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu.ranks import Guides, rank_values
from gpugbm.backends.protocol import BinningPass
from gpugbm.compiler.arguments import Array, aligned_empty
from gpugbm.compiler.primitives import float_bits
from gpugbm.tables.bins import DenseBins, note_unseen
from gpugbm.tables.matrix import Column, Matrix, read_bits
from gpugbm.tables.pieces import mapped_empty

GROUP = 8
SLAB = 64
SLAB_GROUPS = SLAB // GROUP
BLOCK_ROWS = 512
LEAST_MAPPED_CELLS = 2**25


class Groups(NamedTuple):
    first: int
    stop: int


def group_count(n_features: int) -> int:
    return (n_features + GROUP - 1) // GROUP


def feature_order(n_bins: np.ndarray) -> np.ndarray:
    """The feature at each position."""
    return np.lexsort((-n_bins, np.arange(len(n_bins)) // SLAB))


def empty_bins(n_rows: int, n_features: int, dtype: type, folder: str | None) -> DenseBins:
    n_cells = n_rows * group_count(n_features) * GROUP
    is_mapped = folder is not None and n_cells >= LEAST_MAPPED_CELLS
    empty = partial(mapped_empty, folder) if is_mapped else aligned_empty
    return DenseBins(empty((n_cells,), dtype), empty((n_features, n_rows), dtype))


def slab_rows(bins: DenseBins, slab: int) -> tuple[Array, int]:
    """A slab's bins, and how many of them a row has."""
    n_features, n_rows = bins.columns.shape
    pitch = min(group_count(n_features) * GROUP - slab * SLAB, SLAB)
    return bins.rows[slab * SLAB * n_rows : (slab * SLAB + pitch) * n_rows], pitch


def _read_rows(cells: Column, kept_rows: Array, first: int, out: Array) -> None:
    if len(kept_rows):
        for index in range(len(out)):
            out[index] = float_bits(cells.at(kept_rows[first + index]))
    else:
        read_bits(cells, first, out)


def _note_new_keys(keys: Array, column: int, work: BinningPass, bins: Array) -> None:
    values = work.edges.values[column]
    for index in range(len(bins)):
        if keys[index] != values[bins[index]]:
            note_unseen(work.unseen[column], keys[index])


def _copy_to_rows(bins: DenseBins, order: Array, group: int, start: int, stop: int) -> None:
    """Lanes past the last position repeat it."""
    rows, pitch = slab_rows(bins, group // SLAB_GROUPS)
    for position in range(group * GROUP, (group + 1) * GROUP):
        column = bins.columns[order[min(position, len(order) - 1)]]
        for row in range(start, stop):
            rows[row * pitch + position % SLAB] = column[row]


def make_scratch(n_workers: int) -> tuple[np.ndarray, np.ndarray]:
    shape = n_workers, BLOCK_ROWS
    return np.empty(shape, np.int64), np.empty(shape, np.int32)


def bin_block(
    task: int,
    worker: int,
    matrix: Matrix,
    kept_rows: Array,
    first_row: int,
    work: BinningPass,
    guides: Guides,
    order: Array,
    scratch: tuple[Array, Array],
) -> None:
    """With no `order`, the bins are only for walking trees, and are not laid out by rows."""
    n_features, n_rows = len(work.bins.columns), len(kept_rows) if len(kept_rows) else matrix.n_rows
    start, stop = first_row + task * BLOCK_ROWS, first_row + min((task + 1) * BLOCK_ROWS, n_rows)
    keys, places = scratch[0][worker][0 : stop - start], scratch[1][worker]
    for first in range(0, n_features, SLAB):
        changed, end = False, min(first + SLAB, n_features)
        for column in range(first, end):
            if work.pending[column]:
                changed = True
                _read_rows(matrix.column(column), kept_rows, start - first_row, keys)
                out = work.bins.columns[column][start:stop]
                rank_values(guides, column, keys, places, out)
                if len(work.unseen) and work.edges.exact[column]:
                    _note_new_keys(keys, column, work, out)
        if changed and len(order):
            for group in range(first // GROUP, group_count(end)):
                _copy_to_rows(work.bins, order, group, start, stop)
