"""Prediction on the GPU: a thread for each row.

A thread keeps its row's most used keys, and its scores if they are few, in shared memory.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpugbm.backends.cuda.forks import (
    MODE_SHIFT,
    SLOT_SHIFT,
    NarrowForks,
    WideForks,
    narrow_forks,
    probe_slots,
    wide_forks,
)
from gpugbm.backends.cuda.launch import Launch
from gpugbm.backends.protocol import blocks_for
from gpugbm.compiler.arguments import Array, Records
from gpugbm.compiler.primitives import block_index, shared_array, thread_index
from gpugbm.forest import Forest, Routes
from gpugbm.tables.matrix import Columns, Table, is_sparse

# A block reads the forest once for all its rows. It is large if its shared memory allows.
FEW_THREADS, MANY_THREADS = 128, 512
MOST_KEY_WORDS = 48  # of 8 bytes, for a thread
MOST_SHARED_SCORES = 15


class Walk(NamedTuple):
    """Some trees of a forest, and what a thread keeps in shared memory."""

    routes: Routes  # with no forks
    first_tree: int
    stop_tree: int
    first_node: int
    packed: WideForks | NarrowForks  # from `first_node` on
    slot_probes: Array  # a probe of each slot
    n_keys: int
    key_words: int
    n_scores: int  # 0 if results go straight to global memory
    n_threads: int


def _read_key(matrix: Any, walk: Walk, row: int, slot: int) -> int:
    probe = walk.routes.probes[walk.slot_probes[slot]]
    return walk.packed.key_for(matrix.read(row, probe.column), probe.mode)


def _find_leaf(matrix: Any, walk: Walk, row: int, keys: Array, tree: int) -> int:
    packed, index = walk.packed, walk.routes.roots[tree] - walk.first_node
    while True:
        test, jump, source = packed.fork_at(index)
        slot = source >> SLOT_SHIFT
        if slot < walk.n_keys:
            key = keys[slot * walk.n_threads + thread_index()]
        else:
            key = _read_key(matrix, walk, row, slot)
        side = packed.side_of(key, test, source >> MODE_SHIFT & 3)
        index += jump + side
        if source >> side & 1:
            return walk.first_node + index


def _own_scores(walk: Walk) -> Array:
    """They lie after the keys. An odd pitch keeps the lanes in different banks."""
    first = walk.key_words * walk.n_threads + (walk.n_scores | 1) * thread_index()
    return shared_array(np.float64, first + walk.n_scores)[first : first + walk.n_scores]


def predict(record: Any, matrix: Any, walk: Walk, out: Array) -> None:
    row = block_index() * walk.n_threads + thread_index()
    if row >= matrix.n_rows:
        return
    keys, scores = walk.packed.shared_keys(walk.n_keys * walk.n_threads), _own_scores(walk)
    for slot in range(walk.n_keys):
        keys[slot * walk.n_threads + thread_index()] = _read_key(matrix, walk, row, slot)
    for output in range(len(scores)):
        scores[output] = out[row, output]
    column = walk.first_tree % out.shape[1]
    for tree in range(walk.first_tree, walk.stop_tree):
        leaf = _find_leaf(matrix, walk, row, keys, tree)
        if len(scores):
            record(scores, column, walk.routes, leaf)
        else:
            record(out[row], column, walk.routes, leaf)
        column = column + 1 if column + 1 < out.shape[1] else 0
    for output in range(len(scores)):
        out[row, output] = scores[output]


def _is_float32(table: Table) -> bool:
    arrays = table.arrays if isinstance(table, Columns) else [table]
    return not is_sparse(table) and all(array.dtype == np.float32 for array in arrays)


def _shared_bytes(n_threads: int, key_words: int, n_scores: int) -> int:
    return 8 * n_threads * (key_words + (n_scores | 1))


def plan_walk(table: Table, forest: Forest, routes: Routes, trees: range, out: Array) -> Walk:
    narrow = forest.remembered(narrow_forks) if _is_float32(table) else None
    forks, keys_in_word = (narrow, 2) if narrow else (forest.remembered(wide_forks), 1)
    first, stop = forest.tree_starts[[trees.start, trees.stop]]
    uploaded = Records(forks.record, cupy.asarray(forks.words[first:stop]))
    slot_probes, _ = forest.remembered(probe_slots)
    n_keys = min(len(slot_probes), keys_in_word * MOST_KEY_WORDS)
    keeps_scores = out.dtype == np.float64 and out.shape[1] <= MOST_SHARED_SCORES
    kept = blocks_for(n_keys, keys_in_word), out.shape[1] if keeps_scores else 0
    is_small = _shared_bytes(MANY_THREADS, *kept) <= Launch.SHARED_LIMIT
    return Walk(
        routes._replace(forks=None),
        trees.start,
        trees.stop,
        first,
        NarrowForks(uploaded) if narrow else WideForks(uploaded),
        cupy.asarray(slot_probes),
        n_keys,
        *kept,
        MANY_THREADS if is_small else FEW_THREADS,
    )


def predict_chunks(chunks: Iterator[tuple[int, Any]], walk: Walk, record: Any, out: Array) -> None:
    n_threads, shared = walk.n_threads, _shared_bytes(walk.n_threads, walk.key_words, walk.n_scores)
    for first, matrix in chunks:
        n_blocks, rows = blocks_for(matrix.n_rows, n_threads), out[first : first + matrix.n_rows]
        Launch(predict, n_blocks, n_threads, record, matrix, walk, rows, shared=shared)()
