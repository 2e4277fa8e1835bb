"""Finding each training row's leaf on the GPU, and the leaves' sums."""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.cuda.copies import SHARED_WORDS, copies_of, copy_at
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    atomic_add,
    barrier,
    block_index,
    load_16_bytes,
    shared_array,
    thread_index,
)
from gpugbm.maths.fixed_point import fine_units
from gpugbm.maths.splits import goes_right
from gpugbm.tables.bins import Bins

THREADS = 512
SHARED_NODES = SHARED_WORDS // 4  # later nodes are added to in global memory
SHARED_BYTES = 4 * SHARED_WORDS


class Halves(NamedTuple):
    """A block's 64-bit sums, in the 32 bits for which shared atomics are native."""

    words: Array  # (gradient or hessian, low or high, nodes, copies)
    n_nodes: int
    n_copies: int

    def places(self, node: int, part: int, turn: int) -> tuple[int, int]:
        low = copy_at(2 * part * self.n_nodes + node, self.n_copies, turn)
        return low, low + self.n_nodes * self.n_copies


def _add(halves: Halves, node: int, part: int, value: int) -> None:
    """Whoever wraps the low half carries."""
    (low_at, high_at), low = halves.places(node, part, 0), value & 0xFFFFFFFF
    carry = (atomic_add(halves.words, low_at, low) + low) >> 32
    atomic_add(halves.words, high_at, (value >> 32) + carry)


def _flush(halves: Halves, sums: Array) -> None:
    for index in range(thread_index(), 2 * halves.n_nodes, THREADS):
        total = 0
        for turn in range(halves.n_copies):
            low_at, high_at = halves.places(index >> 1, index & 1, turn)
            total += halves.words[high_at] << 32 | halves.words[low_at]
        if total != 0:
            atomic_add(sums, index, total)


def _find_leaf(nodes: Array, bins: Bins, row: int) -> int:
    """The lanes scatter over the nodes, so each is read in one load, not in one for each field."""
    index = 0
    while True:
        left, feature, low, high = load_16_bytes(nodes, index)
        if left == index:
            return index
        index = left + goes_right(high << 32 | low, bins.bin_at(feature, row))


def sum_leaves(bins: Bins | None, gradients: Gradients, trees: Trees, n_parts: int) -> None:
    """`n_parts` blocks for each output. With no bins, each row's leaf is known already."""
    output, part = divmod(block_index(), n_parts)
    sums, scales = trees.sums[output], gradients.scales[output]
    tree = output // trees.width
    n_nodes = min(trees.sizes[tree], SHARED_NODES)
    n_copies = copies_of(4 * n_nodes)
    halves = Halves(shared_array(np.uint32, 4 * n_nodes * n_copies), n_nodes, n_copies)
    for index in range(thread_index(), len(halves.words), THREADS):
        halves.words[index] = 0
    barrier()
    for row in range(
        part * THREADS + thread_index(), trees.leaf_of_row.shape[1], n_parts * THREADS
    ):
        units = fine_units(gradients.derivatives[output, row], scales)
        if bins is None:
            leaf = trees.leaf_of_row[tree, row]
        else:
            leaf = trees.leaf_of_row[tree, row] = _find_leaf(trees.nodes[tree], bins, row)
        if leaf < SHARED_NODES:
            _add(halves, leaf, 0, units.gradient)
            _add(halves, leaf, 1, units.hessian)
        else:
            atomic_add(sums, 2 * leaf, units.gradient)
            atomic_add(sums, 2 * leaf + 1, units.hessian)
    barrier()
    _flush(halves, sums)
