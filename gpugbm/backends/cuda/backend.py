"""The GPU's side of the backend protocol."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from types import ModuleType
from typing import Any, Self

import cupy
import numpy as np

from gpugbm.backends.binning import gather_resident_keys
from gpugbm.backends.cpu import CpuBackend
from gpugbm.backends.cuda import bins, gradients, launch, leaves, predict
from gpugbm.backends.cuda.cards import Card
from gpugbm.backends.cuda.grow import Grower
from gpugbm.backends.cuda.launch import Launch
from gpugbm.backends.cuda.transfer import upload_chunks
from gpugbm.backends.gradients import Examples, Gradients
from gpugbm.backends.protocol import BinningPass, Bins, Dataset, Step, blocks_for
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array
from gpugbm.forest import Routes
from gpugbm.objectives import Objective
from gpugbm.tables.matrix import Matrix, matrix_of, read_cell, readable

THREADS_PER_MULTIPROCESSOR = 2048

# CuPy's memory pool keeps an arena for each stream, so a thread reuses one stream for each card.
_this_thread = threading.local()


def _own_stream(number: int) -> Any:
    streams = vars(_this_thread).setdefault("streams", {})
    if number not in streams:
        streams[number] = cupy.cuda.Stream(non_blocking=True)
    return streams[number]


def _widen(_: int, row: int, matrix: Matrix, out: Array) -> None:
    out[row] = read_cell(matrix, row, 0)


class CudaBackend:
    xp: ModuleType = cupy
    sample_batch_keys = 2**24
    each = staticmethod(launch.each)
    each_alone = staticmethod(launch.each_alone)
    chain = staticmethod(launch.chain)
    empty_bins = staticmethod(bins.empty_bins)

    def __init__(self, card: Card, host: CpuBackend) -> None:
        """`host` reads the tables that are not on the device."""
        self.name = f"cuda:{card.number}"
        self._card, self._host = card, host

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._host)
            stack.enter_context(cupy.cuda.Device(self._card.number))
            self._stream = _own_stream(self._card.number)
            self._stream.wait_event(cupy.cuda.get_current_stream().record())  # the caller's work
            stack.enter_context(self._stream)
            stack.callback(self.synchronize)
            self._contexts = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.close()

    def to_device(self, array: Array) -> Array:
        return cupy.asarray(array)

    def to_host(self, array: Array) -> np.ndarray:
        return cupy.asnumpy(array)

    def to_float64(self, vector: Array) -> Array:
        vector = self.to_device(readable(vector))
        if vector.dtype == np.float64:
            return cupy.ascontiguousarray(vector)
        out = cupy.empty(len(vector), np.float64)  # CuPy's own cast flushes denormals
        self.each(_widen, (1, len(out)), matrix_of(vector[:, None]), out)()
        return out

    def synchronize(self) -> None:
        self._stream.synchronize()

    def sort_rows(self, keys: Array) -> None:
        keys.sort(axis=1)

    def gather_keys(self, table: Array, rows: Array, columns: Array) -> Array:
        if isinstance(table, np.ndarray):
            return self.to_device(self._host.gather_keys(table, rows.get(), columns.get()))
        return gather_resident_keys(self, table, rows, columns)

    def _chunks(self, table: Array, kept_rows: Array) -> Iterator[tuple[int, Array, Array]]:
        """(first training row, table on the device, the rows of it to take or else none)"""
        if isinstance(table, np.ndarray):
            for first, chunk in upload_chunks(self._host.team, table, kept_rows.get()):
                yield first, chunk, kept_rows[:0]
        else:
            yield 0, table, kept_rows

    def bin_rows(self, table: Array, kept_rows: Array, work: BinningPass) -> None:
        for first, chunk, rows in self._chunks(table, kept_rows):
            shape = work.bins.rows.shape[1], len(rows) or len(chunk)
            self.each(bins.bin_eight, shape, matrix_of(chunk), rows, first, work)()

    def _resident_blocks(self, threads: int) -> int:
        return self._card.multiprocessors * THREADS_PER_MULTIPROCESSOR // threads

    def differentiate(self, objective: Objective, examples: Examples, out: Gradients) -> Step:
        (n_outputs, n_rows), threads = examples.scores.shape, gradients.THREADS
        return Launch(
            gradients.differentiate,
            min(blocks_for(n_rows, threads), 2 * self._resident_blocks(threads)),
            threads,
            *(objective.summarise, objective.derivatives, examples, out),
            shared=n_outputs * gradients.SHARED_PER_OUTPUT,
        )

    def grow(
        self, data: Dataset, gradients: Gradients, trees: Trees, max_depth: int
    ) -> Sequence[Step]:
        return Grower(self._card, data.bins, gradients, trees, max_depth).steps()

    def sum_leaves(self, bins: Bins, gradients: Gradients, trees: Trees) -> Step:
        n_outputs, n_rows = trees.leaf_of_row.shape
        resident = blocks_for(self._resident_blocks(leaves.THREADS), n_outputs)
        n_parts = min(blocks_for(n_rows, leaves.THREADS), resident)
        return Launch(
            leaves.sum_leaves,
            n_outputs * n_parts,
            leaves.THREADS,
            *(bins.columns, gradients, trees, n_parts),
            shared=leaves.SHARED_BYTES,
        )

    def predict(self, table: Array, routes: Routes, trees: range, record: Any, out: Array) -> None:
        n_shared = min(table.shape[1], predict.MOST_SHARED_FEATURES)
        for first, chunk, _ in self._chunks(table, cupy.empty(0, np.int64)):
            Launch(
                predict.predict,
                blocks_for(len(chunk), predict.THREADS),
                predict.THREADS,
                *(record, matrix_of(chunk), routes, (trees.start, trees.stop), n_shared),
                out[first : first + len(chunk)],
                shared=n_shared * predict.SHARED_PER_FEATURE,
            )()
