"""One thread grows a whole subtree, depth first, which keeps its rows and histograms in cache."""

from typing import NamedTuple

from gpugbm.backends.cpu.bins import Groups
from gpugbm.backends.cpu.counts import add_counts, group_counts
from gpugbm.backends.cpu.histogram import Scratch, add_cells, group_cells
from gpugbm.backends.cpu.layouts import Layout, slab_from
from gpugbm.backends.cpu.partition import NEAR_ROWS, partition_node
from gpugbm.backends.cpu.split import Search, best_split, node_total
from gpugbm.backends.cpu.thin import Sheet, list_rows, sheet_of
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Growth
from gpugbm.backends.trees import ByNode, Trees, apply_split
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import to_float
from gpugbm.maths.candidates import Salts
from gpugbm.maths.counts import Tally, census_of
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.splits import Split, better_split, can_split, no_split

NO_NODE = NO_SLOT = -1


class Branch(NamedTuple):
    """A node with its stretch of the entries and its histogram's slot in the pool.

    As a parent, the number ~n stands above node n alone.
    """

    output: int
    node: int
    depth: int
    begin: int
    end: int
    slot: int


class Workshop(NamedTuple):
    layout: Layout
    growth: Growth
    pool: Array  # (slots, cells)
    scratch: Scratch
    search_scratch: Array  # (workers, split.SCRATCH_WORDS)
    ceilings: Array  # (workers, *split.CEILINGS_SHAPE)
    largest_unit: float  # a row's gradient at the fine scale is no larger
    rows_elsewhere: int  # with other workers
    least_entries: int  # a node with fewer cannot split
    sheets: Sheet
    thin_limit: int  # -1 if every node needs a histogram


def closed_branch() -> Branch:
    return Branch(0, 0, -1, 0, 0, NO_SLOT)


def above_root(gradients: Gradients, output: int) -> Branch:
    return Branch(output, NO_NODE, 0, 0, gradients.cursors[output, 0], NO_SLOT)


def entries_of(gradients: Gradients, branch: Branch, depth: int) -> Array:
    return gradients.entries[depth & 1, branch.output][branch.begin : branch.end]


def children_of(
    trees: Trees, parent: Branch, middle: int, lead: int, slot: int
) -> tuple[Branch, Branch]:
    """The child with fewer rows, in `slot`, and the other, which takes over the parent's slot.

    `lead` is how many more of the other workers' rows go left than right.
    """
    output, node, depth, begin, end, inherited = parent
    if node < 0:
        return Branch(output, ~node, depth, begin, end, slot), parent
    left = trees.nodes[output, node].left
    if middle - begin + lead <= end - middle:
        small = Branch(output, left, depth + 1, begin, middle, slot)
        return small, Branch(output, left + 1, depth + 1, middle, end, inherited)
    small = Branch(output, left + 1, depth + 1, middle, end, slot)
    return small, Branch(output, left, depth + 1, begin, middle, inherited)


def settle(growth: Growth, branch: Branch, split: Split) -> bool:
    """Apply a node's best split. True if its children need searching in turn."""
    if growth.trees.nodes[branch.output, branch.node].left != branch.node:
        return True  # its histogram was dropped, and has been built again
    scales = growth.gradients.scales[branch.output]
    fertile = apply_split(growth.trees, branch.output, branch.node, split, scales, growth.rules)
    return fertile and branch.depth + 1 < growth.max_depth


def partition_branch(shop: Workshop, parent: Branch) -> int:
    """Returns where the right child's entries begin."""
    if parent.node < 0:
        return parent.end
    gradients, node = shop.growth.gradients, shop.growth.trees.nodes[parent.output, parent.node]
    source = entries_of(gradients, parent, parent.depth)
    target = entries_of(gradients, parent, parent.depth + 1)
    router, is_far = ByNode(shop.layout.bins, node), gradients.entries.shape[2] > NEAR_ROWS
    return parent.begin + partition_node(source, router, is_far, target)


def build_slab(
    shop: Workshop,
    tally: Tally | None,
    worker: int,
    output: int,
    entries: Array,
    groups: Groups,
    slot: int,
) -> None:
    """Set some groups of one slab of a histogram to the sums over `entries`."""
    gradients, histogram = shop.growth.gradients, shop.pool[slot]
    first, stop = groups
    cells = group_cells(shop.layout.group_starts, histogram, first, stop)
    for index in range(len(cells)):
        cells[index] = 0
    scratch = Scratch(shop.scratch.packed[worker], shop.scratch.block[worker])
    shop.layout.add_rows(groups, entries, gradients.unrounded(output), scratch, histogram)
    if tally is not None:
        counts = group_counts(tally, slot, shop.layout.group_starts, first, stop)
        for index in range(len(counts)):
            counts[index] = 0
        shop.layout.count_rows(groups, entries, scratch, tally.counts[slot])


