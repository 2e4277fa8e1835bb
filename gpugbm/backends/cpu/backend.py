"""The CPU's side of the backend protocol."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Self

import numpy as np

from gpugbm.backends.binning import gather_resident_keys
from gpugbm.backends.cpu import bins, gradients, leaves, partition, predict, sweep
from gpugbm.backends.cpu.grow import grower
from gpugbm.backends.cpu.layouts import Layout, make_layout
from gpugbm.backends.cpu.ranks import make_guides
from gpugbm.backends.cpu.samples import sort_sample
from gpugbm.backends.cpu.sweep_plan import sweep_plan
from gpugbm.backends.cpu.team import Program, Team, thread_count
from gpugbm.backends.gradients import Examples, Gradients
from gpugbm.backends.protocol import (
    TILE_ROWS,
    Binned,
    BinningPass,
    Growth,
    Step,
    blocks_for,
)
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array, Records
from gpugbm.compiler.host import interleaved
from gpugbm.forest import Forest, Routes
from gpugbm.objectives.objective import Objective, Summary
from gpugbm.tables.bins import Bins, DenseBins, Features
from gpugbm.tables.matrix import Table, is_sparse, matrix_of, sparse_matrix_of

LEAST_EACH_BLOCK = 1024
TURN_ROWS = 2**14
WORK_PER_THREAD = 110_000  # cell visits; with fewer, a thread costs more than it saves


@interleaved
def _each_block(
    task: int, worker: int, function: Any, count: int, size: int, arguments: Any
) -> None:
    outer, block = divmod(task, blocks_for(count, size))
    for inner in range(block * size, min((block + 1) * size, count)):
        function(outer, inner, *arguments)


def _each_tile(task: int, worker: int, function: Any, n_rows: int, arguments: Any) -> None:
    function(task * TILE_ROWS, min((task + 1) * TILE_ROWS, n_rows), *arguments)


class CpuBackend:
    name = "cpu"
    xp: ModuleType = np
    grows_by_levels = False
    leaf_type: type = np.int64  # in the place of the row's entry, which the same thread writes
    shared_bytes = 0

    def __init__(self, n_jobs: int | None, work: int) -> None:
        """`work` is about how many cells one round, or one prediction, visits."""
        useful = work // WORK_PER_THREAD
        self.team = Team(min(thread_count(n_jobs), useful) if useful > 1 else 1, work)
        self.turn_rows: float = TURN_ROWS * (1 if self.team.size == 1 else 3 * self.team.size)
        self.sample_batch_keys = 2**17 * max(self.team.size, 2)
        self.batch_rows = 16 * TILE_ROWS * self.team.size

    @property
    def host(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.team.close()

    def to_device(self, array: Array) -> Array:
        return array

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def to_float64(self, vector: Array) -> Array:
        return np.require(vector, np.float64, ["C_CONTIGUOUS", "ALIGNED"])

    def synchronize(self) -> None:
        """Every step is over when it returns."""

    def each(self, function: Callable[..., None], shape: tuple[int, int], *arguments: Any) -> Step:
        n_outer, count = shape
        size = max(blocks_for(n_outer * count, 4 * self.team.size), LEAST_EACH_BLOCK)
        n_tasks = n_outer * blocks_for(count, size)
        return self.team.launch(_each_block, n_tasks, function, count, size, arguments)

    def each_alone(self, function: Callable[..., None], count: int, *arguments: Any) -> Step:
        return self.team.launch(_each_block, count, function, count, 1, arguments)

    def each_stretch(
        self, function: Callable[..., None], n_rows: int, *arguments: Any, shared: int = 0
    ) -> Step:
        return self.team.launch(
            _each_tile, blocks_for(n_rows, TILE_ROWS), function, n_rows, arguments
        )

    def chunks(self, table: Table) -> Iterator[tuple[int, Any]]:
        yield 0, (sparse_matrix_of if is_sparse(table) else matrix_of)(table, self.to_device)

    def chain(self, steps: Sequence[Step]) -> Step:
        return Program(self.team, steps)

    def sort_rows(self, keys: Array) -> None:
        self.team.map(np.ndarray.sort, np.array_split(keys, min(self.team.size, len(keys))))

    def sort_sample(self, keys: Array) -> None:
        sort_sample(self.team, keys)

    def gather_keys(self, table: Table, rows: Array, columns: Array) -> Array:
        return gather_resident_keys(self, table, rows, columns)

    def empty_bins(
        self, n_rows: int, n_features: int, dtype: type, folder: str | None
    ) -> DenseBins:
        return bins.empty_bins(n_rows, n_features, dtype, folder)

    def bin_rows(self, table: Table, kept_rows: Array, first_row: int, work: BinningPass) -> None:
        n_tasks = blocks_for(len(kept_rows) or table.shape[0], bins.BLOCK_ROWS)
        matrix = matrix_of(table, self.to_device)
        scratch = bins.make_scratch(self.team.size)
        guides = make_guides(self.team, work.edges.bounds)
        order = bins.feature_order(work.edges.n_bins)
        rows = matrix, kept_rows, first_row
        self.team.launch(bins.bin_block, n_tasks, *rows, work, guides, order, scratch)()

    def differentiate(self, objective: Objective, examples: Examples, out: Gradients) -> Step:
        size, n_rows = out.derivatives.shape
        block, n_blocks = gradients.BLOCK_ROWS, blocks_for(n_rows, gradients.BLOCK_ROWS)
        n_summaries = n_blocks if size < examples.n_outputs else self.team.size
        return self.team.launch(
            gradients.differentiate_block,
            blocks_for(size, examples.n_outputs) * n_blocks,
            (objective.summarise, objective.derivatives),
            examples,
            out,
            (Records.empty(np, Summary, n_summaries, block), np.empty((self.team.size, block))),
        )

    def _parts_per_output(self, n_outputs: int) -> int:
        return 1 if self.team.size == 1 else blocks_for(4 * self.team.size, n_outputs)

    def drop_idle(self, gradients: Gradients) -> Step:
        n_outputs = len(gradients.cursors)
        n_parts = self._parts_per_output(n_outputs)
        scratch = np.empty((self.team.size, partition.BLOCK_ROWS), np.int64)
        return self.team.launch(
            partition.drop_idle, n_outputs * n_parts, gradients, n_parts, scratch
        )

    def grow(self, data: Binned, growth: Growth) -> Sequence[Step]:
        return [grower(self.team, make_layout(data.bins, data.features), growth, data.shard)]

    def _leaves(self, layout: Layout | None, gradients: Gradients | None, trees: Trees) -> Step:
        n_tasks = len(trees.leaf_of_row if gradients is None else trees.amounts)
        n_parts = self._parts_per_output(n_tasks)
        scratch = leaves.make_leaf_scratch(self.team.size, trees.nodes.shape[1])
        arguments = layout, gradients, trees, n_parts, scratch
        return self.team.launch(leaves.visit_leaves, n_tasks * n_parts, *arguments)

    def find_leaves(self, bins: Bins, features: Features, trees: Trees) -> Step:
        return self._leaves(make_layout(bins, features), None, trees)

    def sum_leaves(self, data: Binned, gradients: Gradients, trees: Trees) -> Step:
        layout = make_layout(data.bins, data.features) if trees.width == 1 else None
        return self._leaves(layout, gradients, trees)

    def predict(
        self, table: Table, forest: Forest, routes: Routes, trees: range, record: Any, out: Array
    ) -> None:
        [(_, matrix)], size, sparse = self.chunks(table), self.team.size, is_sparse(table)
        job = record, matrix, routes, (trees.start, trees.stop), out
        if not sparse and len(trees) == forest.n_trees and sweep.pays(routes, len(out)):
            plan = forest.remembered(sweep_plan)
            rows = sweep.block_rows(len(out), size)
            scratch = sweep.make_scratch(plan, rows, size)
            self.team.launch(sweep.sweep_block, blocks_for(len(out), rows), *job, plan, scratch)()
            return
        kernel = predict.predict_sparse if sparse else predict.predict_dense
        n_tasks = blocks_for(len(out), predict.BLOCK_ROWS)
        self.team.launch(kernel, n_tasks, *job, predict.make_scratch(routes, size))()
