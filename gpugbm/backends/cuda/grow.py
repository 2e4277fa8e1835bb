"""Growing a round's trees on the GPU, level by level, all outputs at once.

While every level's histograms fit the pool, the launches are the same for any tree, and the host
never waits. A deeper level costs one wait, to learn its real width.
"""

from collections.abc import Iterator
from functools import partial

import cupy
import numpy as np

from gpugbm.backends.cuda import histogram, partition, split
from gpugbm.backends.cuda.bins import GROUP
from gpugbm.backends.cuda.cards import Card, free_bytes
from gpugbm.backends.cuda.launch import Launch
from gpugbm.backends.cuda.levels import Family, Frontier, Level, Queue, Stretch
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Bins, Step, blocks_for
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Records
from gpugbm.compiler.primitives import WARP
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.splits import BINS, Split

# Two levels' histograms take at most this, and at most half of the card's free memory.
POOL_BYTES = 8 << 30
STRETCHES_PER_MULTIPROCESSOR = 12
LEAST_STRETCH_ROWS = 2048


def _queue(capacity: int, stretch_rows: int) -> Queue:
    return Queue(cupy.zeros(1, np.int64), Records.empty(cupy, Stretch, capacity), stretch_rows)


class Grower:
    def __init__(
        self, card: Card, bins: Bins, gradients: Gradients, trees: Trees, max_depth: int
    ) -> None:
        self._bins, self._gradients, self._trees = bins, gradients, trees
        (n_outputs, capacity), n_rows = trees.nodes.shape, len(bins.rows)
        self._n_outputs, self._n_entries = n_outputs, n_outputs * n_rows
        self._n_groups = n_groups = bins.rows.shape[1] // 2
        self._n_tiles = blocks_for(n_groups, 2)
        # The most pairs of siblings that a tree can have at each depth.
        self._widths = [max(min(2**depth, n_rows) // 2, 1) for depth in range(max_depth)]

        starts = np.zeros((max_depth + 1, n_outputs), np.int32)
        starts[1] = 1
        self._frontier = Frontier(
            cupy.asarray(starts),
            Records.empty(cupy, Family, n_outputs, capacity // 2),
            cupy.empty((n_outputs, capacity - 1), np.int32),
            n_rows,
        )
        budget = min(POOL_BYTES, free_bytes(card.number) // 2)
        unit_bytes = 2 * n_groups * histogram.GROUP_WORDS * 8
        self._max_units = min(max(budget // (2 * unit_bytes), 1), n_outputs * self._widths[-1])
        self._pools = []  # for even and for odd depths
        for widths in (self._widths[::2], self._widths[1::2]):
            n_slots = 2 * min(self._max_units, n_outputs * max(widths, default=1))
            self._pools.append(Records.empty(cupy, Sums, n_slots, n_groups, BINS * GROUP))
        self._splits = Records.empty(cupy, Split, 2 * self._max_units, n_groups)

        fair = (
            self._n_entries * self._n_tiles // (STRETCHES_PER_MULTIPROCESSOR * card.multiprocessors)
        )
        stretch_rows = min(max(fair, LEAST_STRETCH_ROWS), histogram.MAX_STRETCH_ROWS)
        self._to_sum = _queue(self._n_entries // stretch_rows + 2 * self._max_units, stretch_rows)
        self._to_partition = _queue(
            self._partition_blocks(self._widths[-1]), partition.STRETCH_ROWS
        )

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
            yield from self._search(level, 2 * min(self._max_units, n_units - first))
        if depth + 1 < len(self._widths):
            yield Launch(
                partition.partition,
                self._partition_blocks(width),
                partition.THREADS,
                *(self._to_partition, self._frontier, depth, self._trees),
                *(self._bins.columns, self._gradients.entries),
                shared=partition.SHARED_BYTES,
            )

    def _search(self, level: Level, n_slots: int) -> Iterator[Launch]:
        frontier, scales, to_sum = self._frontier, self._gradients.scales, self._to_sum
        pool, parent_pool = self._pools[level.depth % 2], self._pools[1 - level.depth % 2]
        # With subtraction only the smaller children are summed: half the slots and rows at most.
        share = 2 if level.parent_width else 1
        n_stretches = self._n_entries // (share * to_sum.stretch_rows) + n_slots // share
        yield Launch(
            histogram.prepare_histograms,
            n_slots * self._n_groups,
            histogram.CLEAR_THREADS,
            *(frontier, level, pool, to_sum, self._to_partition),
        )
        yield Launch(
            histogram.sum_histograms,
            n_stretches * self._n_tiles,
            histogram.THREADS,
            *(to_sum, level.depth, self._bins.rows, self._gradients),
            pool.words.reshape(pool.shape[0], -1),
            shared=histogram.SHARED_BYTES,
        )
        # Workers that each hold some of the rows would add up their pools here.
        yield Launch(
            split.search_groups,
            n_slots * self._n_groups,
            split.THREADS,
            *(frontier, level, pool, parent_pool, scales, to_sum, self._splits),
            shared=split.SHARED_BYTES,
        )
        yield Launch(
            split.choose_splits,
            n_slots,
            WARP,
            *(frontier, level, self._splits, self._trees, scales, self._to_partition),
        )
