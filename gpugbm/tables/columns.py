"""One column of any container, as NumPy numbers or as an Arrow array, and what kind it is.

Arrow is the common ground of pandas, Polars and NumPy, so each kind has one conversion.
"""

import datetime as dt
import math
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.tables.encodings import CODES, TEXT
from gpugbm.tables.matrix import readable

# The kinds of column, with TEXT and CODES. EMPTY suits any model.
NUMBERS = "numbers"
DATES, ZONED_DATES, TIMES, DURATIONS = (
    "dates",
    "dates with a time zone",
    "times of day",
    "durations",
)
EMPTY = "no values"

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ARROW_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def level_text(value: Any) -> str | None:
    """A category's name, the same for 10, 10.0 and "10"."""
    if isinstance(value, float | np.floating | Decimal):
        whole = math.isfinite(value) and value == int(value)
        return None if math.isnan(value) else str(int(value) if whole else float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def _kind_of_object(value: Any) -> str:
    if isinstance(value, dict | list | set | tuple | np.ndarray):
        raise TypeError("holds collections: each argument must be a string, a date or a number")
    if isinstance(value, complex | np.complexfloating):
        raise ValueError("holds complex numbers, which are not supported")
    if value is None or type(value).__name__ == "NAType" or value != value:
        return EMPTY
    if isinstance(value, dt.date | np.datetime64) or hasattr(value, "to_timestamp"):
        return ZONED_DATES if getattr(value, "tzinfo", None) else DATES
    if isinstance(value, dt.timedelta | np.timedelta64):
        return DURATIONS
    if isinstance(value, dt.time):
        return TIMES
    return NUMBERS if isinstance(value, Real | Decimal | np.bool_) else TEXT


def _from_objects(values: np.ndarray, as_text: bool) -> pa.Array:
    """Arrow's own guess is trusted only for numbers and text: it would cut a time off a date."""
    with suppress(*_ARROW_ERRORS):
        guess = pa.array(values, from_pandas=True)
        if kind_of(guess) in (NUMBERS, EMPTY) or pa.types.is_string(guess.type):
            return guess
    kinds = list(map(_kind_of_object, values))
    present = np.where([kind == EMPTY for kind in kinds], np.array(None), values)
    kind, *others = [kind for kind, _ in Counter(kinds).most_common() if kind != EMPTY] or [TEXT]
    if others and not as_text:
        row = kinds.index(others[0])
        raise ValueError(
            f"mixes {kind} with {others[0]}, such as {values[row]!r} at row {row}: make those "
            "missing, or name the column in categorical_features"
        )
    if others or kind == TEXT:
        return pa.array(list(map(level_text, present)), pa.large_string())
    if kind == NUMBERS:
        return pa.array(present.astype(np.float64), from_pandas=True)
    if kind == DATES:
        present = np.array([_as_numpy_date(value) for value in present], "M8")
    elif kind == DURATIONS:
        present = np.array([getattr(value, "asm8", value) for value in present], "m8")
    return pa.array(present) if present.dtype == object else _from_numpy(present, as_text)


def _as_numpy_date(value: Any) -> Any:
    """pandas' periods and timestamps, with their nanoseconds. NumPy reads the others itself."""
    value = value.to_timestamp() if hasattr(value, "to_timestamp") else value
    return getattr(value, "asm8", value)


def _from_strings(values: np.ndarray, as_text: bool) -> pa.Array:
    """An array of strings has lost its columns' types, so one that reads as numbers is numbers."""
    texts = _from_objects(values.astype(object), as_text)
    if not as_text:
        with suppress(ValueError):
            return pa.array([float(text or "nan") for text in texts.to_pylist()], from_pandas=True)
    return texts


def _from_numpy(values: np.ndarray, as_text: bool) -> np.ndarray | pa.Array:
    kind = values.dtype.kind
    if kind in "biuf":
        return values
    if kind in "mM":
        unit = np.datetime_data(values.dtype)[0]
        unit = unit if unit in _TICKS_PER_SECOND else "ns" if unit in ("ps", "fs", "as") else "s"
        return pa.array(values.astype(f"{kind}8[{unit}]", copy=False), from_pandas=True)
    if kind in "SUT":
        return _from_strings(values, as_text)
    return _from_objects(values.astype(object, copy=False), as_text)


def _is_plain(values: pa.Array) -> bool:
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def _from_series(column: nw.Series, as_text: bool) -> np.ndarray | pa.Array:
    native = column.to_native()
    stored = getattr(native, "dtype", None)
    if isinstance(stored, np.dtype) or type(stored).__name__ == "SparseDtype":
        return _from_numpy(np.asarray(native), as_text)
    if type(stored).__name__ == "PeriodDtype":
        return _from_numpy(np.asarray(native.dt.to_timestamp()), as_text)
    if column.dtype != nw.Object:  # Polars would export their addresses
        with suppress(*_ARROW_ERRORS):
            values = native if isinstance(native, pa.ChunkedArray) else column.to_arrow()
            if isinstance(values, pa.ChunkedArray):  # combining would copy even a single chunk
                values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
            if _is_plain(values):
                return values
    if type(stored).__name__ == "CategoricalDtype":
        levels = _from_objects(np.fromiter(native.cat.categories, object), as_text=True)
        codes = np.asarray(native.cat.codes)
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), levels)
    return _from_objects(np.fromiter(column.to_list(), object), as_text)


def as_column(column: Any, as_text: bool) -> np.ndarray | pa.Array:
    """`as_text` says that the column is meant as categories, whatever it mixes."""
    return (_from_series if isinstance(column, nw.Series) else _from_numpy)(column, as_text)


def coded_texts(column: Any) -> tuple[list[str | None], np.ndarray] | None:
    """What `distinct_texts` would give, if it is a pandas categorical of strings."""
    native = column.to_native() if isinstance(column, nw.Series) else column
    if type(getattr(native, "dtype", None)).__name__ != "CategoricalDtype":
        return None
    names, codes = native.dtype.categories.tolist(), native.array.codes
    if set(map(type, names)) != {str}:
        return None
    return names, np.minimum(codes.view(f"u{codes.itemsize}"), len(names))  # missing is -1


def holds_objects(column: Any) -> bool:
    return str(column.dtype).lower() == "object"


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
        return readable(values)
    values = _decoded(values)
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string())  # a direct cast is not correctly rounded
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        values = values.cast(pa.float64())
    return readable(values.to_numpy(zero_copy_only=False))


def distinct_texts(values: np.ndarray | pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Some names, and each row's position among them. A missing row's is past their end."""
    if isinstance(values, np.ndarray):
        values = values if values.dtype.kind in "biu" else readable(values)
        values = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    if not pa.types.is_dictionary(values.type):
        values = pc.dictionary_encode(values)
    names = values.dictionary
    if kind_of(names) != TEXT:
        names = pa.array(list(map(level_text, names.to_pylist())))
    positions = values.indices
    if positions.null_count:
        positions = positions.cast(pa.int32()).fill_null(len(names))
    return names.cast(pa.large_string()), positions.to_numpy().astype(np.int32, copy=False)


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
