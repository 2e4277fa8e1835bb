"""Prediction on the GPU: a thread for each row."""

from typing import Any

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import block_index, shared_array, thread_index
from gpugbm.forest import Routes, follow, probe_key

THREADS = 128
SHARED_PER_PROBE = 8 * THREADS
MOST_SHARED_PROBES = 48


def _read_key(matrix: Any, routes: Routes, row: int, index: int) -> int:
    probe = routes.probes[index]
    return probe_key(matrix.read(row, probe.column), probe.mode)


def predict(
    record: Any, matrix: Any, routes: Routes, trees: tuple[int, int], n_shared: int, out: Array
) -> None:
    """A thread keeps its row's `n_shared` most used keys in its own bank of shared memory."""
    row = block_index() * THREADS + thread_index()
    if row >= matrix.n_rows:
        return
    keys = shared_array(np.int64, n_shared * THREADS)
    for probe in range(n_shared):
        keys[probe * THREADS + thread_index()] = _read_key(matrix, routes, row, probe)
    column = trees[0] % out.shape[1]
    for tree in range(trees[0], trees[1]):
        index = routes.roots[tree]
        fork = routes.forks[index]
        while fork.left != index:
            if fork.probe < n_shared:
                index = follow(fork, keys[fork.probe * THREADS + thread_index()])
            else:
                index = follow(fork, _read_key(matrix, routes, row, fork.probe))
            fork = routes.forks[index]
        record(out[row], column, routes, index)
        column = column + 1 if column + 1 < out.shape[1] else 0
