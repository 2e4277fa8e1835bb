"""Finding each training row's leaf on the GPU, and the leaves' sums."""

import numpy as np

from gpugbm.backends.gradients import Gradients
from gpugbm.backends.trees import Trees, find_leaf
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    atomic_add,
    barrier,
    block_index,
    shared_array,
    thread_index,
)
from gpugbm.maths.fixed_point import fine_units
from gpugbm.tables.bins import Bins

THREADS = 512
SHARED_NODES = 2048  # later nodes are added to in global memory
SHARED_BYTES = 16 * SHARED_NODES


def _add_in_halves(halves: Array, index: int, value: int) -> None:
    """A 64-bit add from two native 32-bit ones. Whoever wraps the low half carries."""
    low = value & 0xFFFFFFFF
    carry = (atomic_add(halves, 2 * index, low) + low) >> 32
    atomic_add(halves, 2 * index + 1, (value >> 32) + carry)


def sum_leaves(bins: Bins | None, gradients: Gradients, trees: Trees, n_parts: int) -> None:
    """`n_parts` blocks for each output. With no bins, each row's leaf is known already."""
    output, part = divmod(block_index(), n_parts)
    sums, scales = trees.sums[output], gradients.scales[output]
    tree = output // trees.width
    halves = shared_array(np.uint32, 4 * min(trees.sizes[tree], SHARED_NODES))
    for index in range(thread_index(), len(halves), THREADS):
        halves[index] = 0
    barrier()
    for row in range(
        part * THREADS + thread_index(), trees.leaf_of_row.shape[1], n_parts * THREADS
    ):
        units = fine_units(gradients.derivatives[output, row], scales)
        if bins is None:
            leaf = trees.leaf_of_row[tree, row]
        else:
            leaf = trees.leaf_of_row[tree, row] = find_leaf(trees.nodes[tree], bins, row)
        if leaf < SHARED_NODES:
            _add_in_halves(halves, 2 * leaf, units.gradient)
            _add_in_halves(halves, 2 * leaf + 1, units.hessian)
        else:
            atomic_add(sums, 2 * leaf, units.gradient)
            atomic_add(sums, 2 * leaf + 1, units.hessian)
    barrier()
    for index in range(thread_index(), len(halves) >> 1, THREADS):
        total = halves[2 * index + 1] << 32 | halves[2 * index]
        if total != 0:
            atomic_add(sums, index, total)
