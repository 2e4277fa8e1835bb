"""The moves of a tour, and the loops that make one for every row and point.

A row has one number on its *stack* for each depth and point. It is a node's C until the tour
crosses to the node's second child, and the node's H, as far as that is summed, from then on.
A move works on the numbers of a split (`upper`) and of its child, and returns a credit.
"""

from typing import Any, NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.explain.edges import Edge
from gpugbm.explain.terms import Term, term_for, terms_at


class Rows(NamedTuple):
    """Some rows of one tile. Both arrays are flat, and made of *lines* over the tile's rows."""

    first: int
    stop: int
    width: int
    points: Array  # (2, points): t, and its weight
    stack: Array  # a line for each depth and point
    standings: Array  # a line for each `Edge.line`

    def stack_at(self, depth: int, point: int) -> Array:
        start = (depth * self.points.shape[1] + point) * self.width
        return self.stack[start : start + self.width]

    def standings_at(self, line: int) -> Array:
        return self.standings[line * self.width : (line + 1) * self.width]


class Branch(NamedTuple):
    node: int
    edge: Edge
    value: float  # 1 at a split


class Move(NamedTuple):
    """One row's view of two branches, at one point."""

    first: Term
    second: Term
    first_value: float
    second_value: float
    upper: Array
    lower: Array


def enter_first(move: Move, row: int) -> float:
    move.lower[row] = move.upper[row] * move.first.factor * move.first_value
    return 0.0


def cross_to_second(move: Move, row: int) -> float:
    chance, total = move.upper[row], move.lower[row]
    move.upper[row], move.lower[row] = total, chance * move.second.factor * move.second_value
    return total * move.first.slope


def leave_second(move: Move, row: int) -> float:
    total = move.lower[row]
    move.upper[row] += total
    return total * move.second.slope


def visit_two_leaves(move: Move, row: int) -> float:
    """The three moves above in one, which needs no `lower`."""
    first = move.upper[row] * move.first.factor * move.first_value
    second = move.upper[row] * move.second.factor * move.second_value
    move.upper[row] = first + second
    return first * move.first.slope + second * move.second.slope


def interact(move: Move, row: int) -> float:
    """Of the first branch with the second, which is somewhere above it."""
    return move.lower[row] * move.first.slope * move.second.slope


def _for_many_rows(make: Any, first: Branch, second: Branch, rows: Rows, out: Array | None) -> None:
    """The rows share each point's divisions, and fill a CPU's vectors."""
    firsts, seconds = rows.standings_at(first.edge.line), rows.standings_at(second.edge.line)
    for point in range(rows.points.shape[1]):
        t, depth = rows.points[0, point], first.edge.line >> 1
        first_terms, second_terms = terms_at(first.edge, t), terms_at(second.edge, t)
        upper, lower = rows.stack_at(depth - 1, point), rows.stack_at(depth, point)
        for row in range(rows.first, rows.stop):
            one, other = term_for(firsts[row], first_terms), term_for(seconds[row], second_terms)
            credit = make(Move(one, other, first.value, second.value, upper, lower), row)
            if out is not None:
                out[row] += credit


def _for_one_row(
    make: Any, first: Branch, second: Branch, rows: Rows, out: Array | None, table: Array
) -> None:
    """A GPU's thread looks its terms up, and keeps its standings and its credit in registers."""
    firsts, seconds = rows.standings_at(first.edge.line), rows.standings_at(second.edge.line)
    row, depth = rows.first, first.edge.line >> 1
    first_standing, second_standing = firsts[row], seconds[row]
    credit = 0.0 if out is None else out[row]
    for point in range(rows.points.shape[1]):
        one = table[first.node, point, first_standing]
        other = table[second.node, point, second_standing]
        upper, lower = rows.stack_at(depth - 1, point), rows.stack_at(depth, point)
        credit += make(Move(one, other, first.value, second.value, upper, lower), row)
    if out is not None:
        out[row] = credit


def sweep(
    make: Any, first: Branch, second: Branch, rows: Rows, out: Array | None, table: Array | None
) -> None:
    """Make a move, and add its credits to `out`. With a table, `rows` must be a single row."""
    if table is None:
        _for_many_rows(make, first, second, rows, out)
    else:
        _for_one_row(make, first, second, rows, out, table)
