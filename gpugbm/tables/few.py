"""The features of a few plain rows, without the cost of converting each column by itself."""

import math
from typing import Any

import numpy as np

from gpugbm.tables.encodings import Categories
from gpugbm.tables.schema import Schema

MOST_COLUMNS = 2**14
_NUMBERS = {float, int, bool, np.float32, np.float64, np.int32, np.int64, np.bool_}


def _cells(schema: Schema, frame: Any) -> list[Any] | None:
    """A pandas or Polars frame's rows, in the model's order of columns."""
    library = type(frame).__module__.partition(".")[0]
    if type(frame).__name__ != "DataFrame" or library not in ("pandas", "polars"):
        return None
    if any(not isinstance(one, Categories) for one in schema.encodings.values()):
        return None
    labels = frame.columns.tolist() if library == "pandas" else frame.columns
    if labels != schema.names:
        found = {str(label): position for position, label in enumerate(labels)}
        if schema.names is None or len(found) < len(labels) or not found.keys() >= {*schema.names}:
            return None
        if list(found) != schema.names:
            frame = (frame.iloc if library == "pandas" else frame)[
                :, [found[name] for name in schema.names]
            ]
    return frame.to_numpy(object).tolist() if library == "pandas" else frame.rows()


def _encoded(schema: Schema, row: Any) -> list[float] | None:
    features = []
    for index, cell in enumerate(row):
        encoding, kind = schema.encodings.get(index), type(cell)
        is_missing = cell is None or (kind is float and cell != cell)
        if encoding is None and (is_missing or kind in _NUMBERS):
            features.append(math.nan if is_missing else float(cell))
        elif isinstance(encoding, Categories) and (is_missing or kind is encoding.cell_type):
            features += encoding.features_of(None if is_missing else str(cell))
        else:
            return None
    return features


def plain_features(schema: Schema, X: Any, most_rows: int) -> np.ndarray | None:
    """None for whatever needs the general way, which also names what is wrong."""
    shape: Any = getattr(X, "shape", ()) if type(X).__name__ in ("ndarray", "DataFrame") else ()
    if (
        len(shape) != 2
        or type(shape[0]) is not int
        or not 0 < shape[0] <= most_rows
        or shape[1] > MOST_COLUMNS
    ):
        return None
    if type(X) is np.ndarray:
        is_plain = X.dtype.kind in "biuf" and shape[1] == schema.n_columns and not schema.encodings
        return X if is_plain else None
    rows = [_encoded(schema, row) for row in _cells(schema, X) or ()]
    return np.array(rows) if rows and None not in rows else None
