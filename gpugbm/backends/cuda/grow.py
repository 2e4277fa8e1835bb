"""Growing a round's trees on the GPU, level by level, all outputs at once.

While every level's histograms fit the pool, the launches are the same for any tree, and the host
never waits. A deeper level, or one that few trees reach, costs one wait, to learn its real width.
A best-first tree is grown ahead in the same way, and culled after each level.
"""

from collections.abc import Iterator
from functools import partial

import cupy
import numpy as np

from gpugbm.backends.best_first import make_selection
from gpugbm.backends.cuda import counts, exchange, histogram, partition, sparse, split
from gpugbm.backends.cuda.bins import GROUP
from gpugbm.backends.cuda.cards import Card, free_bytes
from gpugbm.backends.cuda.launch import Launch, chain, each, each_alone
from gpugbm.backends.cuda.levels import Family, Frontier, Level, Pool, Queue, Stretch, cull_level
from gpugbm.backends.protocol import Binned, Growth, Step, blocks_for
from gpugbm.compiler.arguments import Array, Records
from gpugbm.compiler.primitives import WARP
from gpugbm.maths.counts import Tally
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.splits import Split
from gpugbm.tables.bins import SparseBins, group_starts

# Two levels' histograms take at most this, and at most half of the card's free memory.
POOL_BYTES = 8 << 30
# Of the rows that a level may sum. It makes whole waves of 1, 2 or 3 resident blocks.
STRETCHES_PER_MULTIPROCESSOR = 6
LEAST_STRETCH_ROWS = 2048
USUAL_EXTRA_LEVELS = 3  # beyond those of a balanced tree


def _queue(capacity: int, stretch_rows: int) -> Queue:
    return Queue(cupy.zeros(1, np.int64), Records.empty(cupy, Stretch, capacity), stretch_rows)


def _pool(n_slots: int, starts: np.ndarray) -> Pool:
    cells = Records.empty(cupy, Sums, n_slots, int(starts[-1]) * GROUP)
    totals = cupy.empty((n_slots, 2), np.int64)
    return Pool(cells, cells.words.reshape(n_slots, -1), totals, cupy.asarray(starts))


