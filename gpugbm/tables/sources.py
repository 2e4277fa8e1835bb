"""Whatever a user passes as X, behind one face: a shape, perhaps names, and columns."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpugbm.maths.splits import BYTE_BINS
from gpugbm.params import MAX_COLUMNS, MAX_ROWS
from gpugbm.tables.matrix import Table, is_sparse, readable
from gpugbm.tables.pieces import Pieces, pieces_of

SPARSE_CELL_COST = 4  # in dense cells
ROW_CELLS, COLUMN_CELLS = 16, 40  # the upkeep of a row in a tree, and of a column in a node
SEARCHED_NODES = 25
SMALL_FRAME_CELLS = 2**21


def is_scipy_sparse(values: Any) -> bool:
    if not hasattr(values, "tocsr"):
        return False
    from scipy import sparse  # on demand: it is slow to import

    return sparse.issparse(values)


def _holds_numbers(column: Any) -> bool:
    """narwhals is slow to name a type, so it is asked last."""
    native = column.to_native() if isinstance(column, nw.Series) else column
    stored: Any = getattr(native, "dtype", None)
    if isinstance(stored, np.dtype) or type(stored).__name__ == "CategoricalDtype":
        return stored.kind in "biuf"
    return (named := column.dtype).is_numeric() or named == nw.Boolean


class Source(NamedTuple):
    n_rows: int
    n_columns: int
    labels: list[Any] | None  # a data frame's column labels
    numbers: Table | None  # the whole, if it is one array of numbers
    column: Callable[[int], Any]  # a 1-D NumPy or CuPy array, or a narwhals Series
    card: int | None = None  # the GPU that it is on
    pieces: Pieces | None = None  # of sources, in place of `numbers` and `column`
    n_other_kinds: int = 0  # of the pieces' columns: see `count_other_kinds`

    @property
    def names(self) -> list[str] | None:
        return None if self.labels is None else list(map(str, self.labels))

    @property
    def n_stored(self) -> int | None:
        """Cells, if it is sparse."""
        if self.pieces is not None:
            return self.pieces.n_stored
        return self.numbers.nnz if self.numbers is not None and is_sparse(self.numbers) else None

    def count_other_kinds(self) -> int:
        """The columns whose type may hold something other than numbers."""
        if self.pieces is not None or self.numbers is not None:
            return self.n_other_kinds
        return sum(not _holds_numbers(self.column(index)) for index in range(self.n_columns))

    def in_pieces(self) -> Pieces:
        return self.pieces or pieces_of(self, (self.n_rows, self.n_columns))

    def cell_count(self) -> int:
        """Of a dense table that takes as long to go through."""
        if (n_stored := self.n_stored) is not None:
            return SPARSE_CELL_COST * n_stored + self.n_rows
        return self.n_rows * self.n_columns

    def tree_work(self, n_rows: int) -> int:
        """The cost of a tree on so many of its rows, in cells of the table and of histograms."""
        cells = self.cell_count() * n_rows // self.n_rows
        columns = min(self.n_columns, cells)
        searched = min(cells, BYTE_BINS * columns) + COLUMN_CELLS * columns
        return cells + ROW_CELLS * n_rows + searched * min(n_rows // 10, SEARCHED_NODES)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must have the shape (rows, features), not {shape}. Reshape your data with "
            "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row"
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if not 0 < shape[0] <= MAX_ROWS:
        raise ValueError(f"X has {shape[0] or 'no'} rows: it must have from 1 to {MAX_ROWS:,}")
    if shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")


def _named_source(n_rows: int, labels: list[Any], column_named: Callable[[Any], Any]) -> Source:
    check_shape((n_rows, len(labels)))
    name, count = Counter(map(str, labels)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"X has {count} columns named {name!r}: names must be unique")
    return Source(n_rows, len(labels), labels, None, cache(lambda k: column_named(labels[k])))


def _column_reader(frame: nw.DataFrame) -> Callable[[Any], Any]:
    """pandas is slow to hand out columns, so a small frame of one number type is read at once."""
    if frame.implementation.is_pandas() and 0 < math.prod(frame.shape) <= SMALL_FRAME_CELLS:
        native = frame.to_native()
        kind, *others = set(native.dtypes)
        if not others and isinstance(kind, np.dtype) and kind.kind in "iuf":
            return dict(zip(frame.columns, native.to_numpy().T, strict=True)).__getitem__
    return frame.get_column


def _sparse_source(table: Any) -> Source:
    """CSR with each non-zero cell once and in order, however the matrix was stored."""
    check_shape(table.shape)
    table = table.tocsr()
    if not (table.has_canonical_format and table.data.all()):
        table = table.copy()
        table.sum_duplicates()
        table.eliminate_zeros()
    n_rows, n_columns = table.shape
    return Source(n_rows, n_columns, None, table, lambda index: table[:, [index]].toarray()[:, 0])


def _unmasked(values: Any) -> Any:
    """A masked array with its masked cells as missing values."""
    if not np.ma.is_masked(values):
        return values
    if values.dtype.kind in "biuf":
        return values.astype(np.float64).filled(np.nan)
    return np.where(values.mask, np.array(None), values.data.astype(object))


def host_array(X: Any) -> np.ndarray:
    array = np.asarray(_unmasked(X))
    if isinstance(X, list | tuple) and array.dtype.kind in "SU":
        mixed = np.array(X, object)
        if not all(isinstance(cell, str | bytes) for cell in mixed.flat):
            return mixed  # or else the numbers beside the strings would turn into strings
    return array


def as_frame(X: Any) -> Any:
    """A narwhals frame, or else X as it is."""
    if type(X).__name__ == "RecordBatch":
        import pyarrow as pa

        X = pa.table(X)
    return nw.from_native(X, pass_through=True)


def open_source(X: Any, card: int | None) -> Source:
    """`card` is the GPU that X is on, if it is a CuPy array."""
    if not isinstance(X, np.ndarray) and card is None:
        frame = as_frame(X)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy table: collect it first")
        if isinstance(frame, nw.DataFrame):
            return _named_source(len(frame), frame.columns, _column_reader(frame))
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return _named_source(len(X), list(X.dtype.names), lambda name: host_array(X[name]))
    array = X if card is not None or is_scipy_sparse(X) else host_array(X)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported in X")
    if is_scipy_sparse(array):
        return _sparse_source(array)
    check_shape(array.shape)
    numbers = readable(array) if array.dtype.kind in "biuf" else None
    cells = array if numbers is None else numbers
    return Source(len(array), array.shape[1], None, numbers, lambda index: cells[:, index], card)
