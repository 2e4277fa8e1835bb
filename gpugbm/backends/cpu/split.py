"""The search for a node's best split on the CPU.

A *run* is the thresholds of one feature, with its missing rows on one side. Runs wait in a queue
until there is one for each lane. They are first cut down to where their ceilings leave a chance.
"""

from typing import Any, NamedTuple

from gpugbm.backends.cpu.bins import GROUP, SLAB_GROUPS
from gpugbm.backends.cpu.ceilings import (
    CHUNKS,
    Gauge,
    fill_ceilings,
    gauge_of,
    lane_of,
    promising_bins,
    set_ceiling,
)
from gpugbm.backends.cpu.histogram import LINE, first_cell, group_cells, sum_bins
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    LANES,
    Lanes,
    any_lane,
    broadcast,
    load_lanes,
    load_pairs,
    select,
)
from gpugbm.maths.candidates import Candidates, Salts, allowed_bins
from gpugbm.maths.categories import ORDER_WORDS, category_split
from gpugbm.maths.counts import Census, counted_range
from gpugbm.maths.fixed_point import Sums
from gpugbm.maths.splits import (
    NO_MERIT,
    Split,
    beats,
    better_split,
    can_split,
    no_split,
    rank_of,
    threshold_split,
    unrank,
)

# The queue, a word for each lane: a run's first cell, rank, length, direction and earlier sums.
CELL, RANK, LENGTH, DIRECTION, GRADIENT, HESSIAN, QUEUE_WORDS = range(0, 7 * LANES, LANES)
SCRATCH_WORDS = 8 * LANES + ORDER_WORDS
CEILINGS_SHAPE = SLAB_GROUPS, CHUNKS + 1, GROUP
HOPE = 0.97  # the best merit is seldom less than this share of the highest ceiling


class Search(NamedTuple):
    """What is the same for all of a node's features."""

    candidates: Candidates
    salts: Salts
    judge: Any
    starts: Array  # each group's first line
    order: Array  # the feature at each position
    scratch: Array  # the queue, then the order of a feature's categories
    ceilings: Array  # float32, of CEILINGS_SHAPE
    largest_sum: float  # of the node's gradients


class Leader(NamedTuple):
    merit: float
    rank: int
    cell: int  # of the left side's last bin


def searched_bins(search: Search, feature: int) -> tuple[int, int]:
    low, high = allowed_bins(search.candidates, feature, search.salts)
    return low, high * int(search.judge.allows(feature))


def _queued(queue: Array, field: int) -> Lanes:
    return load_lanes(queue[field : len(queue)])


def _scan(histogram: Array, queue: Array, judge: Any, leader: Leader) -> Leader:
    """Try every threshold of the queued runs, and empty the queue.

    A short run reads on while the longest lasts, so the pool has a group's room after its end.
    """
    cells, lengths, longest = _queued(queue, CELL), _queued(queue, LENGTH), 0
    for lane in range(LANES):
        longest, queue[LENGTH + lane] = max(longest, lengths[lane]), 0
    gradient, hessian = _queued(queue, GRADIENT), _queued(queue, HESSIAN)
    best, best_left, bar = broadcast(NO_MERIT), lengths, broadcast(leader.merit)
    directions = _queued(queue, DIRECTION)
    for step in range(longest):
        gradients, hessians = load_pairs(histogram, cells, step * LINE)
        gradient, hessian = gradient + gradients, hessian + hessians
        if any_lane(judge.may_reach(gradient, hessian, directions, bar)):
            left = lengths - step  # thresholds to go
            merit = select(left > 0, judge.merit(gradient, hessian, directions), NO_MERIT)
            best, best_left = (
                select(merit > best, merit, best),
                select(merit > best, left, best_left),
            )
            bar = select(best > bar, best, bar)
    if any_lane(best >= leader.merit):
        ranks = _queued(queue, RANK) + lengths - best_left
        for lane in range(LANES):
            if lengths[lane] and beats(best[lane], ranks[lane], leader.merit, leader.rank):
                leader = Leader(
                    best[lane], ranks[lane], cells[lane] + (lengths[lane] - best_left[lane]) * LINE
                )
    return leader


def _enqueue(
    queue: Array, lane: int, histogram: Array, missing_cell: int, rank: int, last_bin: int
) -> None:
    _, missing_left, first_bin = unrank(rank)
    before = sum_bins(
        histogram, missing_cell + (1 - missing_left) * LINE, first_bin - 1 + missing_left
    )
    queue[CELL + lane], queue[RANK + lane] = missing_cell + first_bin * LINE, rank
    queue[LENGTH + lane] = last_bin - first_bin + 1
    queue[GRADIENT + lane], queue[HESSIAN + lane] = before


def _has_missing(histogram: Array, cell: int) -> bool:
    return histogram[cell] | histogram[cell + 1] != 0


def _outline_group(search: Search, histogram: Array, gauge: Gauge, group: int) -> float:
    """Fill in a group's ceilings; return the highest of a feature that has thresholds to try."""
    ceilings, lanes, n_sides = search.ceilings[group % SLAB_GROUPS], 0, 0
    for position in range(group * GROUP, min((group + 1) * GROUP, len(search.order))):
        feature = search.order[position]
        if not search.candidates.categorical[feature] and searched_bins(search, feature)[1]:
            any_missing = _has_missing(histogram, first_cell(search.starts, position))
            lanes, n_sides = lanes | 1 << lane_of(position), max(n_sides, 1 + int(any_missing))
    cells, top = group_cells(search.starts, histogram, group, group + 1), NO_MERIT
    fill_ceilings(cells, n_sides, gauge, ceilings)
    for lane in range(GROUP):
        top = max(top, select(lanes >> lane & 1 != 0, ceilings[CHUNKS, lane], NO_MERIT))
    return top * gauge.to_merit