class Grower:
    def __init__(self, card: Card, data: Binned, growth: Growth) -> None:
        self._bins, self._growth, self._shard = data.bins, growth, data.shard
        (n_outputs, capacity), n_rows = growth.trees.nodes.shape, data.shard.n_rows
        lines = group_starts(data.features.n_bins, GROUP)
        self._n_outputs, self._n_entries = n_outputs, n_outputs * data.shard.n_own
        self._n_groups = n_groups = len(lines) - 1
        self._n_tiles = 1 if isinstance(data.bins, SparseBins) else blocks_for(n_groups, 2)
        most_leaves = min(growth.max_leaves or n_rows, n_rows)
        self._n_usual_levels = most_leaves.bit_length() + USUAL_EXTRA_LEVELS
        # Under `max_leaves`, a level also holds the children of culled splits.
        self._widest = max(min(growth.max_leaves or n_rows, n_rows // 2), 1)
        self._deep_levels: dict[tuple[int, int, int], Step] = {}
        self._selection = make_selection(cupy, growth.trees, growth.max_leaves)
        last = growth.max_depth - 1

        starts = np.zeros((growth.max_depth + 1, n_outputs), np.int32)
        starts[1] = 1
        self._frontier = Frontier(
            cupy.asarray(starts),
            Records.empty(cupy, Family, n_outputs, capacity // 2),
            cupy.empty((n_outputs, capacity - 1), np.int32),
            growth.gradients.cursors,
            cupy.zeros(0 if data.shard.is_whole else n_outputs * self._width(last), np.int64),
        )
        budget = min(POOL_BYTES, min(data.shard.crew.gather(free_bytes(card.number))) // 2)
        unit_bytes = 2 * int(lines[-1]) * GROUP * (20 if growth.least_rows > 1 else 16)
        self._max_units = min(max(budget // (2 * unit_bytes), 1), n_outputs * self._width(last))
        self._pools = [  # for even and for odd depths
            _pool(2 * min(self._max_units, n_outputs * self._width(deepest)), lines)
            for deepest in (last - last % 2, last - (last + 1) % 2)
        ]
        self._tallies = [
            Tally(cupy.empty(pool.cells.shape, np.int32), growth.least_rows)
            for pool in self._pools * (growth.least_rows > 1)
        ]
        self._parcel = exchange.empty_parcel(data.shard, 2 * self._max_units, self._pools[0].words)
        self._splits = Records.empty(cupy, Split, 2 * self._max_units, n_groups)

        self._n_blocks = STRETCHES_PER_MULTIPROCESSOR * card.multiprocessors
        shortest = self._stretch_rows(share=2)
        self._to_sum = _queue(self._n_entries // shortest + 2 * self._max_units, shortest)
        most_stretches = self._partition_blocks(self._width(last))
        self._to_partition = _queue(most_stretches, partition.STRETCH_ROWS)

    def _width(self, depth: int) -> int:
        """The most pairs of siblings that a tree can have at a depth."""
        return min(2 ** min(max(depth - 1, 0), 31), self._widest)

    def steps(self) -> list[Step]:
        steps: list[Step] = []
        parent_width = 0
        for depth in range(self._growth.max_depth):
            width = self._width(depth)
            if self._n_outputs * width > self._max_units or depth == self._n_usual_levels:
                return [*steps, partial(self._grow_deep, depth, parent_width)]
            steps += self._level(depth, width, parent_width)
            parent_width = width
        return steps

    def _grow_deep(self, first_depth: int, parent_width: int) -> None:
        for depth in range(first_depth, self._growth.max_depth):
            starts, stops = self._frontier.level_starts[depth : depth + 2].get()
            width = blocks_for(int((stops - starts).max()), 2)
            if width == 0:
                return
            width = min(1 << (width - 1).bit_length(), self._width(depth))  # fewer graphs
            if (shape := (depth, width, parent_width)) not in self._deep_levels:
                self._deep_levels[shape] = chain(list(self._level(*shape)))
            self._deep_levels[shape]()
            parent_width = width if self._n_outputs * width <= self._max_units else 0

    def _partition_blocks(self, width: int) -> int:
        return self._n_entries // partition.STRETCH_ROWS + 2 * self._n_outputs * width

    def _stretch_rows(self, share: int) -> int:
        """Each stretch costs a flush, so they are as long as will keep the card busy."""
        fair = blocks_for(self._n_entries * self._n_tiles, share * self._n_blocks)
        return min(max(fair, LEAST_STRETCH_ROWS), histogram.MAX_STRETCH_ROWS)

    def _summing(self, level: Level, n_slots: int) -> tuple[Queue, int]:
        """The level's queue, and the most stretches that it can have.

        With subtraction only the smaller children are summed: at most half of all the rows.
        """
        share = 2 if level.parent_width and self._shard.is_whole else 1
        rows = self._stretch_rows(2 if level.parent_width else 1)
        n_stretches = self._n_entries // (share * rows) + n_slots // share
        return self._to_sum._replace(stretch_rows=rows), n_stretches

    def _level(self, depth: int, width: int, parent_width: int) -> Iterator[Step]:
        n_units = self._n_outputs * width
        for first in range(0, n_units, self._max_units):
            level = Level(depth, width, first, parent_width)
            n_slots = 2 * min(self._max_units, n_units - first)
            yield from exchange.lead_steps(self._shard, self._frontier, level, n_slots)
            yield from self._histograms(level, n_slots)
            yield from self._adding_workers(level, n_slots, self._pools[depth % 2].words)
            yield from self._counts(level, n_slots) if self._tallies else ()
            yield from self._search(level, n_slots)
        if depth + 1 < self._growth.max_depth:
            if 0 < self._growth.max_leaves <= 2 ** min(depth + 1, 62):
                culling = self._frontier, depth, self._growth.trees, self._selection
                yield each_alone(cull_level, self._n_outputs, *culling)
            yield Launch(
                partition.partition,
                self._partition_blocks(width),
                partition.THREADS,
                *(self._to_partition, self._frontier, depth, self._growth.trees),
                *(self._bins, self._growth.gradients.entries),
                shared=partition.SHARED_BYTES,
            )

    def _adding_workers(self, level: Level, n_slots: int, pool: Array) -> list[Step]:
        return exchange.sum_steps(self._shard, self._frontier, level, n_slots, pool, self._parcel)

    def _histograms(self, level: Level, n_slots: int) -> Iterator[Launch]:
        pool, bins = self._pools[level.depth % 2], self._bins
        to_sum, n_stretches = self._summing(level, n_slots)
        stored_rows = 0 if isinstance(bins, SparseBins) else to_sum.stretch_rows
        yield Launch(
            histogram.prepare_histograms,
            n_slots * self._n_groups,
            histogram.CLEAR_THREADS,
            *(self._frontier, level, pool, to_sum, self._to_partition, stored_rows),
        )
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

    def _counts(self, level: Level, n_slots: int) -> Iterator[Step]:
        own, parents = (self._tallies[depth % 2].counts for depth in (level.depth, level.depth + 1))
        shape, n_blocks = (n_slots, own.shape[1]), self._summing(level, n_slots)[1] * self._n_tiles
        entries = self._growth.gradients.entries[level.depth % 2]
        arguments = self._to_sum, entries, self._bins, self._pools[0].group_starts, own
        yield each(counts.clear_count, shape, own)
        if isinstance(self._bins, SparseBins):
            yield Launch(counts.count_sparse_rows, n_blocks, counts.THREADS, *arguments)
        else:
            shared = counts.SHARED_BYTES
            yield Launch(
                counts.count_dense_rows, n_blocks, counts.THREADS, *arguments, shared=shared
            )
        yield from self._adding_workers(level, n_slots, own.view(np.int64))  # two counts a word
        yield each(counts.subtract_count, shape, self._frontier, level, own, parents)

    def _search(self, level: Level, n_slots: int) -> Iterator[Launch]:
        frontier, growth, splits = self._frontier, self._growth, self._splits
        pools = self._pools[level.depth % 2], self._pools[1 - level.depth % 2]
        tally = self._tallies[level.depth % 2] if self._tallies else None
        yield Launch(
            split.search_groups,
            n_slots * self._n_groups,
            split.THREADS,
            *(frontier, level, pools, tally, growth, self._to_sum, splits),
            shared=split.SHARED_BYTES,
        )
        choosing = frontier, level, splits, growth, self._to_partition
        if self._shard.is_whole:
            yield Launch(split.choose_splits, n_slots, WARP, *choosing)
        else:
            yield Launch(split.choose_splits_in_order, self._n_outputs, WARP, *choosing, n_slots)
