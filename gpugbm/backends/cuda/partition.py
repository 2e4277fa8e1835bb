"""Parting each node's entries between its children on the GPU, in one pass.

Sums are exact, so the order within a child is free. A block claims room for its left entries
from the front of the node's stretch, and for its right entries from the back.
"""

from typing import Any

import numpy as np

from gpugbm.backends.cuda.levels import Frontier, Queue
from gpugbm.backends.cuda.warps import lane_index
from gpugbm.backends.gradients import Gradients, IdleLast
from gpugbm.backends.trees import ByNode, Trees
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    WARP,
    atomic_add,
    ballot,
    barrier,
    block_index,
    count_bits,
    select,
    shared_array,
    thread_index,
)
from gpugbm.tables.bins import Bins

THREADS = 256
WARPS = THREADS // WARP
TURNS = 8  # entries for each thread
STRETCH_ROWS = THREADS * TURNS
SHARED_BYTES = 4 * 2 * WARPS


def _position(turn: int) -> int:
    """A warp's entries are consecutive, so a stretch keeps its order, and rows their locality."""
    return ((thread_index() >> 5) * TURNS + turn) * WARP + lane_index()


def _entry(entries: Array, turn: int) -> int:
    return entries[min(_position(turn), len(entries) - 1)]


def _own_entries(entries: Array) -> tuple[int, ...]:
    """One for each turn. A tuple stays in registers."""
    first = _entry(entries, 0), _entry(entries, 1), _entry(entries, 2), _entry(entries, 3)
    second = _entry(entries, 4), _entry(entries, 5), _entry(entries, 6), _entry(entries, 7)
    return first + second


def _sides(own: tuple[int, ...], n_entries: int, router: Any) -> int:
    """Two bits a turn: 1 for left, 2 for right, 0 past the end. No load waits for another turn."""
    sides = 0
    for turn in range(TURNS):
        side = 1 + router.side(own[turn])
        sides |= select(_position(turn) < n_entries, side, 0) << 2 * turn
    return sides


def _votes(sides: int, turn: int, side: int) -> int:
    return ballot(sides >> (2 * turn + side) & 1 != 0)


def _claim_room(sides: int, cursors: Array) -> tuple[int, int]:
    """Where this warp's left and right entries go."""
    places, warp = shared_array(np.int32, 2 * WARPS), thread_index() >> 5
    for side in range(2):
        count = 0
        for turn in range(TURNS):
            count += count_bits(_votes(sides, turn, side))
        if lane_index() == 0:
            places[side * WARPS + warp] = count
    barrier()
    if thread_index() < 2:
        side, total = thread_index(), 0
        counts = places[side * WARPS : (side + 1) * WARPS]
        for other in range(WARPS):
            total += counts[other]
        place = atomic_add(cursors, side, -total if side else total) - side * total
        for other in range(WARPS):
            counts[other], place = place, place + counts[other]
    barrier()
    return places[warp], places[WARPS + warp]


def _part_stretch(entries: Array, router: Any, cursors: Array, out: Array) -> None:
    own = _own_entries(entries)
    sides = _sides(own, len(entries), router)
    left, right = _claim_room(sides, cursors)
    earlier_lanes = (1 << lane_index()) - 1
    for turn in range(TURNS):
        lefts, rights, side = _votes(sides, turn, 0), _votes(sides, turn, 1), sides >> 2 * turn & 3
        if side:
            before = count_bits(select(side == 1, lefts, rights) & earlier_lanes)
            out[select(side == 1, left, right) + before] = own[turn]
        left, right = left + count_bits(lefts), right + count_bits(rights)


def partition(
    queue: Queue, frontier: Frontier, depth: int, trees: Trees, bins: Bins, buffers: Array
) -> None:
    """A block for each stretch. The first also notes where the new level ends."""
    if block_index() == 0:
        for output in range(thread_index(), len(trees.sizes), THREADS):
            frontier.level_starts[depth + 2, output] = trees.sizes[output]
    if block_index() >= queue.length[0]:
        return
    output, index, begin, end = queue.stretches[block_index()]
    node = trees.nodes[output, index]
    if not frontier.families[output, node.left >> 1].wanted:
        return
    entries, out = buffers[depth & 1, output][begin:end], buffers[(depth + 1) & 1, output]
    cursors = frontier.cursors[output][node.left - 1 : node.left + 1]
    _part_stretch(entries, ByNode(bins, node), cursors, out)


def drop_idle(gradients: Gradients, n_stretches: int) -> None:
    output, stretch = divmod(block_index(), n_stretches)
    source, out = gradients.entries[1, output], gradients.entries[0, output]
    entries = source[stretch * STRETCH_ROWS : min((stretch + 1) * STRETCH_ROWS, len(source))]
    _part_stretch(entries, IdleLast(0), gradients.cursors[output], out)
