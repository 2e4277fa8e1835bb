"""Finding each binned row's leaf on the CPU, and the leaves' sums.

Walking the finished tree in row order streams through memory, spares the last partition, and
keeps threads off each other's cache lines. Near the root it is quicker to apply each split to a
whole block of rows, a byte to a row, than to walk the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.cpu.board import share
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array, Byte, Records
from gpugbm.compiler.primitives import add_pair, atomic_add, item_bytes, select
from gpugbm.maths.fixed_point import Scales, fine_units
from gpugbm.maths.splits import Node, goes_right, outside_range

BLOCK_ROWS = 2048
TOP_MOVES = 127  # as many splits have children whose places fit a byte
SET_MOVES = 32  # the most that one set takes
PRIVATE_NODES = 2**14  # later nodes are added to straight, with atomics


class Move(NamedTuple):
    """Of the rows at a place, by a range of bins. In bytes, so that a row is kept to a byte."""

    feature: int
    place: Byte
    inside: Byte
    outside: Byte
    first_bin: Byte
    low_span: Byte
    high_span: Byte


class Top(NamedTuple):
    """A tree's first splits."""

    moves: Array
    node_at: Array
    is_whole: bool


class LeafScratch(NamedTuple):
    """For each worker. A *place* numbers a node of the tree's top, breadth first."""

    sums: Array
    nodes: Array  # the node at each place
    top: Array  # Move
    places: Array  # uint8, for a block of rows
    walking: Array  # the block's rows that have not reached a leaf


def make_leaf_scratch(n_workers: int, capacity: int) -> LeafScratch:
    return LeafScratch(
        np.empty((n_workers, 2 * min(capacity, PRIVATE_NODES) + 16), np.int64),
        np.empty((n_workers, 2 * TOP_MOVES + 2), np.int32),
        Records.empty(np, Move, n_workers, TOP_MOVES + SET_MOVES),
        np.empty((n_workers, BLOCK_ROWS), np.uint8),
        np.empty((n_workers, BLOCK_ROWS + 16), np.int32),
    )


def _list_runs(node: Node, place: int, child: int, top: Array, count: int) -> int:
    """A set is a move for each run of bins that go left. The last sends all other rows right."""
    first = 0
    for stop in range(64):
        if goes_right(node.rule, stop):  # as bit 63 does
            if stop > first:
                top[count] = Move(node.feature, place, child, place, first, stop - first - 1, 0)
                count += 1
            first = stop + 1
    last = top[count - 1]
    top[count - 1] = Move(node.feature, place, child, child + 1, last.first_bin, last.low_span, 0)
    return count


def _list_top(trees: Trees, tree: int, node_at: Array, top: Array) -> Top:
    node_at[0] = place = count = 0
    nodes, child = trees.nodes[tree], 1
    while place < child and count < TOP_MOVES:
        node = nodes[node_at[place]]
        if node.left != node_at[place]:
            rule = node.rule
            if rule < 0:
                count = _list_runs(node, place, child, top, count)
            else:
                top[count] = Move(
                    node.feature, place, child, child + 1, rule, rule >> 16, rule >> 24
                )
                count += 1
            node_at[child], node_at[child + 1] = node.left, node.left + 1
            child += 2
        place += 1
    return Top(top[0:count], node_at, child == trees.sizes[tree])


def take_top_levels(top: Array, columns: Array, start: int, places: Array) -> None:
    for turn in range(len(top)):
        feature, place, inside, outside, first_bin, span, high_span = top[turn]
        span, mask = (span, 0xFF) if item_bytes(columns) == 1 else (span | high_span << 8, 0xFFFF)
        column = columns[feature][start : start + len(places)]
        for index in range(len(places)):
            target = select(outside_range(first_bin, span, column[index], mask), outside, inside)
            places[index] = select(places[index] == place, target, places[index])


def _walk_down(nodes: Array, bins: Any, start: int, leaves: Array, walking: Array) -> None:
    """Take rows down a level at a time, so that their loads overlap."""
    count = len(leaves)
    for index in range(count):
        walking[index] = index
    while count:
        remaining = 0
        for position in range(count):
            index = walking[remaining] = walking[position]
            remaining += int(nodes[leaves[index]].left != leaves[index])
        count = remaining
        for position in range(count):
            index = walking[position]
            node = nodes[leaves[index]]
            leaves[index] = node.left + goes_right(
                node.rule, bins.bin_at(node.feature, start + index)
            )


def _cleared_sums(trees: Trees, output: int, scratch: Array) -> Array:
    private = scratch[0 : 2 * min(trees.sizes[output // trees.width], PRIVATE_NODES)]
    for index in range(len(private)):
        private[index] = 0
    return private


def _add_rows(
    leaves: Array, derivatives: Array, scales: Scales, private: Array, sums: Array
) -> None:
    all_private = len(private) < 2 * PRIVATE_NODES  # which then compiles to a loop with no test
    for index in range(len(leaves)):
        leaf, units = leaves[index], fine_units(derivatives[index], scales)
        if all_private or leaf < PRIVATE_NODES:
            add_pair(private, 2 * leaf, units.gradient, units.hessian)
        else:
            atomic_add(sums, 2 * leaf, units.gradient)
            atomic_add(sums, 2 * leaf + 1, units.hessian)


def _hand_in(private: Array, sums: Array) -> None:
    for index in range(len(private)):
        if private[index]:
            atomic_add(sums, index, private[index])


def _find_block(
    layout: Any, nodes: Array, top: Top, start: int, leaves: Array, places: Array, walking: Array
) -> None:
    for index in range(len(places)):
        places[index] = 0
    descended = layout.descend(top.moves, start, places)
    for index in range(len(leaves)):
        leaves[index] = top.node_at[places[index]]
    if not (descended and top.is_whole):
        _walk_down(nodes, layout.bins, start, leaves, walking)


def visit_leaves(
    task: int,
    worker: int,
    layout: Any,
    gradients: Gradients | None,
    trees: Trees,
    n_parts: int,
    scratch: LeafScratch,
) -> None:
    """With a layout, find the rows' leaves. With gradients, add an output's to their leaves."""
    output, part = divmod(task, n_parts)
    tree = output if layout is not None else output // trees.width
    if layout is not None:
        top = _list_top(trees, tree, scratch.nodes[worker], scratch.top[worker])
    if gradients is not None:
        private = _cleared_sums(trees, output, scratch.sums[worker])
    first, stop = share(trees.leaf_of_row.shape[1], part, n_parts)
    for start in range(first, stop, BLOCK_ROWS):
        leaves = trees.leaf_of_row[tree][start : min(start + BLOCK_ROWS, stop)]
        if layout is not None:
            places, walking = scratch.places[worker][0 : len(leaves)], scratch.walking[worker]
            _find_block(layout, trees.nodes[tree], top, start, leaves, places, walking)
        if gradients is not None:
            derivatives, scales = gradients.derivatives[output], gradients.scales[output]
            _add_rows(leaves, derivatives[start:stop], scales, private, trees.sums[output])
    if gradients is not None:
        _hand_in(private, trees.sums[output])
