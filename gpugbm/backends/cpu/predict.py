"""Prediction on the CPU where a sweep does not pay: a block of rows walks down each tree together.

A worker's `keys` are (probes, BLOCK_ROWS). They start as zeros, which is the key of an absent cell.
"""

from typing import Any

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import bits_float
from gpugbm.forest import Routes, follow, probe_key
from gpugbm.tables.matrix import Matrix, SparseMatrix, read_bits

BLOCK_ROWS = 64


def make_scratch(routes: Routes, n_workers: int) -> tuple[Array, Array]:
    keys = np.zeros((n_workers, routes.probes.shape[0] * BLOCK_ROWS), np.int64)
    return keys, np.empty((n_workers, BLOCK_ROWS + 8), np.int64)


def _walk(forks: Array, root: int, keys: Array, nodes: Array) -> None:
    for row in range(len(nodes)):
        nodes[row] = root
    moved = 1
    while moved:
        moved = 0
        for row in range(len(nodes)):
            fork = forks[nodes[row]]
            moved |= fork.left ^ nodes[row]
            nodes[row] = follow(fork, keys[fork.probe * BLOCK_ROWS + row])


def _walk_trees(
    record: Any, routes: Routes, trees: tuple[int, int], keys: Array, nodes: Array, out: Array
) -> None:
    for tree in range(trees[0], trees[1]):
        _walk(routes.forks, routes.roots[tree], keys, nodes)
        column = tree % out.shape[1]
        for row in range(len(out)):
            record(out[row], column, routes, nodes[row])


def predict_dense(
    task: int,
    worker: int,
    record: Any,
    matrix: Matrix,
    routes: Routes,
    trees: tuple[int, int],
    out: Array,
    scratch: tuple[Array, Array],
) -> None:
    start, stop = task * BLOCK_ROWS, min((task + 1) * BLOCK_ROWS, matrix.n_rows)
    keys, nodes = scratch[0][worker], scratch[1][worker][0 : stop - start]
    for index in range(len(routes.probes)):
        probe = routes.probes[index]
        own = keys[index * BLOCK_ROWS : index * BLOCK_ROWS + stop - start]
        read_bits(matrix.column(probe.column), start, own)
        for row in range(len(own)):
            own[row] = probe_key(bits_float(own[row]), probe.mode)
    _walk_trees(record, routes, trees, keys, nodes, out[start:stop])


def _scatter(
    matrix: SparseMatrix, probes: Array, start: int, stop: int, keys: Array, keep: int
) -> None:
    for row in range(start, stop):
        for position in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
            index = matrix.columns[position]
            key = probe_key(matrix.values[position], probes[index].mode)
            keys[index * BLOCK_ROWS + row - start] = key * keep


def predict_sparse(
    task: int,
    worker: int,
    record: Any,
    matrix: SparseMatrix,
    routes: Routes,
    trees: tuple[int, int],
    out: Array,
    scratch: tuple[Array, Array],
) -> None:
    """The matrix has a column for each probe, and none is of categories."""
    start, stop = task * BLOCK_ROWS, min((task + 1) * BLOCK_ROWS, matrix.n_rows)
    keys, nodes = scratch[0][worker], scratch[1][worker][0 : stop - start]
    _scatter(matrix, routes.probes, start, stop, keys, 1)
    _walk_trees(record, routes, trees, keys, nodes, out[start:stop])
    _scatter(matrix, routes.probes, start, stop, keys, 0)
