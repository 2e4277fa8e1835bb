"""What an edge does to a row's chance, and to its player's credit. `tour` has the derivation."""

from typing import NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select
from gpugbm.explain.edges import Edge

# How a row stands to the edges of one player, up to and with the latest.
TAKES_ALL, LEAVES_HERE, LEFT_EARLIER = STANDINGS = range(3)


class Term(NamedTuple):
    factor: float  # what the edge multiplies C by
    slope: float  # what it adds to (o - z) / f


def terms_at(edge: Edge, t: float) -> tuple[Term, Term, Term]:
    """For each standing."""
    share, earlier = edge.own_share * edge.earlier_share, edge.earlier_share
    unknown, inverse = share * (1.0 - t), 1.0 / (earlier * (1.0 - t) + t)
    before = (1.0 - earlier) * inverse
    return (
        Term((unknown + t) * inverse, (1.0 - share) / (unknown + t) - before),
        Term(unknown * inverse, -1.0 / (1.0 - t) - before),
        Term(edge.own_share, 0.0),
    )


def _by_standing(standing: int, takes: float, leaves: float, left: float) -> float:
    return select(standing == TAKES_ALL, takes, select(standing == LEAVES_HERE, leaves, left))


def term_for(standing: int, terms: tuple[Term, Term, Term]) -> Term:
    takes, leaves, left = terms
    return Term(
        _by_standing(standing, takes.factor, leaves.factor, left.factor),
        _by_standing(standing, takes.slope, leaves.slope, left.slope),
    )


def tabulate_terms(_: int, cell: int, edges: Array, points: Array, table: Array) -> None:
    """`table` is (nodes, points, standings)."""
    node, point = divmod(cell, table.shape[1])
    out = table[node, point]
    out[TAKES_ALL], out[LEAVES_HERE], out[LEFT_EARLIER] = terms_at(edges[node], points[0, point])