def _hopeful_bins(search: Search, gauge: Gauge, position: int, bar: float) -> tuple[int, int]:
    feature, group = search.order[position], position // GROUP
    ceilings = search.ceilings[group % SLAB_GROUPS]
    n_lines = search.starts[group + 1] - search.starts[group]
    first, last = promising_bins(ceilings, n_lines, lane_of(position), gauge, bar)
    if first > last or search.candidates.categorical[feature]:
        return 1, 0
    low, high = searched_bins(search, feature)
    return max(first, low), min(last, high)


def _try_thresholds(
    search: Search,
    histogram: Array,
    census: Census | None,
    gauge: Gauge,
    positions: tuple[int, int],
    bar: float,
    leader: Leader,
) -> Leader:
    """Of all those that may reach `bar`."""
    queue, n_queued = search.scratch, 0
    for lane in range(LANES):
        queue[CELL + lane] = queue[LENGTH + lane] = 0
    for position in range(positions[0], positions[1]):
        low, high = _hopeful_bins(search, gauge, position, bar)
        if low > high:
            continue
        feature, cell = search.order[position], first_cell(search.starts, position)
        n_bins = search.candidates.n_bins[feature]
        for missing_left in range(1 + int(_has_missing(histogram, cell))):
            begin, end = 1, n_bins - 1
            if census is not None:
                begin, end = counted_range(histogram, census, cell, LINE, n_bins, missing_left)
            begin, end = max(begin, low), min(end, high)
            if begin <= end:
                rank = rank_of(feature, missing_left, begin)
                _enqueue(queue, n_queued, histogram, cell, rank, end)
                queue[DIRECTION + n_queued] = search.judge.direction(feature)
                n_queued = (n_queued + 1) % LANES
                if n_queued == 0:
                    leader = _scan(histogram, queue, search.judge, leader)
    return _scan(histogram, queue, search.judge, leader)


def _best_threshold(
    search: Search, histogram: Array, census: Census | None, first: int, stop: int, bar: float
) -> Leader:
    # A lone random threshold is quicker to try than to bound.
    is_bounded = not search.candidates.random_thresholds
    gauge, leader = gauge_of(search.judge, search.largest_sum, is_bounded), Leader(NO_MERIT, 0, 0)
    while first < stop:
        end, hope = min(first + SLAB_GROUPS, stop), NO_MERIT
        for group in range(first, end if gauge.to_merit else first):
            hope = max(hope, HOPE * _outline_group(search, histogram, gauge, group))
        positions = first * GROUP, min(end * GROUP, len(search.order))
        while True:
            tried = max(hope, bar)
            leader = _try_thresholds(search, histogram, census, gauge, positions, tried, leader)
            bar, hope = max(bar, leader.merit), NO_MERIT
            if bar >= tried:
                break
        first = end
    return leader


def _best_set(
    search: Search, histogram: Array, census: Census | None, first: int, stop: int, bar: float
) -> Split:
    best = no_split()
    for position in range(first * GROUP, min(stop * GROUP, len(search.order))):
        feature, cell = search.order[position], first_cell(search.starts, position)
        if search.candidates.categorical[feature] and searched_bins(search, feature)[1]:
            split = set_split(search, histogram, census, cell, LINE, feature, max(bar, best.merit))
            best = better_split(best, split)
    return best


def set_split(
    search: Search,
    histogram: Array,
    census: Census | None,
    cell: int,
    stride: int,
    feature: int,
    bar: float,
) -> Split:
    """A categorical feature's best split, or none if that cannot reach `bar`."""
    candidates, judge, cells = search.candidates, search.judge, histogram[cell : len(histogram)]
    if set_ceiling(cells, stride, candidates.n_bins[feature], judge) < bar:
        return no_split()
    order = search.scratch[QUEUE_WORDS : len(search.scratch)]
    return category_split(histogram, census, cell, stride, candidates, feature, judge, order)


def node_total(starts: Array, histogram: Array, group: int) -> Sums:
    """Every feature's bins add up to it."""
    return sum_bins(histogram, starts[group] * LINE, starts[group + 1] - starts[group])


def best_split(
    search: Search, histogram: Array, census: Census | None, first: int, stop: int, bar: float
) -> Split:
    """The best split among some groups of features. One below `bar` in merit may be missed."""
    if not can_split(search.judge.total.hessian, search.judge.scales):
        return no_split()
    merit, rank, last_cell = _best_threshold(search, histogram, census, first, stop, bar)
    by_set = _best_set(search, histogram, census, first, stop, max(bar, merit))
    if not beats(merit, rank, by_set.merit, by_set.rank):
        return by_set
    _, missing_left, last_bin = unrank(rank)
    cell = last_cell - last_bin * LINE
    left = sum_bins(histogram, cell + (1 - missing_left) * LINE, last_bin + missing_left)
    return threshold_split(merit, rank, left, sum_bins(histogram, cell, 1), search.judge.total)
