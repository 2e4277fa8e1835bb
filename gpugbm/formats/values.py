"""Python values as JSON and raw array bytes, with their exact types.

JSON's own values stand for themselves. Any other is an object whose one key names its type.
"""

import math
import re
import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import numpy as np

_ARRAY_KINDS = "biufSUMm"
_DTYPE_CODE = re.compile(r"[<>|][a-zA-Z]\d+(\[\w+\])?")  # NumPy would parse far more
_MOST_AXES, _MOST_NESTING, _MOST_HOLLOW_CELLS = 32, 64, 2**16

# Types that are stored as text: how each is written, and how it is read.
_AS_TEXT: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    float: (repr, float),
    bytes: (bytes.hex, bytes.fromhex),
    Decimal: (str, Decimal),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
}
_READERS = {kind.__name__: read for kind, (_, read) in _AS_TEXT.items()}


def _is_portable(dtype: np.dtype) -> bool:
    """A long double's bytes differ among machines."""
    return dtype.kind in _ARRAY_KINDS and not (dtype.kind == "f" and dtype.itemsize > 8)


def _encode_array(array: np.ndarray, heap: bytearray) -> dict[str, Any]:
    if array.dtype.kind in "OT" and array.ndim == 1:
        return {"objects" if array.dtype.kind == "O" else "strings": encode(array.tolist(), heap)}
    if not _is_portable(array.dtype):
        raise TypeError(f"an array of {array.dtype} cannot be stored")
    place = {"dtype": array.dtype.str, "shape": list(array.shape), "offset": len(heap)}
    heap.extend(array.tobytes())
    return {"array": place}


def encode(value: Any, heap: bytearray) -> Any:
    """`value` as JSON can hold it. The bytes of its arrays are added to `heap`."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [encode(item, heap) for item in value]
    if kind is tuple:
        return {"tuple": encode(list(value), heap)}
    if kind is dict:
        return {"dict": [encode(list(pair), heap) for pair in value.items()]}
    if kind is np.ndarray:
        return _encode_array(value, heap)
    if isinstance(value, np.generic):
        return {"scalar": _encode_array(np.asarray(value), heap)}
    if kind is timedelta:
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    # The text of a time holds its offset, but not the name of its zone.
    if kind in _AS_TEXT and isinstance(getattr(value, "tzinfo", None), timezone | None):
        return {kind.__name__: _AS_TEXT[kind][0](value)}
    raise TypeError(f"{value!r}, a {kind.__name__}, cannot be stored")


def _check_cells(array: np.ndarray) -> None:
    """NumPy takes any bytes for these, and fails later."""
    if array.dtype.kind in "bU":
        is_text = array.dtype.kind == "U"
        codes = array.view(f"{array.dtype.byteorder}u4" if is_text else np.uint8)
        if codes.max(initial=0) > (sys.maxunicode if is_text else 1):
            raise ValueError(f"it has an array with a value that is no {array.dtype}")


def _is_shape(shape: list[int], n_bytes: int) -> bool:
    """An axis beside one of length 0 takes no bytes, but a loop along it still takes time."""
    return (
        len(shape) <= _MOST_AXES
        and all(type(length) is int and length >= 0 for length in shape)
        and math.prod(filter(None, shape)) <= max(n_bytes, _MOST_HOLLOW_CELLS)
    )


class Heap:
    """Each array starts where the last one ended, so no bytes are copied twice."""

    def __init__(self, content: memoryview) -> None:
        self._content, self._used = content, 0

    def next_array(self, dtype: str, shape: list[int], offset: int) -> np.ndarray:
        if not _is_shape(shape, len(self._content)):
            raise ValueError("it has an array whose shape does not fit the file")
        if not (_DTYPE_CODE.fullmatch(dtype) and _is_portable(np.dtype(dtype))):
            raise ValueError("it has an array of an unknown type")
        if offset != self._used:
            raise ValueError("its arrays do not follow one another")
        cells = np.frombuffer(self._content, dtype, math.prod(shape), offset).copy()
        _check_cells(cells)
        self._used += cells.nbytes
        return cells.reshape(shape)

    def check_all_used(self) -> None:
        if self._used != len(self._content):
            raise ValueError("it has bytes that belong to no array")


def _dict_of(pairs: list[Any]) -> dict[Any, Any]:
    """Many keys with one hash would take quadratic time."""
    if len(pairs) > 64 and 2 * len({hash(key) for key, _ in pairs}) < len(pairs):
        raise ValueError("it has a dict whose keys collide")
    return dict(pairs)


_FROM_LIST: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "dict": _dict_of,
    "objects": lambda items: np.fromiter(items, object),
    "strings": lambda items: np.fromiter(items, np.dtypes.StringDType()),
    "timedelta": lambda items: timedelta(*items),
}


def decode(stored: Any, heap: Heap, depth: int = 0) -> Any:
    if depth > _MOST_NESTING:
        raise ValueError("its values are nested too deeply")
    if isinstance(stored, list):
        return [decode(item, heap, depth + 1) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    if kind == "array":
        return heap.next_array(**content)
    if kind == "scalar":
        return decode(content, heap, depth + 1)[()]
    if kind in _FROM_LIST and isinstance(content, list):
        return _FROM_LIST[kind](decode(content, heap, depth + 1))
    if kind in _READERS and isinstance(content, str):
        return _READERS[kind](content)
    raise ValueError(f"it has a {kind[:40]!r} of an unknown form")
