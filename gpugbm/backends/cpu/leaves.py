"""Finding each training row's leaf on the CPU, and the leaves' sums.

Walking the finished tree in row order streams through memory, spares the last partition, and
keeps threads off each other's cache lines.
"""

from gpugbm.backends.cpu.team import share
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Bins
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import add_pair, atomic_add
from gpugbm.maths.fixed_point import fine_units
from gpugbm.maths.splits import goes_right

BLOCK_ROWS = 256
PRIVATE_NODES = 2**14  # later nodes are added to straight, with atomics


def _find_leaves(nodes: Array, columns: Array, start: int, leaves: Array) -> None:
    """Take a block of rows down a level at a time, so that their loads overlap."""
    for index in range(len(leaves)):
        leaves[index] = 0
    moved = 1
    while moved:
        moved = 0
        for index in range(len(leaves)):
            node = nodes[leaves[index]]
            moved |= node.left ^ leaves[index]
            leaves[index] = node.left + goes_right(node, columns[node.feature, start + index])


def sum_leaves(
    task: int,
    worker: int,
    bins: Bins,
    gradients: Gradients,
    trees: Trees,
    n_parts: int,
    scratch: Array,
) -> None:
    output, part = divmod(task, n_parts)
    first, stop = share(bins.columns.shape[1], part, n_parts)
    derivatives, scales = gradients.derivatives[output], gradients.scales[output]
    leaf_of_row, sums = trees.leaf_of_row[output], trees.sums[output]
    private = scratch[worker][0 : 2 * min(trees.sizes[output], PRIVATE_NODES)]
    for index in range(len(private)):
        private[index] = 0
    for start in range(first, stop, BLOCK_ROWS):
        end = min(start + BLOCK_ROWS, stop)
        _find_leaves(trees.nodes[output], bins.columns, start, leaf_of_row[start:end])
        for row in range(start, end):
            leaf, units = leaf_of_row[row], fine_units(derivatives[row], scales)
            if leaf < PRIVATE_NODES:
                add_pair(private, 2 * leaf, units.gradient, units.hessian)
            else:
                atomic_add(sums, 2 * leaf, units.gradient)
                atomic_add(sums, 2 * leaf + 1, units.hessian)
    for index in range(len(private)):
        if private[index]:
            atomic_add(sums, index, private[index])
