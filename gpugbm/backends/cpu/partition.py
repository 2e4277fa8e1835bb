"""Parting a node's entries between its children on the CPU.

Sums are exact, so the order within a child is free: left entries fill the node's stretch from
its front, and right entries from its back.
"""

from typing import Any

from gpugbm.backends.cpu.board import share
from gpugbm.backends.gradients import Gradients, IdleLast
from gpugbm.backends.trees import ByNode
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import atomic_add
from gpugbm.maths.splits import Node

BLOCK_ROWS = 8192
LOOKAHEAD = 64
NEAR_ROWS = 2**16


def _place(entries: Array, index: int, left: int, router: Any, out: Array) -> int:
    """Write an entry at both ends, and return the new count of left ones."""
    entry = entries[index]
    out[left] = out[len(entries) - 1 - index + left] = entry
    return left + 1 - router.side(entry)


def partition(entries: Array, router: Any, is_far: bool, out: Array) -> int:
    """Copy the entries to `out`, left ones first, and count those.

    `is_far` says that what the router reads is too much for the cache.
    """
    left, tail = 0, max(len(entries) - LOOKAHEAD, 0) * is_far
    for index in range(tail):
        router.look_ahead(entries[index + LOOKAHEAD])
        left = _place(entries, index, left, router, out)
    for index in range(tail, len(entries)):
        left = _place(entries, index, left, router, out)
    return left


def partition_node(entries: Array, router: ByNode, is_far: bool, out: Array) -> int:
    """The mask changes nothing, but shows the compiler that the second loop has no set to test."""
    bins, node = router
    if node.rule < 0:
        return partition(entries, router, is_far, out)
    ranged = Node(node.left, node.feature, node.rule & 0xFFFFFFFF)
    return partition(entries, ByNode(bins, ranged), is_far, out)


def partition_shared(
    entries: Array, way: Any, router: Any, cursors: Array, scratch: Array, out: Array
) -> None:
    """Partition some of a node's entries while other threads do the rest.

    `way` is `partition` or `partition_node`. `cursors` has the ends of what `out` still lacks.
    """
    for start in range(0, len(entries), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(entries) - start)
        n_left = way(entries[start : start + count], router, len(out) > NEAR_ROWS, scratch)
        front = atomic_add(cursors, 0, n_left)
        back = atomic_add(cursors, 1, n_left - count) - count
        for index in range(n_left):
            out[front + index] = scratch[index]
        for index in range(n_left, count):
            out[back + index] = scratch[index]


def drop_idle(task: int, worker: int, gradients: Gradients, n_parts: int, scratch: Array) -> None:
    output, part = divmod(task, n_parts)
    source, target = gradients.entries[1, output], gradients.entries[0, output]
    start, stop = share(len(source), part, n_parts)
    cursors = gradients.cursors[output]
    partition_shared(source[start:stop], partition, IdleLast(0), cursors, scratch[worker], target)
