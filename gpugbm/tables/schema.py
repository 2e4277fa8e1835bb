"""What a model knows of its table's columns, and how it turns a table into features.

Each column gives one feature or more, in order.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.tables.encodings import Categories, Moments
from gpugbm.tables.matrix import Columns, Table
from gpugbm.tables.sources import Source


class Transfer(NamedTuple):
    """Encoding is host work, so the categorical columns of a CuPy table go there and back."""

    to_host: Callable[[Array], Array]
    back: Callable[[Array], Array]


@contextmanager
def naming(labels: list[Any] | None, index: int) -> Iterator[None]:
    """Says which column an error is about."""
    column = f"column {str(labels[index]) if labels else index!r}"
    try:
        yield
    except OverflowError:
        raise ValueError(f"{column} has a number too large for a float") from None
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{column} {error}") from None


@dataclass(frozen=True, eq=False)
class Schema:
    n_columns: int
    names: list[str] | None
    encodings: dict[int, Categories | Moments]  # a column that is not here holds numbers

    @property
    def n_features(self) -> int:
        return self.n_columns + sum(one.width - 1 for one in self.encodings.values())

    def column_names(self) -> list[str]:
        return self.names or [f"x{index}" for index in range(self.n_columns)]

    def feature_columns(self) -> np.ndarray:
        """The column that each feature comes from."""
        widths = np.ones(self.n_columns, np.int64)
        widths[list(self.encodings)] = [encoding.width for encoding in self.encodings.values()]
        return np.repeat(np.arange(self.n_columns), widths)

    def _categories(self) -> Iterator[tuple[int, Categories]]:
        """Each with its first feature."""
        gained = 0  # not from `feature_columns`, which takes memory for every column
        for column, encoding in sorted(self.encodings.items()):
            if isinstance(encoding, Categories):
                yield column + gained, encoding
            gained += encoding.width - 1

    def set_levels(self) -> dict[int, int]:
        """The features that are category codes, and the highest code of each."""
        return {
            first + index: highest
            for first, encoding in self._categories()
            for index, highest in encoding.set_levels().items()
        }

    def target_features(self) -> list[int]:
        """The features that are target statistics."""
        return [
            first + index
            for first, encoding in self._categories()
            for index in range(encoding.width - len(encoding.set_levels()))
        ]

    def positions_in(self, source: Source, owner: str) -> list[int] | range:
        names = source.names
        if self.names is None or names is None:
            if source.n_columns != self.n_columns:
                raise ValueError(
                    f"X has {source.n_columns} features, but {owner} is expecting "
                    f"{self.n_columns} features as input"
                )
            return range(self.n_columns)
        found = {name: position for position, name in enumerate(names)}
        if missing := [repr(name) for name in self.names if name not in found]:
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            raise ValueError(
                f"X lacks columns that the model needs: {', '.join(missing[:5])}{more}"
            )
        return [found[name] for name in self.names]

    def encode(self, source: Source, transfer: Transfer, owner: str) -> Table:
        """The features of a table. Columns are matched by name where both sides have names."""
        positions = self.positions_in(source, owner)
        if source.pieces is not None:
            return source.pieces.map(
                lambda _, piece: self.encode(piece, transfer, owner), self.n_features
            )
        if source.numbers is not None and not self.encodings:
            return source.numbers
        from gpugbm.tables.conversion import encode_column

        features = []
        for index, position in enumerate(positions):
            column, encoding = source.column(position), self.encodings.get(index)
            if source.numbers is not None and encoding is None:
                features.append(column)
                continue
            with naming(self.names, index):
                features += map(transfer.back, encode_column(encoding, transfer.to_host(column)))
        return Columns(features)


def column_finder(names: list[str] | None, n_columns: int, parameter: str) -> Callable[[Any], int]:
    """Gives the position of a column that a parameter has by name or by position."""
    named = {name: position for position, name in enumerate(names or ())}

    def position(column: Any) -> int:
        plain = int(column) if isinstance(column, np.integer) else column  # or `in` scans the range
        if plain not in (named if isinstance(column, str) else range(n_columns)):
            raise ValueError(f"{parameter} has {column!r}, which is not a column of X")
        return named[column] if isinstance(column, str) else int(column)

    return position


def marked_columns(source: Source, marks: Any) -> set[int]:
    """`categorical_features` as positions. It holds names, positions or a mask."""
    marks, names = [] if marks is None else list(marks), source.names
    if marks and all(isinstance(mark, bool | np.bool_) for mark in marks):
        if len(marks) != source.n_columns:
            raise ValueError(f"categorical_features, as a mask, needs {source.n_columns} entries")
        return set(np.flatnonzero(marks).tolist())
    marked = set(map(column_finder(names, source.n_columns, "categorical_features"), marks))
    if marks and source.n_stored is not None:
        raise ValueError("categorical_features cannot be used with a sparse X: one-hot encode them")
    return marked
