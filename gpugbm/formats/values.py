"""Python values as JSON and raw array bytes, with their exact types.

JSON's own values stand for themselves. Any other is an object whose one key names its type.
"""

import math
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import numpy as np

_ARRAY_KINDS = "biufSUMm"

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


def _decode_array(heap: memoryview, dtype: str, shape: list[int], offset: int) -> np.ndarray:
    if not _is_portable(np.dtype(dtype)) or min(shape, default=0) < 0:
        raise ValueError(f"it has an array of {dtype} with the shape {shape}")
    return np.frombuffer(heap, dtype, math.prod(shape), offset).reshape(shape).copy()


def decode(stored: Any, heap: memoryview) -> Any:
    if isinstance(stored, list):
        return [decode(item, heap) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    if kind == "array":
        return _decode_array(heap, **content)
    content = decode(content, heap)
    match kind:
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "objects":
            return np.fromiter(content, object)
        case "strings":
            return np.array(content, np.dtypes.StringDType())
        case "scalar":
            return content[()]
        case "timedelta":
            return timedelta(*content)
    return _READERS[kind](content)
