"""One batch as the user gave it: its features, its labels and its signature."""

import os
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpugbm.devices import imported, on_host
from gpugbm.estimators.inputs import checked_source, checked_vector, named_columns
from gpugbm.tables.sources import Source, as_frame, is_scipy_sparse

LABELS = "y", "sample_weight", "offset", "groups", "qid"
CHECKED_ROWS, CHECKED_COLUMNS = 256, 16

Names = str | Sequence[str] | None


def _checksum(values: Any) -> int:
    """Of evenly spaced rows."""
    step = len(values) // CHECKED_ROWS + 1
    if isinstance(values, nw.Series):
        return zlib.crc32(ascii(values.gather_every(step).to_list()).encode())
    some = values[::step]
    return zlib.crc32(ascii(some.tolist()).encode() if some.dtype.hasobject else some.tobytes())


class Batch(NamedTuple):
    source: Source
    labels: dict[str, np.ndarray]
    y_columns: dict[str, bool]

    def signature(self) -> tuple[int, ...]:
        """Tells a batch from one with other rows, or with the same in another order."""
        n_rows, n_columns, _, numbers, column, *_ = self.source
        if numbers is None:
            parts = list(map(column, range(0, n_columns, n_columns // CHECKED_COLUMNS + 1)))
        else:
            parts = [numbers.indptr, numbers.data] if is_scipy_sparse(numbers) else [numbers]
        return n_rows, n_columns, *map(_checksum, (*parts, *self.labels.values()))


def _taken_out(X: Any, roles: dict[str, Names]) -> tuple[Any, dict[str, Any]]:
    """A data frame without the columns that hold labels, and those."""
    frame = as_frame(X)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"columns are named for {', '.join(roles)}, so it must be a data frame")
    labels, used = {}, list[Any]()
    for role, names in roles.items():
        listed: list[Any] = list(names) if isinstance(names, list | tuple) else [names]
        if lacking := [name for name in listed if name not in frame.columns]:
            raise ValueError(f"it has no column {lacking[0]!r}")
        part = frame.get_column(listed[0]) if len(listed) == 1 else frame[:, listed]
        labels[role], used = part.to_native(), used + listed
    return frame.drop(list(dict.fromkeys(used))).to_native(), labels


def opened(item: Any, roles: dict[str, Names]) -> Batch | None:
    """None if it has no rows."""
    if isinstance(item, str | os.PathLike):
        raise TypeError("it is a path: give the folder itself, or read each file as a data frame")
    if isinstance(item, list) and item and len(getattr(item[0], "shape", ())) == 2:
        item = tuple(item)  # as PyTorch's loaders give
    X, *vectors = item if isinstance(item, tuple) else (item,)
    if len(vectors) > len(LABELS):
        raise ValueError(f"a tuple holds X and then {', '.join(LABELS)}, but it has {len(item)}")
    labels = {role: one for role, one in zip(LABELS, vectors, strict=False) if one is not None}
    if twice := labels.keys() & roles.keys():
        raise ValueError(f"{min(twice)} is both in the tuple and named as a column")
    if (X.shape[0] if hasattr(X, "shape") else len(X)) == 0:
        return None
    if roles:
        X, columns = _taken_out(X, roles)
        labels |= columns
    source, y_columns = checked_source(on_host(imported(X))), named_columns(labels.get("y"))
    if np.isscalar(labels.get("offset")):
        labels["offset"] = np.full(source.n_rows, labels["offset"])
    vectors_by_role = {
        role: on_host(checked_vector(one, role, source.n_rows)) for role, one in labels.items()
    }
    return Batch(source, vectors_by_role, y_columns)
