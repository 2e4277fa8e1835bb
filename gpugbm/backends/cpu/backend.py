"""The CPU's side of the backend protocol."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Self

import numpy as np

from gpugbm.backends.binning import gather_resident_keys
from gpugbm.backends.cpu import bins, gradients, leaves, predict
from gpugbm.backends.cpu.grow import Grower
from gpugbm.backends.cpu.team import Team, thread_count
from gpugbm.backends.gradients import Examples, Gradients
from gpugbm.backends.protocol import BinningPass, Bins, Dataset, Step, blocks_for, in_order
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array, Records
from gpugbm.forest import Routes
from gpugbm.objectives.objective import Objective, Summary
from gpugbm.tables.matrix import matrix_of

LEAST_EACH_BLOCK = 1024
WORK_PER_THREAD = 2**16  # cell visits; with fewer, a thread costs more than it saves


def _each_block(
    task: int, worker: int, function: Any, count: int, size: int, arguments: Any
) -> None:
    outer, block = divmod(task, blocks_for(count, size))
    for inner in range(block * size, min((block + 1) * size, count)):
        function(outer, inner, *arguments)


class CpuBackend:
    name = "cpu"
    xp: ModuleType = np
    sample_batch_keys = 2**20

    def __init__(self, n_jobs: int | None, work: int) -> None:
        """`work` is about how many cells one round, or one prediction, visits."""
        useful = work // WORK_PER_THREAD
        self.team = Team(min(thread_count(n_jobs), useful) if useful > 1 else 1)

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

    def chain(self, steps: Sequence[Step]) -> Step:
        return in_order(steps)

    def sort_rows(self, keys: Array) -> None:
        self.team.map(np.ndarray.sort, np.array_split(keys, min(self.team.size, len(keys))))

    def gather_keys(self, table: Array, rows: Array, columns: Array) -> Array:
        return gather_resident_keys(self, table, rows, columns)

    def empty_bins(self, n_rows: int, n_features: int) -> Bins:
        return bins.empty_bins(n_rows, n_features)

    def bin_rows(self, table: Array, kept_rows: Array, work: BinningPass) -> None:
        n_tasks = blocks_for(work.bins.columns.shape[1], bins.BLOCK_ROWS)
        scratch = np.empty((self.team.size, bins.BLOCK_ROWS), np.int64)
        self.team.launch(bins.bin_block, n_tasks, matrix_of(table), kept_rows, work, scratch)()

    def differentiate(self, objective: Objective, examples: Examples, out: Gradients) -> Step:
        return self.team.launch(
            gradients.differentiate_block,
            blocks_for(len(examples.targets), gradients.BLOCK_ROWS),
            objective.summarise,
            objective.derivatives,
            examples,
            out,
            Records.empty(np, Summary, self.team.size, gradients.BLOCK_ROWS),
        )

    def grow(
        self, data: Dataset, gradients: Gradients, trees: Trees, max_depth: int
    ) -> Sequence[Step]:
        return [Grower(self.team, data, gradients, trees, max_depth)]

    def sum_leaves(self, bins: Bins, gradients: Gradients, trees: Trees) -> Step:
        size, (n_outputs, capacity) = self.team.size, trees.nodes.shape
        n_parts = 1 if size == 1 else blocks_for(4 * size, n_outputs)
        scratch = np.empty((size, 2 * min(capacity, leaves.PRIVATE_NODES) + 16), np.int64)
        return self.team.launch(
            leaves.sum_leaves, n_outputs * n_parts, bins, gradients, trees, n_parts, scratch
        )

    def predict(self, table: Array, routes: Routes, trees: range, record: Any, out: Array) -> None:
        n_rows, n_features = table.shape
        self.team.launch(
            predict.predict_block,
            blocks_for(n_rows, predict.BLOCK_ROWS),
            record,
            matrix_of(table),
            routes,
            (trees.start, trees.stop),
            out,
            np.empty((self.team.size, (2 * n_features + 1) * predict.BLOCK_ROWS), np.int64),
        )()
