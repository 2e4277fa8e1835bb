"""The GPU's side of the backend protocol."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from types import ModuleType
from typing import Any, Self

import cupy
import numpy as np

from gpugbm.backends.binning import gather_resident_keys
from gpugbm.backends.cpu import CpuBackend
from gpugbm.backends.cuda import bins, gradients, launch, leaves, partition, predict
from gpugbm.backends.cuda.cards import Card
from gpugbm.backends.cuda.copies import copies_of
from gpugbm.backends.cuda.grow import Grower
from gpugbm.backends.cuda.launch import Launch
from gpugbm.backends.cuda.transfer import sample_batch_keys, upload_chunks
from gpugbm.backends.gradients import Examples, Gradients
from gpugbm.backends.protocol import Binned, BinningPass, Growth, Step, blocks_for
from gpugbm.backends.trees import Trees, note_leaf
from gpugbm.compiler.arguments import Array
from gpugbm.forest import Forest, Routes
from gpugbm.objectives import Objective
from gpugbm.tables.bins import Bins, DenseBins, Features
from gpugbm.tables.matrix import (
    Matrix,
    Table,
    first_array,
    is_sparse,
    matrix_of,
    readable,
    sparse_matrix_of,
)

THREADS_PER_MULTIPROCESSOR = 2048

# CuPy's memory pool keeps an arena for each stream, so a thread reuses one stream for each card.
_this_thread = threading.local()


def _own_stream(number: int) -> Any:
    streams = vars(_this_thread).setdefault("streams", {})
    if number not in streams:
        streams[number] = cupy.cuda.Stream(non_blocking=True)
    return streams[number]


def _widen(_: int, row: int, matrix: Matrix, out: Array) -> None:
    out[row] = matrix.read(row, 0)


class CudaBackend:
    xp: ModuleType = cupy
    grows_by_levels = True
    leaf_type: type = np.int32
    turn_rows = math.inf
    batch_rows = 2**18
    shared_bytes = Launch.SHARED_LIMIT
    each_stretch = staticmethod(launch.each_stretch)
    each = staticmethod(launch.each)
    each_alone = staticmethod(launch.each_alone)
    chain = staticmethod(launch.chain)

    def __init__(self, card: Card, host: CpuBackend) -> None:
        """`host` reads the tables that are not on the device."""
        self.name = f"cuda:{card.number}"
        self._card, self.host = card, host

    @property
    def sample_batch_keys(self) -> int:
        return sample_batch_keys()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.host)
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
        self.each(_widen, (1, len(out)), matrix_of(vector[:, None], self.to_device), out)()
        return out

    def synchronize(self) -> None:
        self._stream.synchronize()

    def sort_rows(self, keys: Array) -> None:
        keys.sort(axis=1)

    sort_sample = sort_rows

    def gather_keys(self, table: Table, rows: Array, columns: Array) -> Array:
        if isinstance(first_array(table), np.ndarray):
            return self.to_device(self.host.gather_keys(table, rows.get(), columns.get()))
        return gather_resident_keys(self, table, rows, columns)

    def _chunks(self, table: Table, kept_rows: Array) -> Iterator[tuple[int, Any, Array]]:
        """(first row, matrix on the device, the rows of it to take or else none)"""
        if is_sparse(table):
            yield 0, sparse_matrix_of(table, self.to_device), kept_rows
        elif isinstance(first_array(table), np.ndarray):
            layouts = {}  # uploaded once: all chunks but the last lie alike
            for first, chunk in upload_chunks(self.host.team, table, kept_rows.get()):
                if chunk.shape not in layouts:
                    layouts[chunk.shape] = matrix_of(chunk, self.to_device)
                yield first, layouts[chunk.shape], kept_rows[:0]
        else:
            yield 0, matrix_of(table, self.to_device), kept_rows

    def chunks(self, table: Table) -> Iterator[tuple[int, Any]]:
        return (chunk[:2] for chunk in self._chunks(table, cupy.empty(0, np.int32)))

    def empty_bins(
        self, n_rows: int, n_features: int, dtype: type, folder: str | None
    ) -> DenseBins:
        return bins.empty_bins(n_rows, n_features, dtype)

    def bin_rows(self, table: Table, kept_rows: Array, first_row: int, work: BinningPass) -> None:
        for first, matrix, rows in self._chunks(table, kept_rows):
            bins.bin_chunk(matrix, rows, first_row + first, work)

    def _parts(self, n_tasks: int, n_rows: int, threads: int) -> int:
        """Blocks for each of some passes over the rows, enough to fill the card."""
        resident = self._card.multiprocessors * THREADS_PER_MULTIPROCESSOR // threads
        return min(blocks_for(n_rows, threads), blocks_for(resident, n_tasks))

    def differentiate(self, objective: Objective, examples: Examples, out: Gradients) -> Step:
        n_members = len(examples.scores) // examples.n_outputs
        n_parts = self._parts(n_members, examples.scores.shape[1], gradients.THREADS)
        n_copies = copies_of(2 * examples.n_outputs)
        return Launch(
            gradients.differentiate,
            n_members * n_parts,
            gradients.THREADS,
            *((objective.summarise, objective.derivatives), examples, out, n_parts, n_copies),
            shared=examples.n_outputs * n_copies * gradients.SHARED_PER_OUTPUT,
        )

    def drop_idle(self, gradients: Gradients) -> Step:
        n_outputs, n_rows = gradients.derivatives.shape
        n_stretches = blocks_for(n_rows, partition.STRETCH_ROWS)
        return Launch(
            partition.drop_idle,
            n_outputs * n_stretches,
            partition.THREADS,
            *(gradients, n_stretches),
            shared=partition.SHARED_BYTES,
        )

    def grow(self, data: Binned, growth: Growth) -> Sequence[Step]:
        return Grower(self._card, data, growth).steps()

    def find_leaves(self, bins: Bins, features: Features, trees: Trees) -> Step:
        return self.each(note_leaf, trees.leaf_of_row.shape, trees, bins)

    def sum_leaves(self, data: Binned, gradients: Gradients, trees: Trees) -> Step:
        n_outputs, n_rows = gradients.derivatives.shape
        n_parts = self._parts(n_outputs, n_rows, leaves.THREADS)
        return Launch(
            leaves.sum_leaves,
            n_outputs * n_parts,
            leaves.THREADS,
            *(data.bins if trees.width == 1 else None, gradients, trees, n_parts),
            shared=leaves.SHARED_BYTES,
        )

    def predict(
        self, table: Table, forest: Forest, routes: Routes, trees: range, record: Any, out: Array
    ) -> None:
        walk = predict.plan_walk(table, forest, routes, trees, out)
        predict.predict_chunks(self.chunks(table), walk, record, out)
