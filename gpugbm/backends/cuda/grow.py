"""Growing a round's trees on the GPU, level by level, all outputs at once.

While every level's histograms fit the pool, the launches are the same for any tree, and the host
never waits. A deeper level costs one wait, to learn its real width.
"""

from collections.abc import Iterator
from functools import partial

import cupy
import numpy as np

from gpugbm.backends.cuda import histogram, partition, sparse, split
from gpugbm.backends.cuda.bins import GROUP
from gpugbm.backends.cuda.cards import Card, free_bytes
from gpugbm.backends.cuda.launch import Launch, each
from gpugbm.backends.cuda.levels import Family, Frontier, Level, Pool, Queue, Stretch
from gpugbm.backends.protocol import Dataset, Growth, Step, blocks_for
from gpugbm.compiler.arguments import Records
from gpugbm.compiler.primitives import WARP
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.splits import Split
from gpugbm.tables.bins import SparseBins, group_starts

# Two levels' histograms take at most this, and at most half of the card's free memory.
POOL_BYTES = 8 << 30
STRETCHES_PER_MULTIPROCESSOR = 12
LEAST_STRETCH_ROWS = 2048


def _queue(capacity: int, stretch_rows: int) -> Queue:
    return Queue(cupy.zeros(1, np.int64), Records.empty(cupy, Stretch, capacity), stretch_rows)


def _pool(n_slots: int, starts: np.ndarray) -> Pool:
    cells = Records.empty(cupy, Sums, n_slots, int(starts[-1]) * GROUP)
    totals = cupy.empty((n_slots, 2), np.int64)
    return Pool(cells, cells.words.reshape(n_slots, -1), totals, cupy.asarray(starts))


class Grower:
    def __init__(self, card: Card, data: Dataset, growth: Growth) -> None:
        self._bins, self._growth = data.bins, growth
        (n_outputs, capacity), n_rows = growth.trees.nodes.shape, len(data.targets)
        lines = group_starts(data.features, GROUP)
        self._n_outputs, self._n_entries = n_outputs, n_outputs * n_rows
        self._n_groups = n_groups = len(lines) - 1
        self._n_tiles = 1 if isinstance(data.bins, SparseBins) else blocks_for(n_groups, 2)
        # The most pairs of siblings that a tree can have at each depth.
        self._widths = [max(min(2**depth, n_rows) // 2, 1) for depth in range(growth.max_depth)]

        starts = np.zeros((growth.max_depth + 1, n_outputs), np.int32)
        starts[1] = 1
        self._frontier = Frontier(
            cupy.asarray(starts),
            Records.empty(cupy, Family, n_outputs, capacity // 2),
            cupy.empty((n_outputs, capacity - 1), np.int32),
            growth.gradients.cursors,
        )
        budget = min(POOL_BYTES, free_bytes(card.number) // 2)
        unit_bytes = 2 * int(lines[-1]) * GROUP * 16
        self._max_units = min(max(budget // (2 * unit_bytes), 1), n_outputs * self._widths[-1])
        self._pools = [  # for even and for odd depths
            _pool(2 * min(self._max_units, n_outputs * max(widths, default=1)), lines)
            for widths in (self._widths[::2], self._widths[1::2])
        ]
        self._splits = Records.empty(cupy, Split, 2 * self._max_units, n_groups)

        wanted = STRETCHES_PER_MULTIPROCESSOR * card.multiprocessors
        fair = self._n_entries * self._n_tiles // wanted
        stretch_rows = min(max(fair, LEAST_STRETCH_ROWS), histogram.MAX_STRETCH_ROWS)
        self._to_sum = _queue(self._n_entries // stretch_rows + 2 * self._max_units, stretch_rows)
        most_stretches = self._partition_blocks(self._widths[-1])
        self._to_partition = _queue(most_stretches, partition.STRETCH_ROWS)

    def steps(self) -> list[Step]:
        steps: list[Step] = []
        parent_width = 0
        for depth, width in enumerate(self._widths):
            if self._n_outputs * width > self._max_units:
                return [*steps, partial(self._grow_deep, depth, parent_width)]
            steps += self._level(depth, width, parent_width)
            parent_width = width
        return steps

    def _grow_deep(self, first_depth: int, parent_width: int) -> None:
        for depth in range(first_depth, len(self._widths)):
            starts, stops = self._frontier.level_starts[depth : depth + 2].get()
            width = blocks_for(int((stops - starts).max()), 2)
            if width == 0:
                return
            for launch in self._level(depth, width, parent_width):
                launch()
            parent_width = width if self._n_outputs * width <= self._max_units else 0

    def _partition_blocks(self, width: int) -> int:
        return self._n_entries // partition.STRETCH_ROWS + 2 * self._n_outputs * width

    def _level(self, depth: int, width: int, parent_width: int) -> Iterator[Launch]:
        n_units = self._n_outputs * width
        for first in range(0, n_units, self._max_units):
            level = Level(depth, width, first, parent_width)
            n_slots = 2 * min(self._max_units, n_units - first)
            yield from self._histograms(level, n_slots)
            # Workers that each hold some of the rows would add up their pools here.
            yield from self._search(level, n_slots)
        if depth + 1 < len(self._widths):
            yield Launch(
                partition.partition,
                self._partition_blocks(width),
                partition.THREADS,
                *(self._to_partition, self._frontier, depth, self._growth.trees),
                *(self._bins, self._growth.gradients.entries),
                shared=partition.SHARED_BYTES,
            )

    def _histograms(self, level: Level, n_slots: int) -> Iterator[Launch]:
        pool, to_sum, bins = self._pools[level.depth % 2], self._to_sum, self._bins
        yield Launch(
            histogram.prepare_histograms,
            n_slots * self._n_groups,
            histogram.CLEAR_THREADS,
            *(self._frontier, level, pool, to_sum, self._to_partition),
        )
        # With subtraction only the smaller children are summed: half the slots and rows at most.
        share = 2 if level.parent_width else 1
        n_stretches = self._n_entries // (share * to_sum.stretch_rows) + n_slots // share
        arguments = to_sum, level.depth, bins, self._growth.gradients, pool
        if isinstance(bins, SparseBins):
            yield Launch(sparse.sum_sparse_histograms, n_stretches, sparse.THREADS, *arguments)
            shape = n_slots, len(bins.zero_bins)
            yield each(sparse.fill_zero_bin, shape, self._frontier, level, bins.zero_bins, pool)
        else:
            yield Launch(
                histogram.sum_histograms,
                n_stretches * self._n_tiles,
                histogram.THREADS,
                *arguments,
                shared=histogram.SHARED_BYTES,
            )

    def _search(self, level: Level, n_slots: int) -> Iterator[Launch]:
        frontier, growth, splits = self._frontier, self._growth, self._splits
        pools = self._pools[level.depth % 2], self._pools[1 - level.depth % 2]
        yield Launch(
            split.search_groups,
            n_slots * self._n_groups,
            split.THREADS,
            *(frontier, level, pools, growth, self._to_sum, splits),
            shared=split.SHARED_BYTES,
        )
        yield Launch(
            split.choose_splits,
            n_slots,
            WARP,
            *(frontier, level, splits, growth, self._to_partition),
        )
