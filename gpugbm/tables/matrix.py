"""A 2-D array as kernels read it: in place, whatever its layout."""

from typing import NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array, Bytes
from gpugbm.compiler.primitives import load_as, to_float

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


class Matrix(NamedTuple):
    cells: Array
    cell_type: int
    n_rows: int
    n_columns: int
    row_stride: int  # bytes
    column_stride: int  # bytes


def readable(array: Array) -> Array:
    """`array` itself if kernels can read it, else a copy as the narrowest float that holds it."""
    if array.dtype in _CELL_TYPES and getattr(array.flags, "aligned", True):
        return array
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def matrix_of(array: Array) -> Matrix:
    return Matrix(Bytes(array), _CELL_TYPES[array.dtype], *array.shape, *array.strides)


def read_cell(matrix: Matrix, row: int, column: int) -> float:
    offset = row * matrix.row_stride + column * matrix.column_stride
    if matrix.cell_type == FLOAT32:
        return load_as(matrix.cells, offset, np.float32)
    if matrix.cell_type == FLOAT64:
        return load_as(matrix.cells, offset, np.float64)
    if matrix.cell_type == INT64:
        return to_float(load_as(matrix.cells, offset, np.int64))
    if matrix.cell_type == INT32:
        return to_float(load_as(matrix.cells, offset, np.int32))
    return to_float(load_as(matrix.cells, offset, np.uint8))


def source_row(kept_rows: Array, row: int) -> int:
    """The matrix's row behind a training row. An empty `kept_rows` keeps them all."""
    return kept_rows[row] if len(kept_rows) else row
