"""One column of any container, as NumPy numbers or as an Arrow array, and what kind it is.

Arrow is the common ground of pandas, Polars and NumPy, so each kind has one conversion.
"""

import math
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.tables.matrix import readable

# The kinds of column. The last is only ever found, never fitted: it suits any model.
NUMBERS, TEXT, CODES = "numbers", "text", "numbered categories"
DATES, ZONED_DATES, TIMES, DURATIONS = (
    "dates",
    "dates with a time zone",
    "times of day",
    "durations",
)
EMPTY = "no values"

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ARROW_ERRORS = (pa.ArrowException, TypeError, OverflowError)


def level_text(value: Any) -> str | None:
    """A category's name, the same for 10, 10.0 and "10"."""
    if isinstance(value, float | np.floating | Decimal):
        return None if math.isnan(value) else str(int(value) if value % 1 == 0 else float(value))
    return None if value is None else str(value)


def _from_objects(values: np.ndarray, missing: np.ndarray | None, as_text: bool) -> pa.Array:
    """Python objects that Arrow finds no one type for."""
    present = values if missing is None else np.where(missing, np.array(None), values)
    kinds = {type(value) for value in present if level_text(value) is not None}
    if any(issubclass(kind, dict | list | set | tuple | np.ndarray) for kind in kinds):
        raise TypeError("holds collections: each argument must be a string, a date or a number")
    numeric = [issubclass(kind, Real | Decimal | np.bool_) for kind in kinds]
    if all(numeric) and not as_text:
        return pa.array(np.array(present, np.float64))
    if any(numeric) and not as_text:
        row = next(row for row, value in enumerate(present) if not isinstance(value, Real | None))
        raise ValueError(
            f"mixes numbers with other values, such as {present[row]!r} at row {row}: make those "
            "missing, or name the column in categorical_features"
        )
    return pa.array(list(map(level_text, present)), pa.large_string())


def _is_plain(values: pa.Array) -> bool:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def _from_numpy(values: np.ndarray, as_text: bool) -> pa.Array:
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in _TICKS_PER_SECOND:
        values = values.astype(f"{values.dtype.kind}8[s]")
    if values.dtype.kind in "SUT":
        try:  # such an array has lost its columns' types
            return pa.array(values.astype(str).tolist() if as_text else values.astype(np.float64))
        except ValueError:
            return pa.array(values.astype(str).tolist())
    try:
        converted = pa.array(values, from_pandas=True)
    except _ARROW_ERRORS:
        converted = None
    plain = (
        converted is not None and _is_plain(converted) and not pa.types.is_binary(converted.type)
    )
    return converted if plain else _from_objects(values, None, as_text)


def as_column(column: Any, as_text: bool) -> np.ndarray | pa.Array:
    """`as_text` says that the column is meant as categories, whatever it mixes."""
    if isinstance(column, nw.Series):
        native = column.to_native()
        stored = getattr(native, "dtype", None)
        if isinstance(stored, np.dtype) and stored.kind in "biuf":
            return readable(column.to_numpy())
        try:
            values = native if isinstance(native, pa.ChunkedArray) else column.to_arrow()
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            if _is_plain(values):
                return values
        except _ARROW_ERRORS:
            pass
        objects = np.fromiter(column.to_list(), object)
        return _from_objects(objects, column.is_null().to_numpy(), as_text)
    return column if column.dtype.kind in "biuf" else _from_numpy(column, as_text)


def kind_of(values: np.ndarray | pa.Array) -> str:
    if isinstance(values, np.ndarray):
        return NUMBERS
    stored, is_dictionary = values.type, pa.types.is_dictionary(values.type)
    stored = stored.value_type if is_dictionary else stored
    if pa.types.is_null(stored):
        return EMPTY
    if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
        return ZONED_DATES if getattr(stored, "tz", None) else DATES
    if pa.types.is_time(stored):
        return TIMES
    if pa.types.is_duration(stored):
        return DURATIONS
    if pa.types.is_integer(stored) or pa.types.is_floating(stored) or pa.types.is_decimal(stored):
        return CODES if is_dictionary else NUMBERS
    return NUMBERS if pa.types.is_boolean(stored) else TEXT


def all_missing(values: np.ndarray | pa.Array) -> bool:
    if isinstance(values, np.ndarray):
        return bool(np.isnan(values).all())
    return pc.all(pc.is_null(values, nan_is_null=True)).as_py()


def _decoded(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def numbers_of(values: np.ndarray | pa.Array) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    values = _decoded(values)
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # a direct cast is not correctly rounded
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        values = values.cast(pa.float64())
    return readable(values.to_numpy(zero_copy_only=False))


def distinct_texts(values: np.ndarray | pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Some names, and each row's position among them. A missing row's is past their end."""
    if isinstance(values, np.ndarray):
        values = pa.array(values, from_pandas=True)
    if not pa.types.is_dictionary(values.type):
        values = pc.dictionary_encode(values)
    names = values.dictionary
    if kind_of(names) != TEXT:
        names = pa.array(list(map(level_text, names.to_pylist())))
    positions = values.indices.cast(pa.int32()).fill_null(len(names)).to_numpy()
    return names.cast(pa.large_string()), positions


def seconds_of(values: pa.Array, zone: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Whole seconds, and the fraction (NaN if missing): the same in any unit. With a zone, they
    are what its clocks show.
    """
    values = _decoded(values)
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    if zone:
        values = pc.local_timestamp(values.cast(pa.timestamp(values.type.unit, zone)))
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).fill_null(0)
    per_second = _TICKS_PER_SECOND[values.type.unit]
    whole, rest = np.divmod(ticks.to_numpy().astype(np.int64), per_second)
    missing = values.is_null().to_numpy(zero_copy_only=False)
    return whole, np.where(missing, np.nan, rest / per_second)


def zone_of(values: pa.Array) -> str | None:
    return getattr(_decoded(values).type, "tz", None)
