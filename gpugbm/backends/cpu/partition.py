"""Parting a node's entries between its children on the CPU.

Sums are exact, so the order within a child is free: left entries fill the node's stretch from
its front, and right entries from its back.
"""

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import atomic_add, prefetch
from gpugbm.maths.fixed_point import entry_row
from gpugbm.maths.splits import Node, goes_right

BLOCK_ROWS = 8192
LOOKAHEAD = 64


def partition(entries: Array, column: Array, node: Node, out: Array) -> int:
    """Copy the entries to `out`, left ones first, and count those."""
    last = len(entries) - 1
    left = 0
    for index in range(len(entries)):
        prefetch(column, entry_row(entries[min(index + LOOKAHEAD, last)]))
        entry = entries[index]
        out[left] = out[last - index + left] = entry
        left += 1 - goes_right(node, column[entry_row(entry)])
    return left


def partition_shared(
    entries: Array, column: Array, node: Node, cursors: Array, scratch: Array, out: Array
) -> None:
    """Partition some of a node's entries while other threads do the rest.

    `cursors` holds the ends of the part of `out` that is still unfilled.
    """
    for start in range(0, len(entries), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(entries) - start)
        n_left = partition(entries[start : start + count], column, node, scratch)
        front = atomic_add(cursors, 0, n_left)
        back = atomic_add(cursors, 1, n_left - count) - count
        for index in range(n_left):
            out[front + index] = scratch[index]
        for index in range(n_left, count):
            out[back + index] = scratch[index]
