"""One thread grows a whole subtree, depth first, which keeps its rows and histograms in cache."""

from typing import NamedTuple

from gpugbm.backends.cpu.bins import slab_count
from gpugbm.backends.cpu.histogram import (
    Layout,
    Scratch,
    add_cells,
    build_slab,
    group_cells,
    slab_groups,
)
from gpugbm.backends.cpu.partition import partition
from gpugbm.backends.cpu.split import best_split
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.trees import Trees, apply_split
from gpugbm.compiler.arguments import Array
from gpugbm.maths.splits import Split, better_split, no_split

NO_NODE = -1


class Branch(NamedTuple):
    """A node with its stretch of the entries and its histogram's slot in the pool."""

    output: int
    node: int
    depth: int
    begin: int
    end: int
    slot: int


class Growth(NamedTuple):
    layout: Layout
    gradients: Gradients
    trees: Trees
    pool: Array  # (slots, cells)
    max_depth: int


def entries_of(gradients: Gradients, branch: Branch, depth: int) -> Array:
    return gradients.entries[depth & 1, branch.output][branch.begin : branch.end]


def children_of(trees: Trees, parent: Branch, middle: int, slot: int) -> tuple[Branch, Branch]:
    """The child with fewer rows, in `slot`, and the other, which takes over the parent's slot."""
    output, node, depth, begin, end, inherited = parent
    left = trees.nodes[output, node].left
    if middle - begin <= end - middle:
        small = Branch(output, left, depth + 1, begin, middle, slot)
        return small, Branch(output, left + 1, depth + 1, middle, end, inherited)
    small = Branch(output, left + 1, depth + 1, middle, end, slot)
    return small, Branch(output, left, depth + 1, begin, middle, inherited)


def settle(growth: Growth, branch: Branch, split: Split) -> bool:
    """Apply a node's best split. True if its children need searching in turn."""
    scales = growth.gradients.scales[branch.output]
    fertile = apply_split(growth.trees, branch.output, branch.node, split, scales)
    return fertile and branch.depth + 1 < growth.max_depth


def search_children(
    growth: Growth, small: Branch, large: Branch, first: int, stop: int, best: Array
) -> None:
    """Turn some groups of the parent's histogram into the large child's, and improve on `best`."""
    layout, scales = growth.layout, growth.gradients.scales[small.output]
    for child in range(1 if large.node == NO_NODE else 2):
        histogram = growth.pool[large.slot if child else small.slot]
        if child:
            built = group_cells(layout, growth.pool[small.slot], first, stop)
            add_cells(group_cells(layout, histogram, first, stop), built, -1)
        best[child] = better_split(best[child], best_split(layout, histogram, first, stop, scales))


def grow_subtree(
    task: int,
    worker: int,
    growth: Growth,
    roots: Array,
    stacks: Array,
    splits: Array,
    scratch: Scratch,
) -> None:
    """Grow everything below `roots[task]`, a node that is already split.

    The worker owns one pool slot for each place on its stack. The smaller child goes first, so the
    stack is no higher than log2(rows).
    """
    layout, gradients, stack, best = growth.layout, growth.gradients, stacks[worker], splits[worker]
    stack[0], height = roots[task], 1
    while height:
        height -= 1
        parent = stack[height]
        if parent.node == NO_NODE:
            continue
        node = growth.trees.nodes[parent.output, parent.node]
        source = entries_of(gradients, parent, parent.depth)
        target = entries_of(gradients, parent, parent.depth + 1)
        middle = parent.begin + partition(source, layout.bins.columns[node.feature], node, target)
        small, large = children_of(growth.trees, parent, middle, worker * len(stack) + height)
        best[0] = best[1] = no_split()
        for slab in range(slab_count(len(layout.bins.columns))):
            entries, histogram = entries_of(gradients, small, small.depth), growth.pool[small.slot]
            build_slab(entries, gradients, small.output, layout, slab, scratch, worker, histogram)
            first, stop = slab_groups(layout, slab)
            search_children(growth, small, large, first, stop, best)
        for child in range(1, -1, -1):
            branch = large if child else small
            open_ = settle(growth, branch, best[child])
            stack[height] = branch if open_ else Branch(0, NO_NODE, 0, 0, 0, 0)
            height += 1
