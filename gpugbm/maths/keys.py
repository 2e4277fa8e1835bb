"""Floats as integer keys in the same order, which gives NaN a place and the two zeros one key."""

import math

import numpy as np

from gpugbm.compiler.primitives import bits_float, float_bits, select
from gpugbm.maths.elementary import MAGNITUDE_BITS

LOWEST_KEY = -(2**63)
HIGHEST_KEY = 2**63 - 1
MISSING_KEY = LOWEST_KEY
INFINITY_KEY = float_bits(math.inf)


def key_of(value: float, missing: int) -> int:
    """The key of a value, or `missing` for NaN."""
    bits = float_bits(value)
    magnitude = bits & MAGNITUDE_BITS
    return select(magnitude > INFINITY_KEY, missing, select(bits < 0, -magnitude, magnitude))


def value_of(key: int) -> float:
    """The inverse of `key_of`, for a key that is not missing."""
    return select(key < 0, -bits_float(-key), bits_float(key))


def keys_of(values: np.ndarray) -> np.ndarray:
    """`key_of` for a host array with no NaN."""
    magnitudes = np.abs(values).view(np.int64)
    return np.where(values < 0, -magnitudes, magnitudes)
