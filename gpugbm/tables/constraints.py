"""Constraints as users give them, by column, turned into arrays by feature."""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.tables.encodings import Moments
from gpugbm.tables.schema import Schema, column_finder

GROUPS_PER_WORD = 63


class Constraints(NamedTuple):
    """For each feature of the encoded table. None stands for no constraint."""

    directions: np.ndarray | None = None
    memberships: np.ndarray | None = None  # as `BoundRules` has them


def _directions(schema: Schema, given: Any) -> np.ndarray | None:
    directions = np.zeros(schema.n_columns, np.int64)
    if isinstance(given, dict):
        position = column_finder(schema.names, schema.n_columns, "monotone_constraints")
        for column, direction in given.items():
            directions[position(column)] = direction
    elif len(given) == schema.n_columns:
        directions[:] = given
    else:
        raise ValueError(
            f"monotone_constraints has {len(given)} entries, and X has {schema.n_columns} columns"
        )
    for index, encoding in schema.encodings.items():
        if directions[index] and not (isinstance(encoding, Moments) and encoding.width == 1):
            raise ValueError(
                f"column {schema.names[index] if schema.names else index!r} holds {encoding.kind}, "
                "so it cannot be in monotone_constraints: turn it into numbers first"
            )
    return directions[schema.feature_columns()] if directions.any() else None


def _memberships(schema: Schema, groups: Any) -> np.ndarray:
    words = np.zeros((schema.n_columns, 1 + -(-len(groups) // GROUPS_PER_WORD)), np.int64)
    words[:, 0] = np.arange(schema.n_columns)
    position = column_finder(schema.names, schema.n_columns, "interaction_constraints")
    for number, group in enumerate(groups):
        word, bit = divmod(number, GROUPS_PER_WORD)
        for column in group:
            words[position(column), 1 + word] |= 1 << bit
    return words[schema.feature_columns()]


def constraints_of(schema: Schema, monotone: Any, interactions: Any) -> Constraints:
    return Constraints(
        None if monotone is None else _directions(schema, monotone),
        None if interactions is None else _memberships(schema, interactions),
    )
