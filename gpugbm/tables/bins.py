"""A table as bins, and how values that a sample missed are found.

A value's bin is the number of its column's bounds that lie below its key.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import atomic_max, prefetch
from gpugbm.maths.splits import BYTE_BINS
from gpugbm.tables.matrix import find_stored

UNSEEN_SLOTS = 1024

# Multiplying by an odd number scrambles 64-bit keys reversibly, and leaves MISSING_KEY as it is.
SCRAMBLE = 0x1E3779B97F4A7C15
UNSCRAMBLE = (pow(SCRAMBLE, -1, 2**64) + 2**63) % 2**64 - 2**63


class DenseBins(NamedTuple):
    """Every cell's bin, twice: histograms read them by rows, and partitions by columns."""

    rows: Array  # in the backend's own layout
    columns: Array  # (features, rows), of `bin_type`

    def bin_at(self, feature: int, row: int) -> int:
        return self.columns[feature, row]

    def prefetch_bin(self, feature: int, row: int) -> None:
        prefetch(self.columns[feature], row)


class SparseBins(NamedTuple):
    """The bins of the stored cells, as CSR. Every other cell is in its feature's zero bin."""

    row_starts: Array
    features: Array  # int32
    bins: Array  # of `bin_type`
    zero_bins: Array  # (features,)
    hints: Array  # uint8: a bit for each row, set if it has a feature that is in that plane

    def hints_for(self, feature: int) -> Array:
        """There are a power of two of planes, which the features take in turn."""
        return self.hints[feature & (len(self.hints) - 1)]

    def bin_at(self, feature: int, row: int) -> int:
        if not self.hints_for(feature)[row >> 3] >> (row & 7) & 1:
            return self.zero_bins[feature]
        position = find_stored(self.row_starts, self.features, row, feature)
        return self.bins[position] if position >= 0 else self.zero_bins[feature]

    def prefetch_bin(self, feature: int, row: int) -> None:
        prefetch(self.hints_for(feature), row >> 3)


Bins = DenseBins | SparseBins


class Features(NamedTuple):
    """What the bins mean, on the host. A sparse table's features are some of its columns."""

    n_columns: int
    columns: np.ndarray  # (features,)
    categorical: np.ndarray  # (features,): if so, a value is its own bin
    starts: np.ndarray  # (features + 1,): each feature's place in `bounds`
    bounds: np.ndarray  # each bin's highest key, the missing bin included

    @property
    def n_bins(self) -> np.ndarray:
        return np.diff(self.starts)


def group_starts(n_bins: np.ndarray, group_size: int) -> np.ndarray:
    """A histogram gives each group of features as many *lines* as its richest has bins."""
    lines = np.maximum.reduceat(n_bins, np.arange(0, len(n_bins), group_size))
    return np.concatenate([[0], np.cumsum(lines)])


class Edges(NamedTuple):
    """The bins of some columns while they are being placed, in keys (see `maths.keys`)."""

    bounds: Array  # (columns, room): each bin's highest key, padded with that of infinity
    values: Array  # (columns, room): an exact column's one key in each bin, else MISSING_KEY
    n_bins: Array  # (columns,), the missing bin included
    exact: Array  # (columns,): 1 if each value has a bin to itself


def room_for(n_bins: int) -> int:
    return -(-n_bins // BYTE_BINS) * BYTE_BINS


def bin_type(n_bins: int) -> type:
    return np.uint8 if n_bins <= BYTE_BINS else np.uint16


def empty_edges(xp: Any, n_columns: int, n_bins: int) -> Edges:
    """`n_bins` includes the missing bin."""
    shapes = (n_columns, room_for(n_bins)), (n_columns, room_for(n_bins)), n_columns, n_columns
    return Edges(*(xp.empty(shape, np.int64) for shape in shapes))


def used_bounds(n_bins: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """`Edges.bounds` without its padding, as `Features.bounds` holds it."""
    return bounds[np.arange(bounds.shape[1]) < n_bins[:, None]]


def note_unseen(slots: Array, key: int) -> None:
    """Record a value that an exact column has no bin for.

    A slot keeps the greatest scrambled key offered to it, whatever the order of offers. Values
    that lose a slot are found by the next pass.
    """
    atomic_max(slots, (key * SCRAMBLE) >> 54 & (UNSEEN_SLOTS - 1), key * SCRAMBLE)
