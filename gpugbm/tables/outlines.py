"""Making one source of many tables, from an outline of each."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, NoReturn

from gpugbm.tables.crew import ALONE, Crew
from gpugbm.tables.pieces import Pieces
from gpugbm.tables.sources import Source, check_shape


class Outline(NamedTuple):
    name: str  # for messages
    n_rows: int
    n_columns: int
    labels: list[Any] | None
    n_stored: int | None
    n_other_kinds: int


def outline_of(name: str, source: Source) -> Outline:
    return Outline(name, *source[:3], source.n_stored, source.count_other_kinds())


def check_alike(first: Outline, other: Outline) -> None:
    def described(one: Outline) -> str:
        form = "a data frame" if one.labels else "dense" if one.n_stored is None else "sparse"
        return f"{form} with {one.n_columns} columns"

    if described(first) != described(other):
        raise ValueError(
            f"{other.name} is {described(other)}, but {first.name} is {described(first)}"
        )
    if lacking := set(first.labels or ()) - set(other.labels or ()):
        raise ValueError(f"{other.name} lacks the column {min(map(str, lacking))!r}")


def _in_order(source: Source, labels: list[Any] | None) -> Source:
    if source.labels is None or labels is None or source.labels == labels:
        return source
    positions = {label: position for position, label in enumerate(source.labels)}
    return source._replace(labels=labels, column=lambda k: source.column(positions[labels[k]]))


def refuse_pieces(*_: Any) -> NoReturn:
    raise TypeError("this needs a table in memory: give it one batch, or a sample of the rows")


def joined_source(
    outlines: Sequence[Outline],
    own: Iterable[int],
    read: Callable[[], Iterable[Source]],
    crew: Crew = ALONE,
    card: int | None = None,
    folder: str | None = None,
) -> Source:
    """`read` gives the tables that are here: those at the positions `own` in `outlines`."""
    if not outlines:
        raise ValueError("X has no rows")
    first, starts = outlines[0], list(accumulate((one.n_rows for one in outlines), initial=0))
    for other in outlines:
        check_alike(first, other)
    check_shape(shape := (starts[-1], first.n_columns))
    spans = [range(*ends) for ends in pairwise(starts)]
    pieces = Pieces(
        shape,
        [spans[position] for position in own],
        lambda: (_in_order(source, first.labels) for source in read()),
        crew,
        None if first.n_stored is None else sum(one.n_stored or 0 for one in outlines),
        folder,
    )
    n_other_kinds = max(one.n_other_kinds for one in outlines)
    return Source(*shape, first.labels, None, refuse_pieces, card, pieces, n_other_kinds)
