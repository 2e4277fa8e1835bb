"""Prediction on the GPU: a thread for each row."""

from typing import Any

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import block_index, shared_array, thread_index
from gpugbm.forest import Routes, follow, probe_key
from gpugbm.tables.matrix import Matrix, read_cell

THREADS = 128
SHARED_PER_FEATURE = 8 * THREADS
MOST_SHARED_FEATURES = 48


def predict(
    record: Any, matrix: Matrix, routes: Routes, trees: tuple[int, int], n_shared: int, out: Array
) -> None:
    """A thread keeps its row's first `n_shared` values in its own bank of shared memory."""
    row = block_index() * THREADS + thread_index()
    if row >= matrix.n_rows:
        return
    values = shared_array(np.float64, n_shared * THREADS)
    for feature in range(n_shared):
        values[feature * THREADS + thread_index()] = read_cell(matrix, row, feature)
    column = trees[0] % out.shape[1]
    for tree in range(trees[0], trees[1]):
        index = routes.roots[tree]
        fork = routes.forks[index]
        while fork.left != index:
            feature = fork.probe >> 1
            if feature < n_shared:
                value = values[feature * THREADS + thread_index()]
            else:
                value = read_cell(matrix, row, feature)
            index = follow(fork, probe_key(value, fork.probe))
            fork = routes.forks[index]
        record(out[row], column, routes, index)
        column = column + 1 if column + 1 < out.shape[1] else 0
