"""Rounding, exp and log in plain arithmetic. Each maths library rounds these in its own way."""

import math

from gpugbm.compiler.primitives import bits_float, float_bits, select, to_float

# Adding this to a float below 2**51 leaves its nearest integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = float_bits(_ROUNDER)

MAGNITUDE_BITS = 2**63 - 1  # all but the sign

_LOG2_E = 1.4426950408889634
# The high part of log(2) ends in zeros, so its product with an exponent is exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(1, 13))
_ARTANH_SERIES = tuple(1 / odd for odd in range(3, 27, 2))


def nearest_integer(value: float) -> int:
    """Round half to even, for |value| < 2**51. Unlike a cast, it is the same on x86 and PTX."""
    return float_bits(value + _ROUNDER) - _ROUNDER_BITS


def clamp(value: float, limit: float) -> float:
    """`value` held within ±limit. NaN becomes the limit."""
    value = select(value < limit, value, limit)
    return select(value > -limit, value, -limit)


def power_of_two(exponent: int) -> float:
    """For exponents from -1022 to 1023."""
    return bits_float((exponent + 1023) << 52)


def exponent_above(magnitude_bits: int) -> int:
    """The least e with value < 2**e, from the bits of a value that is not negative."""
    return (magnitude_bits >> 52) - 1022


def _series(terms: tuple[float, ...], x: float) -> float:
    """Twelve terms, from the power 0, by Estrin's scheme: few steps wait for one another."""
    a, b, c, d, e, f, g, h, i, j, k, m = terms
    square = x * x
    fourth = square * square
    middle, high = e + f * x + (g + h * x) * square, i + j * x + (k + m * x) * square
    return a + b * x + (c + d * x) * square + (middle + high * fourth) * fourth


def exp(x: float) -> float:
    """e**x to a few units in the last place, with x held within ±700."""
    x = clamp(x, 700.0)
    shifted = x * _LOG2_E + _ROUNDER
    halvings = shifted - _ROUNDER
    rest = x - halvings * _LOG_2_HIGH - halvings * _LOG_2_LOW
    total = 1.0 + rest * _series(_EXP_SERIES, rest)
    return total * power_of_two(float_bits(shifted) - _ROUNDER_BITS)


def log(x: float) -> float:
    """The natural logarithm of a positive, normal x, to a few units in the last place."""
    exponent = exponent_above(float_bits(x * 0.7071067811865476))
    mantissa = x * power_of_two(-exponent)  # within a factor of sqrt(2) from 1
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    total = 1.0 + square * _series(_ARTANH_SERIES, square)  # log(mantissa) = 2 artanh(ratio)
    return to_float(exponent) * _LOG_2_HIGH + (to_float(exponent) * _LOG_2_LOW + 2 * ratio * total)
