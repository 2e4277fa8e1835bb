"""A forest's splits, in terms of the user's columns."""

from typing import Any

import numpy as np

from gpugbm.forest import LEAF, Forest
from gpugbm.tables.encodings import Categories, Moments
from gpugbm.tables.schema import Schema


def column_totals(forest: Forest, schema: Schema, by: str) -> np.ndarray:
    if by not in ("gain", "cover", "count"):
        raise ValueError(f'by must be "gain", "cover" or "count", not {by!r}')
    splits = forest.left != LEAF
    amounts = None if by == "count" else getattr(forest, by)[splits]
    columns = schema.feature_columns()[forest.feature[splits]]
    return np.bincount(columns, amounts, schema.n_columns).astype(np.float64)


def _parts(encoding: Categories | Moments | None) -> list[str]:
    """What each of a column's features is."""
    if isinstance(encoding, Moments):
        return ["seconds", *encoding.parts]
    if encoding is None:
        return ["value"]
    sets = encoding.set_levels()
    return ["category" if index in sets else "target statistic" for index in range(encoding.width)]


def _right_levels(encoding: Categories, part: int, right_codes: int) -> tuple[list[str], bool]:
    """The levels that a set sends right, and whether missing values go left."""
    codes = (
        np.arange(len(encoding.levels) + 1)
        if encoding.statistics is None
        else encoding.statistics[part]
    )
    goes_right = (right_codes >> codes.astype(np.int64) & 1).astype(bool)
    return [encoding.levels[code] for code in np.flatnonzero(goes_right[1:])], not goes_right[0]


def node_table(forest: Forest, schema: Schema) -> dict[str, Any]:
    """Columns, with a row for each node."""
    splits, sizes, sets = (
        forest.left != LEAF,
        np.diff(forest.tree_starts),
        forest.right_categories != 0,
    )
    trees, features = (
        np.repeat(np.arange(forest.n_trees), sizes),
        np.where(splits, forest.feature, 0),
    )
    columns, encodings = (
        schema.feature_columns(),
        [schema.encodings.get(index) for index in range(schema.n_columns)],
    )
    parts = np.array([part for encoding in encodings for part in _parts(encoding)], object)
    origins = np.array([getattr(encoding, "origin", 0) for encoding in encodings])[columns] * (
        parts == "seconds"
    )
    levels, missing_left = np.full(len(splits), None), forest.missing_left & splits
    for node in np.flatnonzero(sets):
        column, right_codes = columns[features[node]], int(forest.right_categories[node])
        part, encoding = features[node] - np.searchsorted(columns, column), encodings[column]
        assert isinstance(encoding, Categories)
        levels[node], missing_left[node] = _right_levels(encoding, part, right_codes)
    values = np.where(splits[:, None], np.nan, forest.value.reshape(len(splits), -1)).T
    names = (
        ["value"] if forest.width == 1 else [f"value_{output}" for output in range(forest.width)]
    )
    return {
        "tree": trees,
        "round": trees // forest.round_trees,
        **({"output": trees % forest.round_trees} if forest.width == 1 else {}),
        "node": np.arange(len(splits)) - forest.tree_starts[trees],
        "left": forest.left,
        "right": forest.left + splits,
        "column": np.where(
            splits, np.array(schema.column_names(), object)[columns[features]], np.array(None)
        ),
        "part": np.where(splits, parts[features], np.array(None)),
        "threshold": np.where(splits & ~sets, forest.threshold + origins[features], np.nan),
        "right_categories": levels,
        "missing_left": missing_left,
        "gain": forest.gain,
        "cover": forest.cover,
        **dict(zip(names, values, strict=True)),
    }