def _search_of(shop: Workshop, worker: int, branch: Branch, total: Sums) -> Search:
    growth, layout, scratch = shop.growth, shop.layout, shop.search_scratch[worker]
    scales = growth.gradients.scales[branch.output]
    salts = Salts(scales.salt, growth.trees.salts[branch.output, branch.node])
    judge = growth.rules.judge(branch.output, branch.node, total, scales)
    largest = shop.largest_unit * (scales.gradient / scales.fine_gradient) + 1.0
    largest *= to_float(branch.end - branch.begin + shop.rows_elsewhere)
    return Search(
        growth.candidates,
        salts,
        judge,
        layout.group_starts,
        layout.order,
        scratch,
        shop.ceilings[worker],
        largest,
    )


def count_thin(shop: Workshop, children: tuple[Branch, Branch]) -> int:
    """0; 1 if the small child is thin; or 2 if both are. A thin node's children are thin too."""
    count = 0
    for child in range(1 + int(children[1].node >= 0)):
        branch = children[1] if child else children[0]
        entries = entries_of(shop.growth.gradients, branch, branch.depth)
        count += int(count == child and shop.layout.is_thin(entries, shop.thin_limit))
    return count


def _search_thin(shop: Workshop, worker: int, branch: Branch, groups: Groups) -> Split:
    gradients, sheet = shop.growth.gradients, sheet_of(shop.sheets, worker)
    entries = entries_of(gradients, branch, branch.depth)
    values = gradients.unrounded(branch.output)
    total = list_rows(entries, values, sheet)
    if len(entries) < shop.least_entries or not can_split(total.hessian, values.scales):
        return no_split()
    search = _search_of(shop, worker, branch, total)
    return shop.layout.thin_split(search, groups, sheet, len(entries))


def _search_slab(
    shop: Workshop, tally: Tally | None, worker: int, branch: Branch, groups: Groups, best: Split
) -> Split:
    """Improve on `best`."""
    if branch.end - branch.begin < shop.least_entries:
        return best
    histogram, (first, stop) = shop.pool[branch.slot], groups
    total = node_total(shop.layout.group_starts, histogram, stop - 1)
    search = _search_of(shop, worker, branch, total)
    if tally is None:
        split = best_split(search, histogram, None, first, stop, best.merit)
    else:
        census = census_of(tally, branch.slot)
        split = best_split(search, histogram, census, first, stop, best.merit)
    return better_split(best, split)


def add_slot(
    shop: Workshop, tally: Tally | None, slot: int, other: int, groups: Groups, sign: int
) -> None:
    starts, (first, stop) = shop.layout.group_starts, groups
    added = group_cells(starts, shop.pool[other], first, stop)
    add_cells(group_cells(starts, shop.pool[slot], first, stop), added, sign)
    if tally is not None:
        add_counts(tally, slot, other, starts, first, stop, sign)


def search_children(
    shop: Workshop,
    tally: Tally | None,
    worker: int,
    children: tuple[Branch, Branch],
    groups: Groups,
    is_built: bool,
    best: Array,
) -> None:
    """Set each child's `best` among some groups, whose parent's sums become the large child's."""
    (small, large), gradients = children, shop.growth.gradients
    entries, n_children = entries_of(gradients, small, small.depth), 1 + int(large.node >= 0)
    n_thin, first = count_thin(shop, children), groups.first
    best[0] = best[1] = no_split()
    for child in range(n_thin):
        best[child] = _search_thin(shop, worker, large if child else small, groups)
    while first < groups.stop and n_thin < n_children:
        slab = slab_from(shop.layout, first, groups.stop)
        if n_thin:
            scratch = Scratch(shop.scratch.packed[worker], shop.scratch.block[worker])
            values = gradients.unrounded(small.output)
            shop.layout.remove_rows(slab, entries, values, scratch, shop.pool[large.slot])
        elif not is_built:
            build_slab(shop, tally, worker, small.output, entries, slab, small.slot)
        for child in range(n_thin, n_children):
            if child and not n_thin:
                add_slot(shop, tally, large.slot, small.slot, slab, -1)
            branch = large if child else small
            best[child] = _search_slab(shop, tally, worker, branch, slab, best[child])
        first = slab.stop


def grow_subtree(
    task: int,
    worker: int,
    shop: Workshop,
    tally: Tally | None,
    parents: Array,
    stacks: Array,
    splits: Array,
) -> None:
    """Grow everything below `parents[task]`.

    The worker owns one pool slot for each place on its stack. The smaller child goes first, so the
    stack is no higher than log2(rows).
    """
    growth, stack, best = shop.growth, stacks[worker], splits[worker]
    stack[0], height = parents[task], 1
    groups = Groups(0, len(shop.layout.group_starts) - 1)
    while height:
        height -= 1
        parent = stack[height]
        if parent.depth < 0:
            continue
        middle = partition_branch(shop, parent)
        children = children_of(growth.trees, parent, middle, 0, worker * len(stack) + height)
        search_children(shop, tally, worker, children, groups, False, best)
        for child in range(1, -1, -1):
            branch = children[1] if child else children[0]
            fertile = branch.node >= 0 and settle(growth, branch, best[child])
            stack[height] = branch if fertile else closed_branch()
            height += 1
