"""A table that is read a batch at a time, so that it need not fit in memory."""

import os
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from gpugbm.devices import imported, on_host
from gpugbm.estimators.dataset import Dataset
from gpugbm.estimators.inputs import Given, checked_source, checked_vector, named_columns
from gpugbm.fitting.memo import Memo
from gpugbm.tables.outlines import Outline, joined_source, outline_of
from gpugbm.tables.pieces import mapped_empty
from gpugbm.tables.sources import Source, as_frame
from gpugbm.tables.spool import spooled

LABELS = "y", "sample_weight", "offset", "groups", "qid"
LEAST_MAPPED_BYTES = 32 << 20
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
            parts = [numbers.indptr, numbers.data] if sparse.issparse(numbers) else [numbers]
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


def _opened(item: Any, roles: dict[str, Names]) -> Batch | None:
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


def _batches(
    read: Callable[[], Iterable[Any]], roles: dict[str, Names]
) -> Iterator[tuple[str, Batch]]:
    for index, item in enumerate(read()):
        try:
            batch = _opened(item, roles)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"batch {index}: {error}") from None
        if batch is not None:
            yield f"batch {index}", batch


def _sources(
    batches: Callable[[], Iterator[tuple[str, Batch]]], first: list[Any]
) -> Iterator[Source]:
    """`first` has the signatures of the first reading."""
    again = batches()
    for signature in (*first, None):
        name, batch = next(again, ("the end", None))
        if (batch and batch.signature()) != signature:
            raise ValueError(
                f"{name} differs from the first reading: the batches must be the same each time, "
                "so neither shuffled nor used up. To have them read once, give an iterator"
            )
        if batch:
            yield batch.source


def _is_one_shot(source: Any) -> bool:
    """A stream of Arrow's is no iterator, but is used up by one reading too."""
    return isinstance(source, Iterator) or hasattr(source, "read_next_batch")


def _reader(source: Any, folder: str) -> Callable[[], Iterable[Any]]:
    if isinstance(source, str | os.PathLike):
        from gpugbm.tables.parquet import parquet_reader

        return parquet_reader(Path(source))
    if callable(source):
        return source
    is_table = (
        isinstance(source, np.ndarray) or sparse.issparse(source) or hasattr(source, "columns")
    )
    if is_table or not isinstance(source, Iterable):
        raise TypeError(
            "Batches takes a path of Parquet files, an iterable of tables or a function that "
            f"returns one, not a {type(source).__name__}"
        )
    return spooled(source, folder) if _is_one_shot(source) else partial(iter, source)


def _kept(values: np.ndarray, known: dict[Any, Any]) -> np.ndarray:
    """A copy, as a source may reuse its buffers. Equal texts share one object."""
    if values.dtype.hasobject and values.ndim == 1:
        return np.fromiter(map(known.setdefault, values, values), object, len(values))
    return values.copy()


def _joined(parts: list[np.ndarray], role: str, folder: str) -> np.ndarray:
    shape = sum(map(len, parts)), *parts[0].shape[1:]
    if any(part.shape[1:] != shape[1:] for part in parts):
        raise ValueError(f"the batches' {role} differ in their number of columns")
    dtype = np.result_type(*{part.dtype for part in parts})
    is_mapped = dtype.kind in "biuf" and shape[0] * dtype.itemsize >= LEAST_MAPPED_BYTES
    return np.concatenate(parts, out=mapped_empty(folder, shape, dtype) if is_mapped else None)


class Batches(Dataset):
    """A `Dataset` that holds only its labels and its bins. See docs/large-data.md.

    `source` is a Parquet file or folder; or an iterable of tables, or a function that returns one.
    A batch is a data frame whose label columns are named here, or a tuple of X, y, sample_weight,
    offset, groups and qid, as far as it has them. An iterator is copied to a file in `folder`,
    where large bins are memory-mapped too.
    """

    def __init__(
        self,
        source: Any,
        y: Names = None,
        sample_weight: str | None = None,
        offset: Names = None,
        *,
        groups: str | None = None,
        qid: str | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        keywords: dict[str, Any] = {"groups": groups, "qid": qid, "folder": folder}
        self._remake = partial(Batches, **keywords), (source, y, sample_weight, offset)
        named = zip(LABELS, (y, sample_weight, offset, groups, qid), strict=True)
        roles: dict[str, Names] = {role: names for role, names in named if names is not None}
        if not os.path.isdir(folder := os.path.abspath(folder or tempfile.gettempdir())):
            raise NotADirectoryError(f"folder must be one that exists, not {folder}")
        batches = partial(_batches, _reader(source, folder), roles)
        outlines: list[Outline] = []
        parts: dict[str, list[np.ndarray]] = {}
        signatures, y_columns, known = [], dict[str, bool](), dict[Any, Any]()
        for name, batch in batches():
            if outlines and (batch.labels.keys(), batch.y_columns) != (parts.keys(), y_columns):
                raise ValueError(f"{name} has other labels than {outlines[0].name}")
            outlines.append(outline_of(name, batch.source))
            signatures.append(batch.signature())
            y_columns = batch.y_columns
            for role, values in batch.labels.items():
                parts.setdefault(role, []).append(_kept(values, known))
        read = partial(_sources, batches, signatures)
        whole = joined_source(outlines, range(len(outlines)), read, folder=folder)
        labels = (
            _joined(parts.pop(role), role, folder) if role in parts else None for role in LABELS
        )
        self.given, self.memo = Given._make([whole, *labels, y_columns]), Memo()

    def __reduce__(self) -> tuple[Any, ...]:
        if _is_one_shot(self._remake[1][0]):
            raise TypeError(
                "Batches of an iterator cannot be copied: give a function that makes it"
            )
        return super().__reduce__()
