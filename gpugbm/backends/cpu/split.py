"""The search for a node's best split on the CPU, with a feature in each lane."""

from gpugbm.backends.cpu.histogram import LINE, Layout, group_cells
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import LANES, Lanes, any_lane, broadcast, load_pairs, select
from gpugbm.maths.fixed_point import Scales, Sums
from gpugbm.maths.splits import (
    NO_MERIT,
    Split,
    beats,
    can_split,
    make_split,
    no_split,
    rank_of,
    split_merit,
    unrank,
)


def _sum_bins(cells: Array, lane: int, first: int, stop: int) -> Sums:
    gradient = hessian = 0
    for line in range(first, stop):
        gradient += cells[line * LINE + 2 * lane]
        hessian += cells[line * LINE + 2 * lane + 1]
    return Sums(gradient, hessian)


def _scan(
    cells: Array, gradient: Lanes, hessian: Lanes, total: Sums, scales: Scales
) -> tuple[Lanes, Lanes]:
    """Each lane's best merit and its bin, as value bins join the given left sums one by one."""
    best, best_bin = broadcast(NO_MERIT), broadcast(0)
    for line in range(1, len(cells) // LINE):
        gradients, hessians = load_pairs(cells[line * LINE : len(cells)])
        gradient, hessian = gradient + gradients, hessian + hessians
        merit = split_merit(gradient, hessian, total, scales)
        better = merit > best
        best, best_bin = select(better, merit, best), select(better, line, best_bin)
    return best, best_bin


def best_split(layout: Layout, histogram: Array, first: int, stop: int, scales: Scales) -> Split:
    """The best split among the groups from `first` to before `stop`."""
    cells = group_cells(layout, histogram, first, first + 1)
    total = _sum_bins(cells, 0, 0, len(cells) // LINE)
    if not can_split(total.hessian, scales):
        return no_split()
    merit, rank = NO_MERIT, 0
    for group in range(first, stop):
        cells = group_cells(layout, histogram, group, group + 1)
        gradients, hessians = load_pairs(cells)  # of the missing rows
        for missing_left in range(1 + int(any_lane((gradients | hessians) != 0))):
            start = gradients * missing_left, hessians * missing_left
            merits, last_bins = _scan(cells, start[0], start[1], total, scales)
            if any_lane(merits >= merit):
                for lane in range(LANES):
                    candidate = rank_of(group * LANES + lane, missing_left, last_bins[lane])
                    if beats(merits[lane], candidate, merit, rank):
                        merit, rank = merits[lane], candidate
    if merit == NO_MERIT:
        return no_split()
    feature, missing_left, last_bin = unrank(rank)
    cells = group_cells(layout, histogram, feature // LANES, feature // LANES + 1)
    left = _sum_bins(cells, feature % LANES, 1 - missing_left, last_bin + 1)
    return make_split(merit, rank, left, _sum_bins(cells, feature % LANES, 0, 1), total)
