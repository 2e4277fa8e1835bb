"""The forest and the schema as plain values, and back.

Kernels do not check bounds, so all that they rely on is checked on the way back.
"""

from typing import Any

import numpy as np

from gpugbm.forest import LEAF, NODE_ARRAYS, Forest
from gpugbm.maths.categories import MAX_SET_LEVELS
from gpugbm.params import MAX_COLUMNS
from gpugbm.tables.encodings import CALENDAR, Categories, Moments
from gpugbm.tables.schema import Schema

_FOREST_ARRAYS = {"base_scores": np.float64, "tree_starts": np.int64} | NODE_ARRAYS


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def is_array(value: Any, dtype: Any, n_axes: int = 1) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == n_axes


def _are_distinct_names(names: Any) -> bool:
    return (
        isinstance(names, list)
        and all(isinstance(name, str) for name in names)
        and len(set(names)) == len(names)
    )


def forest_record(forest: Forest) -> dict[str, Any]:
    arrays = {
        name: np.asarray(getattr(forest, name), kind) for name, kind in _FOREST_ARRAYS.items()
    }
    return {"n_features": int(forest.n_features), **arrays}


def _check_trees(forest: Forest) -> None:
    starts, n_nodes = forest.tree_starts, len(forest.left)
    require(
        all(len(getattr(forest, name)) == n_nodes for name in NODE_ARRAYS),
        "the forest's arrays differ in length",
    )
    require(
        len(starts) > 1
        and starts[0] == 0
        and starts[-1] == n_nodes
        and (starts[1:] > starts[:-1]).all(),
        "the trees do not divide the nodes among them",
    )
    require(
        forest.n_outputs and forest.n_trees % forest.round_trees == 0,
        "the trees do not make whole rounds",
    )
    splits = np.flatnonzero(forest.left != LEAF)
    trees = np.searchsorted(starts, splits, "right") - 1
    children = starts[trees] + forest.left[splits]
    require(
        ((splits < children) & (children + 1 < starts[trees + 1])).all(),
        "a node's children are not later in its tree",
    )
    arrivals = np.bincount(np.concatenate([starts[:-1], children, children + 1]), minlength=n_nodes)
    require((arrivals == 1).all(), "a node has no parent, or two")


def _check_splits(forest: Forest, set_levels: dict[int, int]) -> None:
    splits, sets = forest.left != LEAF, forest.right_categories != 0
    features = forest.feature[splits]
    require(
        ((features >= 0) & (features < forest.n_features)).all(), "a split's feature does not exist"
    )
    require((forest.feature[~splits] == LEAF).all(), "a leaf has a feature")
    require(
        np.isin(forest.feature[sets], list(set_levels)).all(),
        "a set of categories is not on a categorical feature",
    )
    require(
        (forest.right_categories >= 0).all() and not forest.threshold[sets].any(),
        "a set of categories has a threshold, or a code that cannot occur",
    )


def checked_forest(record: dict[str, Any], n_features: int, set_levels: dict[int, int]) -> Forest:
    for name, kind in _FOREST_ARRAYS.items():
        n_axes = 2 if name == "value" and np.ndim(record[name]) == 2 else 1
        require(is_array(record[name], kind, n_axes), f"the forest's {name} has the wrong type")
    forest = Forest(**record)
    require(
        forest.value.ndim == 1 or 1 < forest.width == forest.n_outputs,
        "the vector leaves do not have a value for each output",
    )
    _check_trees(forest)
    require(
        type(forest.n_features) is int and forest.n_features == n_features,
        "the forest and the schema have different features",
    )
    _check_splits(forest, set_levels)
    require(
        np.isfinite(forest.value).all()
        and np.isfinite(forest.base_scores).all()
        and not np.isnan(forest.threshold).any(),
        "a score or a threshold is not a number",
    )
    return forest


def forest_from(record: dict[str, Any], schema: Schema) -> Forest:
    return checked_forest(record, schema.n_features, schema.set_levels())


def _encoding_record(encoding: Categories | Moments) -> dict[str, Any]:
    if isinstance(encoding, Categories):
        names = "kind", "levels", "statistics", "n_blocks"
        return {name: getattr(encoding, name) for name in names}
    return {name: getattr(encoding, name) for name in ("kind", "origin", "zone", "parts")}


def schema_record(schema: Schema) -> dict[str, Any]:
    encodings = {int(column): _encoding_record(one) for column, one in schema.encodings.items()}
    return {"n_columns": int(schema.n_columns), "names": schema.names, "encodings": encodings}


def _checked_moments(moments: Moments, has_calendar: bool, has_zone: bool) -> Moments:
    require(
        type(moments.origin) is int
        and -(2**63) <= moments.origin < 2**63
        and (isinstance(moments.zone, str) if has_zone else moments.zone is None)
        and moments.parts == tuple(part for part in CALENDAR if part in moments.parts)
        and (has_calendar or not moments.parts),
        "a column of dates has an unknown encoding",
    )
    return moments


def _checked_categories(categories: Categories) -> Categories:
    levels, table, n_blocks = categories.levels, categories.statistics, categories.n_blocks
    require(_are_distinct_names(levels), "a column's categories are not distinct names")
    require(
        (table is None) == (len(levels) <= MAX_SET_LEVELS),
        "a column's statistics are not for its number of categories",
    )
    require(
        table is None
        or (is_array(table, np.float64, 2) and len(table) and table.shape[1] == len(levels) + 1),
        "a column's statistics do not match its categories",
    )
    require(
        type(n_blocks) is int and 0 <= n_blocks < categories.width,
        "a column has more blocks of categories than features",
    )
    if table is not None:
        codes = table[len(table) - n_blocks :]
        require(
            (codes == codes.round().clip(0, MAX_SET_LEVELS)).all(),
            "a block of categories has a code that no set can hold",
        )
    return categories


def _encoding_from(record: dict[str, Any]) -> Categories | Moments:
    from gpugbm.tables import columns  # a model of plain numbers does without Arrow

    kind, dates = record["kind"], (columns.DATES, columns.ZONED_DATES)
    require(isinstance(kind, str), "a column's kind is not a name")
    if kind in (*dates, columns.TIMES, columns.DURATIONS):
        return _checked_moments(Moments(**record), kind in dates, kind == columns.ZONED_DATES)
    require(
        kind in (columns.TEXT, columns.CODES, columns.EMPTY),
        f"a column holds {kind!r}, which is an unknown kind",
    )
    return _checked_categories(Categories(**record))


def schema_from(record: dict[str, Any]) -> Schema:
    n_columns, names, encodings = record["n_columns"], record["names"], record["encodings"]
    require(
        type(n_columns) is int
        and 0 < n_columns <= MAX_COLUMNS
        and (names is None or (_are_distinct_names(names) and len(names) == n_columns))
        and all(type(column) is int and 0 <= column < n_columns for column in encodings),
        "the schema's columns do not add up",
    )
    return Schema(
        n_columns, names, {column: _encoding_from(one) for column, one in encodings.items()}
    )
