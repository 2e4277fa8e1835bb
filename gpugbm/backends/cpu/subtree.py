"""One thread grows a whole subtree, depth first, which keeps its rows and histograms in cache."""

from typing import NamedTuple

from gpugbm.backends.cpu.counts import add_counts, group_counts
from gpugbm.backends.cpu.histogram import Scratch, add_cells, group_cells
from gpugbm.backends.cpu.layouts import Layout, groups_of, slab_count
from gpugbm.backends.cpu.partition import partition_node
from gpugbm.backends.cpu.split import Search, best_split, node_total
from gpugbm.backends.cpu.thin import Sheet, list_rows, sheet_of
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Growth
from gpugbm.backends.trees import Trees, apply_split
from gpugbm.compiler.arguments import Array
from gpugbm.maths.candidates import Salts
from gpugbm.maths.counts import Tally, census_of
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.splits import Split, better_split, can_split, no_split

NO_NODE = -1


class Branch(NamedTuple):
    """A node with its stretch of the entries and its histogram's slot in the pool."""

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
    least_entries: int  # a node with fewer cannot split
    sheets: Sheet
    thin_limit: int  # -1 if every node needs a histogram


def entries_of(gradients: Gradients, branch: Branch, depth: int) -> Array:
    return gradients.entries[depth & 1, branch.output][branch.begin : branch.end]


def children_of(
    trees: Trees, parent: Branch, middle: int, lead: int, slot: int
) -> tuple[Branch, Branch]:
    """The child with fewer rows, in `slot`, and the other, which takes over the parent's slot.

    `lead` is how many more of the other workers' rows go left than right.
    """
    output, node, depth, begin, end, inherited = parent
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
    gradients, node = shop.growth.gradients, shop.growth.trees.nodes[parent.output, parent.node]
    source, target = (
        entries_of(gradients, parent, parent.depth),
        entries_of(gradients, parent, parent.depth + 1),
    )
    n_rows = gradients.entries.shape[2]
    return parent.begin + partition_node(source, shop.layout.bins, node, n_rows, target)


def build_slab(
    shop: Workshop,
    tally: Tally | None,
    worker: int,
    output: int,
    entries: Array,
    slab: int,
    slot: int,
) -> None:
    """Set one slab of a histogram to the sums over `entries`."""
    gradients, histogram = shop.growth.gradients, shop.pool[slot]
    first, stop = groups_of(shop.layout, slab)
    cells = group_cells(shop.layout.group_starts, histogram, first, stop)
    for index in range(len(cells)):
        cells[index] = 0
    scratch = Scratch(shop.scratch.packed[worker], shop.scratch.block[worker])
    shop.layout.add_rows(slab, entries, gradients.unrounded(output), scratch, histogram)
    if tally is not None:
        counts = group_counts(tally, slot, shop.layout.group_starts, first, stop)
        for index in range(len(counts)):
            counts[index] = 0
        shop.layout.count_rows(slab, entries, scratch, tally.counts[slot])


def _search_of(shop: Workshop, worker: int, branch: Branch, total: Sums) -> Search:
    growth, layout, scratch = shop.growth, shop.layout, shop.search_scratch[worker]
    scales = growth.gradients.scales[branch.output]
    salts = Salts(scales.salt, growth.trees.salts[branch.output, branch.node])
    judge = growth.rules.judge(branch.output, branch.node, total, scales)
    return Search(growth.candidates, salts, judge, layout.group_starts, layout.order, scratch)


def count_thin(shop: Workshop, children: tuple[Branch, Branch]) -> int:
    """0; 1 if the small child is thin; or 2 if both are. A thin node's children are thin too."""
    count = 0
    for child in range(1 + int(children[1].node >= 0)):
        branch = children[1] if child else children[0]
        entries = entries_of(shop.growth.gradients, branch, branch.depth)
        count += int(count == child and shop.layout.is_thin(entries, shop.thin_limit))
    return count


def search_thin(
    shop: Workshop, worker: int, children: tuple[Branch, Branch], n_thin: int, best: Array
) -> None:
    """Set `best` for the thin children. A large one that is not gets its histogram."""
    gradients, sheet = shop.growth.gradients, sheet_of(shop.sheets, worker)
    values = gradients.unrounded(children[0].output)
    for child in range(n_thin):
        branch = children[1] if child else children[0]
        entries = entries_of(gradients, branch, branch.depth)
        if n_thin == 1 and children[1].node >= 0:
            scratch = Scratch(shop.scratch.packed[worker], shop.scratch.block[worker])
            shop.layout.remove_rows(entries, values, scratch, shop.pool[children[1].slot])
        total = list_rows(entries, values, sheet)
        if len(entries) >= shop.least_entries and can_split(total.hessian, values.scales):
            search = _search_of(shop, worker, branch, total)
            best[child] = shop.layout.thin_split(search, sheet, len(entries))


def search_children(
    shop: Workshop,
    tally: Tally | None,
    worker: int,
    children: tuple[Branch, Branch],
    n_thin: int,
    first: int,
    stop: int,
    best: Array,
) -> None:
    """Turn some groups of the parent's histogram into the large child's, and improve on `best`."""
    (small, large), starts = children, shop.layout.group_starts
    for child in range(n_thin, 1 if large.node < 0 else 2):
        branch = large if child else small
        histogram = shop.pool[branch.slot]
        if child and not n_thin:
            built = group_cells(starts, shop.pool[small.slot], first, stop)
            add_cells(group_cells(starts, histogram, first, stop), built, -1)
            if tally is not None:
                add_counts(tally, large.slot, small.slot, starts, first, stop, -1)
        if branch.end - branch.begin < shop.least_entries:
            continue
        search = _search_of(shop, worker, branch, node_total(starts, histogram, stop - 1))
        if tally is None:
            split = best_split(search, histogram, None, first, stop)
        else:
            split = best_split(search, histogram, census_of(tally, branch.slot), first, stop)
        best[child] = better_split(best[child], split)


def grow_subtree(
    task: int,
    worker: int,
    shop: Workshop,
    tally: Tally | None,
    roots: Array,
    stacks: Array,
    splits: Array,
) -> None:
    """Grow everything below `roots[task]`, a node that is already split.

    The worker owns one pool slot for each place on its stack. The smaller child goes first, so the
    stack is no higher than log2(rows).
    """
    growth, stack, best = shop.growth, stacks[worker], splits[worker]
    stack[0], height = roots[task], 1
    while height:
        height -= 1
        parent = stack[height]
        if parent.node == NO_NODE:
            continue
        middle = partition_branch(shop, parent)
        small, large = children_of(growth.trees, parent, middle, 0, worker * len(stack) + height)
        entries = entries_of(growth.gradients, small, small.depth)
        best[0] = best[1] = no_split()
        n_thin = count_thin(shop, (small, large))
        search_thin(shop, worker, (small, large), n_thin, best)
        for slab in range(slab_count(shop.layout) if n_thin < 2 else 0):
            if not n_thin:
                build_slab(shop, tally, worker, small.output, entries, slab, small.slot)
            first, stop = groups_of(shop.layout, slab)
            search_children(shop, tally, worker, (small, large), n_thin, first, stop, best)
        for child in range(1, -1, -1):
            branch = large if child else small
            fertile = settle(growth, branch, best[child])
            stack[height] = branch if fertile else Branch(0, NO_NODE, 0, 0, 0, 0)
            height += 1
