"""Loading kernels, launching them, and replaying runs of launches as CUDA graphs."""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from gpugbm.backends.protocol import TILE_ROWS, Step, blocks_for, in_order
from gpugbm.compiler.arguments import flatten
from gpugbm.compiler.primitives import block_index, thread_index
from gpugbm.compiler.ptx import kernel_ptx, needs_registers

EACH_THREADS = 256


@cache
def _load(function: Any, kinds: Any, threads: int, shared_limit: int, card: int) -> Any:
    """A kernel on the current card. CuPy loads PTX only from a file, and may read it again."""
    folder = tempfile.mkdtemp(prefix="gpugbm-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, f"{function.__name__}.ptx")
    path.write_bytes(kernel_ptx(function, kinds, threads))
    kernel = cupy.RawModule(path=str(path)).get_function(function.__name__)
    # Setting it also makes the driver load the code now, which it may not do during a capture.
    kernel.max_dynamic_shared_size_bytes = shared_limit
    return kernel


class Launch:
    """A kernel with its grid and arguments, to be put on the current stream."""

    # What every card from compute capability 7.5 on grants a block.
    SHARED_LIMIT = 64 << 10

    def __init__(
        self,
        function: Callable[..., None],
        blocks: int,
        threads: int,
        *arguments: Any,
        shared: int = 0,
    ) -> None:
        words: list[int] = []
        kinds = tuple(flatten(value, words) for value in arguments)
        self._kernel = _load(function, kinds, threads, self.SHARED_LIMIT, cupy.cuda.Device().id)
        self._words = tuple(np.array(words, np.int64))
        self._keep_alive = arguments
        self._blocks, self._threads, self._shared = blocks, threads, shared

    def __call__(self) -> None:
        if self._blocks:
            self._kernel((self._blocks,), (self._threads,), self._words, shared_mem=self._shared)


def _each_thread(function: Any, count: int, blocks_per_outer: int, arguments: Any) -> None:
    outer = block_index() // blocks_per_outer
    inner = (block_index() - outer * blocks_per_outer) * EACH_THREADS + thread_index()
    if inner < count:
        function(outer, inner, *arguments)


def _each_block(function: Any, arguments: Any) -> None:
    function(0, block_index(), *arguments)


@needs_registers
def _each_row(function: Any, n_rows: int, arguments: Any) -> None:
    row = block_index() * TILE_ROWS + thread_index()
    if row < n_rows:
        function(row, row + 1, *arguments)


def each(function: Callable[..., None], shape: tuple[int, int], *arguments: Any) -> Launch:
    blocks = blocks_for(shape[1], EACH_THREADS)
    return Launch(
        _each_thread, shape[0] * blocks, EACH_THREADS, function, shape[1], blocks, arguments
    )


def each_stretch(
    function: Callable[..., None], n_rows: int, *arguments: Any, shared: int = 0
) -> Launch:
    """A block for each tile, and a thread for each row."""
    blocks = blocks_for(n_rows, TILE_ROWS)
    return Launch(_each_row, blocks, TILE_ROWS, function, n_rows, arguments, shared=shared)


def each_alone(function: Callable[..., None], count: int, *arguments: Any) -> Launch:
    return Launch(_each_block, count, 1, function, arguments)


class Replay:
    """Launches recorded once. A graph freezes arguments, so what varies lives in arrays."""

    def __init__(self, launches: Sequence[Step]) -> None:
        self._keep_alive = launches
        self._stream = cupy.cuda.get_current_stream()
        self._stream.begin_capture()
        try:
            in_order(launches)()
        finally:
            self._graph = self._stream.end_capture()

    def __call__(self) -> None:
        self._graph.launch(self._stream)


def chain(steps: Sequence[Step]) -> Step:
    merged: list[Step] = []
    for on_device, run in groupby(steps, lambda step: isinstance(step, Launch)):
        group = list(run)
        merged += [Replay(group)] if on_device else group
    return in_order(merged)
