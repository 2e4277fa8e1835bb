"""A table that is read a batch at a time, so that it need not fit in memory."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpugbm.estimators.batch import LABELS, Batch, Names, opened
from gpugbm.estimators.dataset import Dataset
from gpugbm.estimators.inputs import Given
from gpugbm.fitting.memo import Memo
from gpugbm.tables.outlines import Outline, joined_source, outline_of
from gpugbm.tables.pieces import spilled
from gpugbm.tables.sources import Source, is_scipy_sparse
from gpugbm.tables.spool import spooled


def _batches(
    read: Callable[[], Iterable[Any]], roles: dict[str, Names]
) -> Iterator[tuple[str, Batch]]:
    for index, item in enumerate(read()):
        try:
            batch = opened(item, roles)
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
        isinstance(source, np.ndarray) or is_scipy_sparse(source) or hasattr(source, "columns")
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
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError(f"the batches' {role} differ in their number of columns")
    return spilled(folder, np.concatenate(parts))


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
