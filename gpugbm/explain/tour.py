"""Exact TreeSHAP for some rows, in one tour of each tree, on either device.

Let each player be known with chance t. A leaf is then reached with chance C(t), the product over
its path's players of f = z(1 - t) + o·t, where z is the player's share and o is 1 if the row takes
all its edges. A Shapley value is the integral over t of the slope in that player's own chance:

    φ = Σ value ∫ C(t) · (o - z) / f dt.

The integrand is a polynomial, so Gauss-Legendre points give it exactly. Going down an edge
multiplies C; coming back up, the leaves below it are summed in H, and the player is credited with
H times the change that the edge made to (o - z) / f. Two such changes give an interaction.
"""

from typing import Any, NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select
from gpugbm.explain.edges import Edge
from gpugbm.forest import Routes, follow, probe_key

# How a row stands to the edges of one player, up to and with the latest.
TAKES_ALL, LEAVES_HERE, LEFT_EARLIER = range(3)


class Tour(NamedTuple):
    routes: Routes  # its values are (nodes, width)
    edges: Array
    points: Array  # (2, points): t, and its weight
    n_outputs: int


class Tiles(NamedTuple):
    """Each array ends with an axis over a tile's rows, and starts with one over the tiles."""

    keys: Array  # (probes,)
    standings: Array  # (depths,)
    chances: Array  # (depths, points): C
    sums: Array  # (depths, points): H
    credits: Array  # (outputs, players)


class Rows(NamedTuple):
    """Some rows of one tile, and that tile's part of `Tiles`."""

    first: int
    stop: int
    keys: Array
    standings: Array
    chances: Array
    sums: Array


def _by_standing(standing: int, values: tuple[float, float, float]) -> float:
    leaves = select(standing == LEAVES_HERE, values[1], values[2])
    return select(standing == TAKES_ALL, values[0], leaves)


def _factors(edge: Edge, t: float) -> tuple[float, float, float]:
    """What the edge multiplies C by."""
    unknown, inverse = (
        edge.own_share * edge.earlier_share * (1.0 - t),
        1.0 / (edge.earlier_share * (1.0 - t) + t),
    )
    return (unknown + t) * inverse, unknown * inverse, edge.own_share


def _slopes(edge: Edge, t: float, weight: float) -> tuple[float, float, float]:
    """What it adds to (o - z) / f, times a weight."""
    share, earlier = edge.own_share * edge.earlier_share, edge.earlier_share
    before = (1.0 - earlier) / (earlier * (1.0 - t) + t)
    taken = (1.0 - share) / (share * (1.0 - t) + t)
    return weight * (taken - before), weight * (-1.0 / (1.0 - t) - before), 0.0


def _go_down(tour: Tour, node: int, part: int, rows: Rows) -> None:
    edge = tour.edges[node]
    fork, own, earlier = (
        tour.routes.forks[edge.parent],
        rows.standings[edge.depth],
        rows.standings[edge.earlier],
    )
    keys, is_leaf = rows.keys[fork.probe], tour.routes.forks[node].left == node
    for row in range(rows.first, rows.stop):
        standing = select(follow(fork, keys[row]) == node, TAKES_ALL, LEAVES_HERE)
        own[row] = select(earlier[row] == TAKES_ALL, standing, LEFT_EARLIER)
    for point in range(tour.points.shape[1]):
        (taken, left, gone), above = (
            _factors(edge, tour.points[0, point]),
            rows.chances[edge.depth - 1, point],
        )
        value = tour.routes.values[node, part] if is_leaf else 1.0
        factors = taken * value, left * value, gone * value
        out = rows.sums[edge.depth, point] if is_leaf else rows.chances[edge.depth, point]
        for row in range(rows.first, rows.stop):
            out[row] = above[row] * _by_standing(own[row], factors)


def _credit_pairs(tour: Tour, edge: Edge, rows: Rows, pairs: Array) -> None:
    """With each edge above it. A pair is credited at one of its two places, and in full."""
    above, own = tour.edges[edge.parent], rows.standings[edge.depth]
    while above.depth:
        theirs, out = rows.standings[above.depth], pairs[edge.player, above.player]
        for point in range(tour.points.shape[1] if above.player != edge.player else 0):
            t, sums = tour.points[0, point], rows.sums[edge.depth, point]
            first, second = _slopes(edge, t, tour.points[1, point]), _slopes(above, t, 1.0)
            for row in range(rows.first, rows.stop):
                out[row] += (
                    sums[row] * _by_standing(own[row], first) * _by_standing(theirs[row], second)
                )
        above = tour.edges[above.parent]


def _go_up(tour: Tour, edge: Edge, is_first: bool, rows: Rows, credits: Array) -> None:
    own, out = rows.standings[edge.depth], credits[edge.player]
    for point in range(tour.points.shape[1]):
        slopes = _slopes(edge, tour.points[0, point], tour.points[1, point])
        sums, above = rows.sums[edge.depth, point], rows.sums[edge.depth - 1, point]
        for row in range(rows.first, rows.stop):
            total = sums[row]
            out[row] += total * _by_standing(own[row], slopes)
            above[row] = total if is_first else above[row] + total


def _tour_tree(
    tour: Tour,
    root: int,
    part: int,
    rows: Rows,
    credits: Array,
    pairs: Array | None,
    place: tuple[int, int],
) -> None:
    forks, node = tour.routes.forks, tour.routes.forks[root].left
    while node != root:
        _go_down(tour, node, part, rows)
        if forks[node].left != node:
            node = forks[node].left
            continue
        is_first = False
        while node != root and not is_first:
            edge = tour.edges[node]
            is_first = forks[edge.parent].left == node
            _go_up(tour, edge, is_first, rows, credits)
            if pairs is not None:
                _credit_pairs(tour, edge, rows, pairs[place])
            node = node + 1 if is_first else edge.parent


def explain_rows(
    first: int, stop: int, matrix: Any, origin: int, tour: Tour, tiles: Tiles, pairs: Array | None
) -> None:
    """Of the rows from `origin + first` on. `pairs` is (tiles, outputs, players, players, rows)."""
    (tile, begin), routes = divmod(first, tiles.keys.shape[2]), tour.routes
    end = begin + stop - first
    rows = Rows(
        begin, end, tiles.keys[tile], tiles.standings[tile], tiles.chances[tile], tiles.sums[tile]
    )
    for index in range(len(routes.probes)):
        probe = routes.probes[index]
        for row in range(begin, end):
            value = matrix.read(origin + first - begin + row, probe.column)
            rows.keys[index, row] = probe_key(value, probe.mode)
    width, output = routes.values.shape[1], 0
    for tree in range(len(routes.roots)):
        for part in range(width):
            credits = tiles.credits[tile, output]
            _tour_tree(tour, routes.roots[tree], part, rows, credits, pairs, (tile, output))
            output = output + 1 if output + 1 < tour.n_outputs else 0
