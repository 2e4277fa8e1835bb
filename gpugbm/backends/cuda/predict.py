"""Prediction on the GPU: a thread for each row.

A thread keeps its row's most used keys, and its scores if they are few, in shared memory. The
lanes scatter over a tree's nodes, so these are packed to be read in one load each.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpugbm.backends.cuda.launch import Launch
from gpugbm.backends.protocol import blocks_for
from gpugbm.compiler.arguments import Array, Int32, Records
from gpugbm.compiler.primitives import (
    block_index,
    load_16_bytes,
    select,
    shared_array,
    thread_index,
)
from gpugbm.forest import (
    CATEGORY,
    MISSING_LEFT,
    MISSING_RIGHT,
    Forest,
    Fork,
    Routes,
    follow,
    probe_key,
)
from gpugbm.maths.keys import HIGHEST_KEY, LOWEST_KEY

THREADS = 128
MOST_SHARED_KEYS = 48
MOST_SHARED_SCORES = 15


class PackedFork(NamedTuple):
    """A `Fork` in 16 bytes. A column's two numeric probes share a *slot*, and so a key."""

    test: int  # a set's mask, or a threshold's limit
    left: Int32
    source: Int32  # 4 * slot + the probe's mode


class Walk(NamedTuple):
    """Some trees of a forest, and what a thread keeps in shared memory."""

    routes: Routes
    first_tree: int
    stop_tree: int
    first_node: int
    forks: Array  # PackedFork, from `first_node` on
    slot_probes: Array  # a probe of each slot
    n_keys: int
    n_scores: int  # 0 if results go straight to global memory


def _packed_routes(forest: Forest) -> tuple[Records, np.ndarray]:
    """The forks, and each slot's first probe. Slots keep the probes' order."""
    probes, forks = forest.routes.probes.fields(), forest.routes.forks.fields()
    kinds = 2 * probes["column"].astype(np.int64) + (probes["mode"] == CATEGORY)
    _, firsts, uses = np.unique(kinds, return_index=True, return_inverse=True)
    slot_probes = np.sort(firsts)
    sources = 4 * np.searchsorted(slot_probes, firsts[uses]) + probes["mode"]
    packed = Records.empty(np, PackedFork, len(forks))
    fields, is_set = packed.fields(), probes["mode"][forks["probe"]] == CATEGORY
    fields["test"] = np.where(is_set, forks["mask"], forks["limit"])
    fields["left"], fields["source"] = forks["left"], sources[forks["probe"]]
    return packed, slot_probes


def _read_key(matrix: Any, walk: Walk, row: int, slot: int) -> int:
    probe = walk.routes.probes[walk.slot_probes[slot]]
    mode = select(probe.mode == CATEGORY, CATEGORY, MISSING_LEFT)
    return probe_key(matrix.read(row, probe.column), mode)


def _follow_packed(test: int, left: int, mode: int, key: int) -> int:
    fork = Fork(select(mode == CATEGORY, test, -1), select(mode == CATEGORY, 0, test), 0, left)
    return follow(fork, select((mode == MISSING_RIGHT) & (key == LOWEST_KEY), HIGHEST_KEY, key))


def _find_leaf(matrix: Any, walk: Walk, row: int, keys: Array, tree: int) -> int:
    index = walk.routes.roots[tree]
    while True:
        low, high, left, source = load_16_bytes(walk.forks, index - walk.first_node)
        if left == index:
            return index
        slot = source >> 2
        if slot < walk.n_keys:
            key = keys[slot * THREADS + thread_index()]
        else:
            key = _read_key(matrix, walk, row, slot)
        index = _follow_packed(high << 32 | low, left, source & 3, key)


def _own_scores(walk: Walk) -> Array:
    """They lie after the keys. An odd pitch keeps the lanes in different banks."""
    first = walk.n_keys * THREADS + (walk.n_scores | 1) * thread_index()
    return shared_array(np.float64, first + walk.n_scores)[first : first + walk.n_scores]


def predict(record: Any, matrix: Any, walk: Walk, out: Array) -> None:
    row = block_index() * THREADS + thread_index()
    if row >= matrix.n_rows:
        return
    keys, scores = shared_array(np.int64, walk.n_keys * THREADS), _own_scores(walk)
    for slot in range(walk.n_keys):
        keys[slot * THREADS + thread_index()] = _read_key(matrix, walk, row, slot)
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


def _plan_walk(forest: Forest, routes: Routes, trees: range, out: Array) -> Walk:
    packed, slot_probes = forest.remembered(_packed_routes)
    first, stop = forest.tree_starts[[trees.start, trees.stop]]
    keeps_scores = out.dtype == np.float64 and out.shape[1] <= MOST_SHARED_SCORES
    return Walk(
        routes,
        trees.start,
        trees.stop,
        first,
        Records(PackedFork, cupy.asarray(packed.words[first:stop])),
        cupy.asarray(slot_probes),
        n_keys=min(len(slot_probes), MOST_SHARED_KEYS),
        n_scores=out.shape[1] if keeps_scores else 0,
    )


def predict_chunks(
    chunks: Iterator[tuple[int, Any]],
    forest: Forest,
    routes: Routes,
    trees: range,
    record: Any,
    out: Array,
) -> None:
    walk = _plan_walk(forest, routes, trees, out)
    shared = 8 * THREADS * (walk.n_keys + (walk.n_scores | 1))
    for first, matrix in chunks:
        n_blocks, rows = blocks_for(matrix.n_rows, THREADS), out[first : first + matrix.n_rows]
        Launch(predict, n_blocks, THREADS, record, matrix, walk, rows, shared=shared)()
