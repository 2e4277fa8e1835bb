"""Prediction on the CPU: a block of rows goes down each tree together, with no branch per row."""

from typing import Any

from gpugbm.compiler.arguments import Array
from gpugbm.forest import Routes, follow, probe_key
from gpugbm.tables.matrix import Matrix, read_cell

BLOCK_ROWS = 64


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


def predict_block(
    task: int,
    worker: int,
    record: Any,
    matrix: Matrix,
    routes: Routes,
    trees: tuple[int, int],
    out: Array,
    scratch: Array,
) -> None:
    """A worker's scratch holds a row of keys for each probe, then the rows' nodes."""
    start = task * BLOCK_ROWS
    count, keys = min(BLOCK_ROWS, matrix.n_rows - start), scratch[worker]
    nodes = keys[len(keys) - BLOCK_ROWS : len(keys) - BLOCK_ROWS + count]
    for column in range(matrix.n_columns):
        for row in range(count):
            value = read_cell(matrix, start + row, column)
            for side in range(2):
                keys[(2 * column + side) * BLOCK_ROWS + row] = probe_key(value, side)
    for tree in range(trees[0], trees[1]):
        _walk(routes.forks, routes.roots[tree], keys, nodes)
        column = tree % out.shape[1]
        for row in range(count):
            record(out[start + row], column, routes, nodes[row])
