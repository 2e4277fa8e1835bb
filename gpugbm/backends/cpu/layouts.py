"""What differs on the CPU between dense and sparse bins. Histograms are built a slab at a time."""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu.bins import GROUP, SLAB_GROUPS, Groups, feature_order
from gpugbm.backends.cpu.counts import count_dense_rows, count_sparse_rows
from gpugbm.backends.cpu.histogram import (
    BLOCK_ROWS,
    Scratch,
    add_dense_rows,
    remove_dense_rows,
    slab_of,
)
from gpugbm.backends.cpu.leaves import take_top_levels
from gpugbm.backends.cpu.sparse import add_sparse_rows, has_at_most, remove_sparse_rows
from gpugbm.backends.cpu.split import Search
from gpugbm.backends.cpu.thin import Sheet, best_dense_split, best_sparse_split
from gpugbm.compiler.arguments import Array
from gpugbm.maths.fixed_point import Unrounded
from gpugbm.maths.splits import Split
from gpugbm.tables.bins import Bins, DenseBins, Features, SparseBins, group_starts

# A thin node's cell takes as long as so many cells of a histogram.
THIN_COST = 6
MOST_THIN_CELLS = 2**20
PART_COST = 16
LEAST_PART_ROWS = 1024


class DenseLayout(NamedTuple):
    bins: DenseBins
    group_starts: Array  # (groups + 1,)
    slab_groups: int
    order: Array  # the feature at each position

    def add_rows(
        self, groups: Groups, entries: Array, values: Unrounded, scratch: Scratch, out: Array
    ) -> None:
        add_dense_rows(slab_of(self.bins, self.group_starts, groups), entries, values, scratch, out)

    def remove_rows(
        self, groups: Groups, entries: Array, values: Unrounded, scratch: Scratch, out: Array
    ) -> None:
        slab = slab_of(self.bins, self.group_starts, groups)
        remove_dense_rows(slab, entries, values, scratch, out)

    def is_thin(self, entries: Array, limit: int) -> bool:
        return len(entries) <= limit

    def thin_split(self, search: Search, groups: Groups, sheet: Sheet, n_entries: int) -> Split:
        return best_dense_split(search, self.bins, groups, sheet, n_entries)

    def count_rows(self, groups: Groups, entries: Array, scratch: Scratch, out: Array) -> None:
        slab = slab_of(self.bins, self.group_starts, groups)
        count_dense_rows(slab, entries, scratch.block[0], out)

    def descend(self, top: Array, start: int, places: Array) -> bool:
        take_top_levels(top, self.bins.columns, start, places)
        return True


class SparseLayout(NamedTuple):
    bins: SparseBins
    group_starts: Array
    slab_groups: int  # all of them
    order: Array

    def add_rows(
        self, groups: Groups, entries: Array, values: Unrounded, scratch: Scratch, out: Array
    ) -> None:
        add_sparse_rows(self.bins, self.group_starts, groups, entries, values, out)

    def remove_rows(
        self, groups: Groups, entries: Array, values: Unrounded, scratch: Scratch, out: Array
    ) -> None:
        remove_sparse_rows(self.bins, self.group_starts, groups, entries, values, out)

    def is_thin(self, entries: Array, limit: int) -> bool:
        return has_at_most(self.bins, entries, limit)

    def thin_split(self, search: Search, groups: Groups, sheet: Sheet, n_entries: int) -> Split:
        return best_sparse_split(search, self.bins, groups, sheet, n_entries)

    def count_rows(self, groups: Groups, entries: Array, scratch: Scratch, out: Array) -> None:
        count_sparse_rows(self.bins, self.group_starts, groups, entries, out)

    def descend(self, top: Array, start: int, places: Array) -> bool:
        """Sparse rows have no shortcut: they stay at the root."""
        return False


Layout = DenseLayout | SparseLayout


def make_layout(bins: Bins, features: Features) -> Layout:
    n_bins = features.n_bins
    if isinstance(bins, SparseBins):
        starts = group_starts(n_bins, GROUP)
        return SparseLayout(bins, starts, len(starts) - 1, np.arange(len(n_bins)))
    order = feature_order(n_bins)
    return DenseLayout(bins, group_starts(n_bins[order], GROUP), SLAB_GROUPS, order)


def thin_limit(layout: Layout) -> int:
    """The most rows of a thin node; if they are sparse, the most cells."""
    n_cells = int(layout.group_starts[-1]) * GROUP
    if isinstance(layout, SparseLayout):
        return min(n_cells // THIN_COST, MOST_THIN_CELLS)
    return min(n_cells // (THIN_COST * len(layout.order)), BLOCK_ROWS)


def part_rows(layout: Layout) -> int:
    """A node with fewer rows is not worth one more histogram, to be cleared and added in."""
    n_cells, bins = int(layout.group_starts[-1]) * GROUP, layout.bins
    per_row = (
        len(layout.order) if isinstance(bins, DenseBins) else len(bins.bins) / len(bins.row_starts)
    )
    return max(int(PART_COST * n_cells / (per_row + 1)), LEAST_PART_ROWS)


def slab_from(layout: Layout, first: int, stop: int) -> Groups:
    """Those of some groups that are in the first one's slab."""
    return Groups(first, min((first // layout.slab_groups + 1) * layout.slab_groups, stop))
