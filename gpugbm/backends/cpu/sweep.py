"""Prediction of many dense rows on the CPU.

A block's values become bytes. A tree's upper splits are then each applied to the whole block, 32 or
64 rows to an instruction, which is quicker than walking each row down its own few.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int8

from gpugbm.backends.cpu.ranks import rank_values
from gpugbm.backends.cpu.sweep_plan import (
    MERGED_PLANES,
    PLACES,
    Pass,
    SweepPlan,
    Test,
)
from gpugbm.backends.protocol import blocks_for
from gpugbm.compiler.arguments import CACHE_LINE, Array, aligned_empty
from gpugbm.compiler.primitives import bits_float, select
from gpugbm.forest import Routes
from gpugbm.maths.elementary import nearest_integer
from gpugbm.tables.matrix import Matrix, read_bits

LEAST_ROWS = 64
MOST_PROBES_PER_TREE = 5  # beyond it, turning values into bytes costs more than it saves
BLOCK_ROWS = 1024


class Scratch(NamedTuple):
    """For each worker."""

    planes: Array  # uint8, (planes, rows)
    places: Array  # uint8
    keys: Array
    leaves: Array  # int32
    walking: Array  # int32


def pays(routes: Routes, n_rows: int) -> bool:
    most_probes = MOST_PROBES_PER_TREE * len(routes.roots)
    return n_rows >= LEAST_ROWS and routes.probes.shape[0] <= most_probes


def block_rows(n_rows: int, n_workers: int) -> int:
    return min(blocks_for(n_rows, n_workers * CACHE_LINE) * CACHE_LINE, BLOCK_ROWS)


def make_scratch(plan: SweepPlan, rows: int, n_workers: int) -> Scratch:
    # An odd number of lines keeps the planes out of one another's sets of the cache.
    planes = aligned_empty((n_workers, plan.n_planes, rows + CACHE_LINE | CACHE_LINE), np.uint8)
    kinds = np.uint8, np.int64, np.int32, np.int32
    return Scratch(planes, *(np.empty((n_workers, rows), kind) for kind in kinds))


def _spread_codes(values: Array, planes: Array) -> None:
    """`values` are floats' bits. A spare byte after the codes counts the planes in use."""
    codes, highest = planes[0], 0
    for row in range(len(values)):
        codes[row] = nearest_integer(bits_float(values[row])) & 63
        highest = max(highest, codes[row])
    codes[len(codes) - 1] = highest // 8 + 1
    for part in range(highest // 8 + 1):
        for row in range(len(values)):
            planes[1 + part, row] = 1 << codes[row] >> 8 * part


def _merge_set(test: Test, planes: Array, out: Array) -> None:
    for part in range(planes[test.plane, planes.shape[1] - 1] if test.right_codes else 0):
        bits, mask = planes[test.plane + 1 + part], test.right_codes >> 8 * part
        for row in range(len(out)):
            out[row] = (out[row] if part else 0) | bits[row] & mask


def _fill_planes(
    matrix: Matrix, start: int, plan: SweepPlan, planes: Array, keys: Array, spare: Array
) -> None:
    for index in range(len(plan.planes)):
        plane, out = plan.planes[index], planes[plan.planes[index].number]
        column = matrix.column(plane.column)
        read_bits(column, start, keys)
        if index < len(plan.guides.bounds):
            rank_values(plan.guides, index, keys, spare, out)
        else:
            _spread_codes(keys, planes[plane.number : len(planes)])


def _above(byte: int, bias: int, limit: int) -> bool:
    return bool(int8(byte + bias) > int8(limit))


def _apply(step: Pass, planes: Array, places: Array) -> None:
    top, left, right = planes[step.plane], planes[step.left_plane], planes[step.right_plane]
    for row in range(len(places)):
        low = select(_above(left[row], step.left_bias, step.left_limit), step.second, step.place)
        high = select(
            _above(right[row], step.right_bias, step.right_limit), step.fourth, step.third
        )
        outcome = select(_above(top[row], step.bias, step.limit), high, low)
        places[row] = select(places[row] == step.place, outcome, places[row])


def _walk_down(tests: Array, planes: Array, leaves: Array, walking: Array, levels: int) -> None:
    """Take rows down a level at a time, so that their loads overlap."""
    count = len(leaves)
    for row in range(count):
        walking[row] = row
    while count and levels:
        for position in range(count):
            row = walking[position]
            test = tests[leaves[row]]
            byte = planes[test.plane, row]
            side = int(_above(byte, test.bias, test.limit)) | test.right_codes >> (byte & 63) & 1
            leaves[row] = test.left + side
        levels -= 1
        if levels > 1:
            remaining = 0
            for position in range(count):
                row = walking[remaining] = walking[position]
                remaining += int(tests[leaves[row]].height > 0)
            count = remaining


def sweep_block(
    task: int,
    worker: int,
    record: Any,
    matrix: Matrix,
    routes: Routes,
    trees: tuple[int, int],
    out: Array,
    plan: SweepPlan,
    scratch: Scratch,
) -> None:
    places, planes = scratch.places[worker], scratch.planes[worker]
    start = task * len(places)
    count = min(len(places), matrix.n_rows - start)
    out, leaves = out[start : start + count], scratch.leaves[worker][0:count]
    _fill_planes(matrix, start, plan, planes, scratch.keys[worker][0:count], leaves)
    for tree in range(trees[0], trees[1]):
        root, column = routes.roots[tree], tree % out.shape[1]
        nodes = plan.nodes[root : root + PLACES]
        for row in range(len(places)):
            places[row] = 0
        for index in range(root // 2, root // 2 + plan.counts[tree, 0]):
            step = plan.passes[index]
            for side in range(MERGED_PLANES if step.node >= 0 else 0):
                node = plan.tests[step.node].left + side - 1 if side else step.node
                _merge_set(plan.tests[node], planes, planes[side][0 : len(places)])
            _apply(step, planes, places)
        if not plan.counts[tree, 1]:
            for row in range(count):
                record(out[row], column, routes, nodes[places[row]])
            continue
        for row in range(count):
            leaves[row] = nodes[places[row]]
        _walk_down(plan.tests, planes, leaves, scratch.walking[worker], plan.counts[tree, 1])
        for row in range(count):
            record(out[row], column, routes, leaves[row])
