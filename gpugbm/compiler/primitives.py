"""Operations that kernels can call and that Python cannot express.

A function without a body exists only in compiled code; `lowering` supplies it.
"""

from typing import Any, TypeAlias

import numpy as np

from gpugbm.compiler.arguments import Array

# Numbers that one CPU instruction handles at once. Arithmetic and comparisons work lane
# by lane, and a scalar operand applies to all of them, so a formula serves scalars and lanes.
Lanes: TypeAlias = Any
LANES = 4  # of 8 bytes each; there are twice as many of float32
LINE_PAIRS = 8
WARP = 32


# Both devices.


def float_bits(value: float) -> int:
    """The IEEE 754 bits of a float64, as a signed integer."""
    return int(np.float64(value).view(np.int64))


def bits_float(bits: int) -> float:
    """The inverse of `float_bits`."""
    return float(np.int64(bits).view(np.float64))


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression that has no branch, and works on lanes."""
    return if_true if condition else if_false


def to_float(integer: Any) -> Any:
    """The nearest float64; works on lanes."""
    return float(integer)


def square_root(value: float) -> float:
    """Correctly rounded."""
    return float(np.sqrt(value))


def load_as(cells: Array, index: int, dtype: type) -> Any:
    """The number of type `dtype` that starts at an element of a 1-D array."""


def item_bytes(array: Array) -> int:
    """The stored size of an element, which is a constant to the compiler."""


def atomic_add(array: Array, index: int, value: int) -> int:
    """Add to an element of a 1-D array, wrapping, and return its old value."""


def atomic_max(array: Array, index: int, value: int) -> int:
    """Raise an element of a signed 1-D array to at least `value`, and return its old value."""


# CPU only.


def prefetch(array: Array, index: int) -> None:
    """Start fetching an element of a 1-D array. An index out of bounds is harmless."""


def add_pair(array: Array, index: int, first: int, second: int) -> None:
    """Add to two neighbouring int64 elements with one vector instruction."""


def lowest_bit(word: int) -> int:
    """The position of the lowest one in a word that is not 0."""


def load_lanes(array: Array) -> Lanes:
    """The first elements of an int64 or a float32 array."""


def store_lanes(array: Array, lanes: Lanes) -> None:
    """The inverse of `load_lanes`."""


def load_line(array: Array, index: int) -> Lanes:
    """LINE_PAIRS pairs of an int64 array, from an element on."""


def narrow_line(line: Lanes, first_shift: int, second_shift: int) -> tuple[Lanes, Lanes]:
    """The pairs' first and second halves as float32, each shifted right so that it fits 32 bits.

    The even pairs come before the odd ones, which spares moves across a register's halves.
    """


def load_pairs(array: Array, indices: Lanes, offset: int) -> tuple[Lanes, Lanes]:
    """The elements of an int64 array at `indices + offset`, and the ones after them."""


def broadcast(value: float) -> Lanes:
    """An integer or a float in every lane."""


def any_lane(condition: Lanes) -> bool:
    """Whether a comparison held in at least one lane."""


def ordered_load(array: Array, index: int) -> int:
    """Read an int64 that other threads write, and see all that they wrote before it."""


def ordered_add(array: Array, index: int, value: int) -> int:
    """`atomic_add` that also orders this thread's other reads and writes around it."""


def ordered_store(array: Array, index: int, value: int) -> None:
    """Write an int64, publishing all that this thread wrote before it."""


def pause() -> None:
    """Tell the core that this thread is spinning."""


def call_kernel(address: int, task: int, worker: int, words: int) -> None:
    """Run one task of the compiled kernel at `address`."""


# GPU only.


def thread_index() -> int:
    """This thread's position in its block."""


def block_index() -> int:
    """This block's position in the grid."""


def block_count() -> int:
    """The number of blocks in the grid."""


def barrier() -> None:
    """Wait for every thread of the block."""


def shuffle(value: Any, lane: int) -> Any:
    """The int64 or float64 `value` of another lane. The whole warp must call it."""


def ballot(condition: bool) -> int:
    """A bit for each lane of the warp whose condition holds. The whole warp must call it."""


def count_bits(word: int) -> int:
    """The number of ones among the low 32 bits."""


def pick_byte(word: int, position: int) -> int:
    """Byte 0 to 3 of a word."""


def shared_array(dtype: type, length: int) -> Array:
    """The start of the block's shared memory, as a 1-D array of numbers."""


def load_16_bytes(array: Array, index: int) -> tuple[int, int, int, int]:
    """Four 32-bit words in one instruction, from an element on a 16-byte boundary."""
