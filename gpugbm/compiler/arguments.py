"""How Python values reach a kernel: as a type, which picks the code, and as 64-bit words."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args, get_type_hints

import numpy as np

# A C-contiguous NumPy or CuPy array, or `Records`. Inside a kernel it has `len`, `shape`,
# indexing and `[start:stop]`, with no negative indices and no bounds checks. Its elements read
# as int64 or float64, whatever their stored width.
Array: TypeAlias = Any

CACHE_LINE = 64

# Narrow storage for a field of a record.
Int32 = Annotated[int, np.int32]
Byte = Annotated[int, np.uint8]
SignedByte = Annotated[int, np.int8]


@cache
def record_dtype(record: type) -> np.dtype:
    """The memory layout of a NamedTuple of numbers."""
    stored = {int: np.int64, float: np.float64}
    hints = get_type_hints(record, include_extras=True)
    fields = [(name, stored.get(hint) or get_args(hint)[1]) for name, hint in hints.items()]
    return np.dtype(fields, align=True)


@dataclass(frozen=True)
class Records:
    """An array whose elements are NamedTuples. CuPy has no such arrays, so it holds words."""

    record: type
    words: Array  # int64, (*shape, words per record)

    @classmethod
    def empty(cls, xp: Any, record: type, *shape: int) -> "Records":
        n_words, rest = divmod(record_dtype(record).itemsize, 8)
        assert not rest, "a record must fill whole words"
        return cls(record, xp.empty((*shape, n_words), np.int64))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.words.shape[:-1]

    def __getitem__(self, index: Any) -> "Records":
        return Records(self.record, self.words[index])

    def fields(self) -> np.ndarray:
        """Records on the host, viewed as a structured array."""
        return self.words.view(record_dtype(self.record))[..., 0]


@dataclass(frozen=True)
class Bytes:
    """An array of any layout, passed as the bytes at its first element, for `load_as`."""

    array: Array
    owner: Any  # keeps alive whatever else the kernel reaches from there


class ArrayKind(NamedTuple):
    element: Any  # a dtype's name or a record's class
    ndim: int


class TupleKind(NamedTuple):
    container: type
    members: tuple[Hashable, ...]


def aligned_empty(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """A host array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    storage = np.empty(size + CACHE_LINE, np.uint8)
    start = -storage.ctypes.data % CACHE_LINE
    return storage[start : start + size].view(dtype).reshape(shape)


def address_of(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def flatten(value: Any, words: list[int]) -> Hashable:
    """Append the words of `value`, in the order of Numba's calling convention; return its kind.

    A function or None is a compile-time constant: it is its own kind, and its word is unused.
    """
    if isinstance(value, tuple):
        return TupleKind(type(value), tuple(flatten(member, words) for member in value))
    if isinstance(value, int | np.integer):
        words.append(int(value))
        return int
    if isinstance(value, float):
        words.append(int(np.float64(value).view(np.int64)))
        return float
    if value is None or isinstance(value, FunctionType):
        words.append(0)
        return value
    if isinstance(value, Bytes):
        words += (address_of(value.array), 0)
        return ArrayKind("B", 1)
    storage = value.words if isinstance(value, Records) else value
    if not storage.flags.c_contiguous:
        raise TypeError("a kernel needs C-contiguous arrays")
    words += (address_of(storage), *value.shape)
    element = value.record if isinstance(value, Records) else value.dtype.char
    return ArrayKind(element, len(value.shape))


def describe(kind: Any) -> str:
    """A text for a kind that is the same in every process."""
    if isinstance(kind, tuple):
        return f"({','.join(map(describe, kind))})"
    if isinstance(kind, type | FunctionType):
        return f"{kind.__module__}.{kind.__qualname__}"
    return str(kind)
