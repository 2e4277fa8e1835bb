"""Tables of numbers as kernels read them: in place, whatever their layout.

A table is a 2-D NumPy or CuPy array, `Columns`, or a SciPy CSR array with sorted indices.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpugbm.compiler.arguments import Array, Bytes, address_of
from gpugbm.compiler.primitives import float_bits, load_as, to_float

Table: TypeAlias = Any

# The number type is a run-time value, so that one compiled kernel serves them all.
FLOAT32, FLOAT64, INT64, INT32, UINT8 = range(5)
_CELL_TYPES = {
    np.dtype(np.float32): FLOAT32,
    np.dtype(np.float64): FLOAT64,
    np.dtype(np.int64): INT64,
    np.dtype(np.int32): INT32,
    np.dtype(np.uint8): UINT8,
    np.dtype(np.bool_): UINT8,
}


@dataclass(frozen=True)
class Columns:
    """A table whose columns are separate arrays, each of its own type."""

    arrays: list[Array]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.arrays[0]), len(self.arrays)


def is_sparse(table: Table) -> bool:
    return hasattr(table, "indptr")


def first_array(table: Table) -> Array:
    """An array that is where the table is."""
    return (
        table.arrays[0] if isinstance(table, Columns) else table.data if is_sparse(table) else table
    )


def moved(table: Table, move: Callable[[Array], Array]) -> Table:
    """A dense table with `move` applied to its arrays. A sparse one stays on the host."""
    if isinstance(table, Columns):
        return Columns(list(map(move, table.arrays)))
    return table if is_sparse(table) else move(table)


def rows_of(table: Table, rows: slice | Array) -> Table:
    return table[rows] if is_sparse(table) else moved(table, lambda array: array[rows])


def readable(array: Array) -> Array:
    """`array` itself if kernels can read it, else a copy as the narrowest float that holds it."""
    if array.dtype in _CELL_TYPES and getattr(array.flags, "aligned", True):
        return array
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def _load(cells: Array, offset: int, cell_type: int) -> float:
    if cell_type == FLOAT32:
        return load_as(cells, offset, np.float32)
    if cell_type == FLOAT64:
        return load_as(cells, offset, np.float64)
    if cell_type == INT64:
        return to_float(load_as(cells, offset, np.int64))
    if cell_type == INT32:
        return to_float(load_as(cells, offset, np.int32))
    return to_float(load_as(cells, offset, np.uint8))


class Column(NamedTuple):
    cells: Array
    offset: int  # bytes
    stride: int
    cell_type: int

    def at(self, row: int) -> float:
        return _load(self.cells, self.offset + row * self.stride, self.cell_type)


def _read_as(column: Column, cell_type: int, first_row: int, out: Array) -> None:
    for index in range(len(out)):
        offset = column.offset + (first_row + index) * column.stride
        out[index] = float_bits(_load(column.cells, offset, cell_type))


def read_bits(column: Column, first_row: int, out: Array) -> None:
    """Some rows' values, as the bits of floats. The usual types each have a loop with no test."""
    if column.cell_type == FLOAT32:
        _read_as(column, FLOAT32, first_row, out)
    elif column.cell_type == FLOAT64:
        _read_as(column, FLOAT64, first_row, out)
    else:
        _read_as(column, column.cell_type, first_row, out)


class Matrix(NamedTuple):
    cells: Array
    layout: Array  # (columns, 3): the rest of each `Column`
    n_rows: int

    def column(self, column: int) -> Column:
        layout = self.layout[column]
        return Column(self.cells, layout[0], layout[1], layout[2])

    def read(self, row: int, column: int) -> float:
        return self.column(column).at(row)

    def places_in(self, row: int) -> tuple[int, int]:
        """The range of a row's stored cells, for `cell_at`."""
        return 0, len(self.layout)

    def cell_at(self, row: int, place: int) -> tuple[int, float]:
        """Its column and its value."""
        return place, self.read(row, place)


def matrix_of(table: Table, to_device: Callable[[Array], Array]) -> Matrix:
    """A dense table that is on the device which `to_device` copies to."""
    n_rows, n_columns = table.shape
    layout = np.empty((n_columns, 3), np.int64)
    if isinstance(table, Columns):
        origin = address_of(table.arrays[0])
        layout[:] = [
            (address_of(array) - origin, array.strides[0], _CELL_TYPES[array.dtype])
            for array in table.arrays
        ]
    else:
        layout[:] = 0, table.strides[0], _CELL_TYPES[table.dtype]
        layout[:, 0] = np.arange(n_columns) * table.strides[1]
    return Matrix(Bytes(first_array(table), table), to_device(layout), n_rows)


def first_not_below(values: Array, wanted: int, start: int, stop: int) -> int:
    """A binary search of the sorted `values[start:stop]`; `stop` if all are below."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < wanted:
            start = middle + 1
        else:
            stop = middle
    return start


def find_stored(row_starts: Array, columns: Array, row: int, column: int) -> int:
    """The position of a CSR cell, or -1 if it is absent."""
    stop = row_starts[row + 1]
    position = first_not_below(columns, column, row_starts[row], stop)
    return position if position < stop and columns[position] == column else -1


class SparseMatrix(NamedTuple):
    row_starts: Array
    columns: Array
    values: Array
    n_rows: int

    def read(self, row: int, column: int) -> float:
        position = find_stored(self.row_starts, self.columns, row, column)
        return self.values[position] if position >= 0 else 0.0

    def places_in(self, row: int) -> tuple[int, int]:
        return self.row_starts[row], self.row_starts[row + 1]

    def cell_at(self, row: int, place: int) -> tuple[int, float]:
        return self.columns[place], self.values[place]


def sparse_matrix_of(table: Table, to_device: Callable[[Array], Array]) -> SparseMatrix:
    parts = zip(
        (table.indptr, table.indices, table.data), (np.int64, np.int32, np.float64), strict=True
    )
    row_starts, columns, values = (to_device(np.ascontiguousarray(*part)) for part in parts)
    return SparseMatrix(row_starts, columns, values, table.shape[0])


def sparse_columns(table: Table, columns: np.ndarray) -> Table:
    """Some columns of a CSR table. SciPy's indexing takes memory for every column, even empty."""
    if table.shape[1] > table.nnz:
        used, columns = np.unique(columns, return_inverse=True)
        places = np.searchsorted(used, table.indices)
        places[used.take(places, mode="clip") != table.indices] = len(used)
        table = type(table)((table.data, places, table.indptr), (table.shape[0], len(used) + 1))
    return table[:, columns].sorted_indices()


def source_row(kept_rows: Array, row: int) -> int:
    """The table's row behind a training row. An empty `kept_rows` keeps them all."""
    return kept_rows[row] if len(kept_rows) else row
