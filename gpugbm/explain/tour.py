"""Exact TreeSHAP for some rows, in one tour of each tree, on either device.

Let each player be known with chance t. A leaf is then reached with chance C(t), the product over
its path's players of f = z(1 - t) + o·t, where z is the player's share and o is 1 if the row takes
all its edges. A Shapley value is the integral over t of the slope in that player's own chance:

    φ = Σ value ∫ C(t) · (o - z) / f dt.

The integrand is a polynomial, so Gauss-Legendre points give it exactly. C starts as a point's
weight, and going down an edge multiplies it. Coming back up, the leaves below the edge are summed
in H, and the player is credited with H times the change that the edge made to (o - z) / f. Two such
changes give an interaction.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select, shared_array
from gpugbm.explain.moves import (
    Branch,
    Rows,
    cross_to_second,
    enter_first,
    interact,
    leave_second,
    sweep,
    visit_two_leaves,
)
from gpugbm.explain.terms import LEAVES_HERE, LEFT_EARLIER, TAKES_ALL
from gpugbm.forest import Routes, follow, probe_key


class Tour(NamedTuple):
    routes: Routes  # its values are (nodes, width)
    edges: Array
    points: Array  # (2, points): t, and its weight
    table: Array | None  # see `tabulate_terms`
    n_outputs: int


class GlobalStacks(NamedTuple):
    """Where `Rows` keeps its arrays, for each tile."""

    stacks: Array
    standings: Array

    def stack_of(self, tile: int) -> Array:
        return self.stacks[tile]

    def standings_of(self, tile: int) -> Array:
        return self.standings[tile]


class SharedStacks(NamedTuple):
    """The same in a GPU's shared memory, where a block has one tile."""

    stack_bytes: int
    n_bytes: int

    def stack_of(self, tile: int) -> Array:
        return shared_array(np.float64, self.stack_bytes // 8)

    def standings_of(self, tile: int) -> Array:
        return shared_array(np.uint8, self.n_bytes)[self.stack_bytes : self.n_bytes]


class Tiles(NamedTuple):
    """Each array starts with an axis over the tiles, and ends with one over a tile's rows."""

    keys: Array  # (probes,)
    credits: Array  # (outputs, players)
    pairs: Array | None  # (outputs, players, players)
    stacks: GlobalStacks | SharedStacks


def _branch(tour: Tour, node: int, part: int) -> Branch:
    is_leaf = tour.routes.forks[node].left == node
    return Branch(node, tour.edges[node], select(is_leaf, tour.routes.values[node, part], 1.0))


def _note_standings(tour: Tour, split: int, rows: Rows, keys: Array) -> None:
    """To the edges below a split."""
    fork = tour.routes.forks[split]
    edge, own_keys = tour.edges[fork.left], keys[fork.probe]
    firsts, seconds = rows.standings_at(edge.line), rows.standings_at(edge.line + 1)
    earlier = rows.standings_at(edge.earlier)
    for row in range(rows.first, rows.stop):
        goes_left, is_here = follow(fork, own_keys[row]) == fork.left, earlier[row] == TAKES_ALL
        firsts[row] = select(is_here, select(goes_left, TAKES_ALL, LEAVES_HERE), LEFT_EARLIER)
        seconds[row] = select(is_here, select(goes_left, LEAVES_HERE, TAKES_ALL), LEFT_EARLIER)


def _go_down(
    tour: Tour, node: int, part: int, rows: Rows, keys: Array, credits: Array, pairs: Array | None
) -> int:
    """Through first children, as far as a node whose H is known."""
    forks = tour.routes.forks
    while forks[node].left != node:
        _note_standings(tour, node, rows, keys)
        left = forks[node].left
        first, second = _branch(tour, left, part), _branch(tour, left + 1, part)
        if pairs is None and forks[left].left == left and forks[left + 1].left == left + 1:
            sweep(visit_two_leaves, first, second, rows, credits[first.edge.player], tour.table)
            break
        sweep(enter_first, first, first, rows, None, tour.table)
        node = left
    return node


def _credit_pairs(tour: Tour, own: Branch, rows: Rows, pairs: Array) -> None:
    """With each edge above it. A pair is credited at one of its two places, and in full."""
    above = _branch(tour, own.edge.parent, 0)
    while above.edge.line:
        if above.edge.player != own.edge.player:
            sweep(interact, own, above, rows, pairs[own.edge.player, above.edge.player], tour.table)
        above = _branch(tour, above.edge.parent, 0)


def _go_up(
    tour: Tour,
    node: int,
    part: int,
    rows: Rows,
    credits: Array,
    pairs: Array | None,
    place: tuple[int, int],
) -> int:
    """From a node whose H is known, to the next second child or else to the root."""
    while tour.edges[node].line:
        own = _branch(tour, node, part)
        out = credits[own.edge.player]
        if pairs is not None:
            _credit_pairs(tour, own, rows, pairs[place])
        if own.edge.line & 1 == 0:
            sweep(cross_to_second, own, _branch(tour, node + 1, part), rows, out, tour.table)
            return node + 1
        sweep(leave_second, own, own, rows, out, tour.table)
        node = own.edge.parent
    return node


def _tour_tree(
    tour: Tour, root: int, part: int, rows: Rows, tiles: Tiles, place: tuple[int, int]
) -> None:
    for point in range(tour.points.shape[1]):
        chances, weight = rows.stack_at(0, point), tour.points[1, point]
        for row in range(rows.first, rows.stop):
            chances[row] = weight
    node, keys, credits = root, tiles.keys[place[0]], tiles.credits[place]
    while True:
        node = _go_down(tour, node, part, rows, keys, credits, tiles.pairs)
        node = _go_up(tour, node, part, rows, credits, tiles.pairs, place)
        if node == root:
            return


def explain_rows(first: int, stop: int, matrix: Any, origin: int, tour: Tour, tiles: Tiles) -> None:
    """Of the rows from `origin + first` on."""
    (tile, begin), routes = divmod(first, tiles.keys.shape[2]), tour.routes
    stacks = tiles.stacks.stack_of(tile), tiles.stacks.standings_of(tile)
    rows = Rows(begin, begin + stop - first, tiles.keys.shape[2], tour.points, *stacks)
    for row in range(rows.first, rows.stop):
        rows.standings[row] = TAKES_ALL  # to no edges
    for index in range(len(routes.probes)):
        probe = routes.probes[index]
        for row in range(rows.first, rows.stop):
            value = matrix.read(origin + first - begin + row, probe.column)
            tiles.keys[tile, index, row] = probe_key(value, probe.mode)
    width, output = routes.values.shape[1], 0
    for tree in range(len(routes.roots)):
        for part in range(width):
            _tour_tree(tour, routes.roots[tree], part, rows, tiles, (tile, output))
            output = output + 1 if output + 1 < tour.n_outputs else 0
