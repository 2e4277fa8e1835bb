"""Prediction of a few host rows, where binding a kernel would take longer than running it.

Kernels stay bound to small buffers. A caller takes one out of a list for the length of its call,
so threads never share one.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.cpu import CpuBackend
from gpugbm.backends.cpu.team import Bound
from gpugbm.compiler.arguments import Array
from gpugbm.forest import Forest, Routes, follow, probe_key

MOST_ROWS = 8
TOGETHER = 32  # trees that are walked at once, so that their loads overlap
BACKEND = CpuBackend(1, 0)


class Bench(NamedTuple):
    kernel: Bound
    given: np.ndarray
    results: np.ndarray


def _run(idle: list[Bench], make: Callable[[], Bench], rows: np.ndarray) -> np.ndarray:
    try:
        bench = idle.pop()
    except IndexError:
        bench = make()
    bench.given[: len(rows)] = rows
    bench.kernel(len(rows))
    results = bench.results[: len(rows)].copy()
    idle.append(bench)
    return results


def _walk(forks: Array, keys: Array, nodes: Array) -> None:
    moved = 1
    while moved:
        moved = 0
        for index in range(len(nodes)):
            fork = forks[nodes[index]]
            moved |= fork.left ^ nodes[index]
            nodes[index] = follow(fork, keys[fork.probe])


def _score_rows(
    n_rows: int,
    _: int,
    add: Any,
    routes: Routes,
    base: Array,
    cells: Array,
    scratch: Any,
    out: Array,
) -> None:
    keys, n_trees = scratch[0], len(routes.roots)
    for row in range(n_rows):
        for index in range(len(keys)):
            keys[index] = probe_key(
                cells[row, routes.probes[index].column], routes.probes[index].mode
            )
        for output in range(len(base)):
            out[row, output] = base[output]
        output = 0
        for first in range(0, n_trees, TOGETHER):
            nodes = scratch[1][0 : min(TOGETHER, n_trees - first)]
            for index in range(len(nodes)):
                nodes[index] = routes.roots[first + index]
            _walk(routes.forks, keys, nodes)
            for index in range(len(nodes)):
                add(out[row], output, routes, nodes[index])
                output = output + 1 if output + 1 < len(base) else 0


def _idle_benches(forest: Forest) -> list[Bench]:
    return []


def scores(forest: Forest, add: Callable[..., None], features: np.ndarray) -> np.ndarray:
    def make() -> Bench:
        given = np.empty((MOST_ROWS, forest.n_features))
        out = np.empty((MOST_ROWS, forest.n_outputs))
        scratch = np.empty(forest.routes.probes.shape, np.int64), np.empty(TOGETHER, np.int64)
        kernel = Bound(_score_rows, add, forest.routes, forest.base_scores, given, scratch, out)
        return Bench(kernel, given, out)

    return _run(forest.remembered(_idle_benches), make, features)


def _convert_rows(n_rows: int, _: int, convert: Any, scores: Array, out: Array) -> None:
    for row in range(n_rows):
        convert(scores[row], out[row])


_converters: dict[Any, list[Bench]] = defaultdict(list)


def converted(
    convert: Callable[[Array, Array], None], scores: np.ndarray, width: int
) -> np.ndarray:
    def make() -> Bench:
        given, out = np.empty(scores.shape), np.empty((len(scores), width))
        return Bench(Bound(_convert_rows, convert, given, out), given, out)

    return _run(_converters[convert, scores.shape, width], make, scores)
