"""The search for a node's best split on the CPU, with a feature in each lane."""

from typing import NamedTuple

from gpugbm.backends.cpu.histogram import LINE, group_cells
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import LANES, Lanes, any_lane, broadcast, load_pairs, select
from gpugbm.maths.candidates import Candidates, Salts, allowed_bins
from gpugbm.maths.categories import category_split
from gpugbm.maths.fixed_point import Scales, Sums
from gpugbm.maths.splits import (
    LAST_BIN,
    NO_MERIT,
    Split,
    beats,
    better_split,
    can_split,
    no_split,
    rank_of,
    split_merit,
    threshold_split,
    unrank,
)


class Search(NamedTuple):
    """What is the same for all of a node's features."""

    candidates: Candidates
    salts: Salts
    scales: Scales
    scratch: Array  # the lanes' allowed bins, then the order of a feature's categories


def _sum_bins(cells: Array, lane: int, first: int, stop: int) -> Sums:
    gradient = hessian = 0
    for line in range(first, stop):
        gradient += cells[line * LINE + 2 * lane]
        hessian += cells[line * LINE + 2 * lane + 1]
    return Sums(gradient, hessian)


def _scan(
    cells: Array,
    left: tuple[Lanes, Lanes],
    allowed: tuple[Lanes, Lanes],
    total: Sums,
    scales: Scales,
) -> tuple[Lanes, Lanes]:
    """Each lane's best merit and its bin, as value bins join the given left sums one by one."""
    (gradient, hessian), best, best_bin = left, broadcast(NO_MERIT), broadcast(0)
    for line in range(1, len(cells) // LINE):
        gradients, hessians = load_pairs(cells[line * LINE : len(cells)])
        gradient, hessian = gradient + gradients, hessian + hessians
        merit = split_merit(gradient, hessian, total, scales)
        better = (merit > best) & (line >= allowed[0]) & (allowed[1] >= line)
        best, best_bin = select(better, merit, best), select(better, line, best_bin)
    return best, best_bin


def _restrict(search: Search, cells: Array, group: int, total: Sums) -> tuple[int, Split]:
    """Note each lane's allowed bins. Returns the highest, and the best categorical split."""
    scratch, highest, best = search.scratch, 0, no_split()
    for lane in range(LANES):
        feature = group * LANES + lane
        low, high = allowed_bins(search.candidates, feature, search.salts)
        if high and search.candidates.categorical[feature]:
            own, order = cells[2 * lane : len(cells)], scratch[LINE : len(scratch)]
            split = category_split(
                own, LINE, search.candidates, feature, total, search.scales, order
            )
            best, high = better_split(best, split), 0
        scratch[2 * lane], scratch[2 * lane + 1] = low, high
        highest = max(highest, min(high, search.candidates.n_bins[feature] - 1) if high else 0)
    return highest, best


def best_split(
    search: Search, group_starts: Array, histogram: Array, first: int, stop: int
) -> Split:
    """The best split among the groups from `first` to before `stop`."""
    cells = group_cells(group_starts, histogram, first, first + 1)
    total = _sum_bins(cells, 0, 0, len(cells) // LINE)
    merit, rank, best = NO_MERIT, 0, no_split()
    if not can_split(total.hessian, search.scales):
        return best
    for group in range(first, stop):
        cells = group_cells(group_starts, histogram, group, group + 1)
        allowed = broadcast(1), broadcast(LAST_BIN)
        if not search.candidates.unrestricted:
            highest, by_category = _restrict(search, cells, group, total)
            best, allowed = better_split(best, by_category), load_pairs(search.scratch)
            cells = cells[0 : (highest + 1) * LINE]
        gradients, hessians = load_pairs(cells)  # of the missing rows
        for missing_left in range(1 + int(any_lane((gradients | hessians) != 0))):
            left = gradients * missing_left, hessians * missing_left
            merits, last_bins = _scan(cells, left, allowed, total, search.scales)
            if any_lane(merits >= merit):
                for lane in range(LANES):
                    candidate = rank_of(group * LANES + lane, missing_left, last_bins[lane])
                    if beats(merits[lane], candidate, merit, rank):
                        merit, rank = merits[lane], candidate
    if not beats(merit, rank, best.merit, best.rank):
        return best
    feature, missing_left, last_bin = unrank(rank)
    cells = group_cells(group_starts, histogram, feature // LANES, feature // LANES + 1)
    left_sums = _sum_bins(cells, feature % LANES, 1 - missing_left, last_bin + 1)
    return threshold_split(merit, rank, left_sums, _sum_bins(cells, feature % LANES, 0, 1), total)
