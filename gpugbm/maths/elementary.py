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
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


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


def exp(x: float) -> float:
    """e**x to a few units in the last place, with x held within ±700."""
    x = clamp(x, 700.0)
    shifted = x * _LOG2_E + _ROUNDER
    halvings = shifted - _ROUNDER
    rest = x - halvings * _LOG_2_HIGH - halvings * _LOG_2_LOW
    total = 0.0
    for term in range(len(_EXP_SERIES)):
        total = total * rest + _EXP_SERIES[term]
    return total * power_of_two(float_bits(shifted) - _ROUNDER_BITS)


def log(x: float) -> float:
    """The natural logarithm of a positive, normal x, to a few units in the last place."""
    exponent = exponent_above(float_bits(x * 0.7071067811865476))
    mantissa = x * power_of_two(-exponent)  # within a factor of sqrt(2) from 1
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    total = 0.0
    for odd in range(23, 0, -2):  # log(mantissa) = 2 artanh(ratio)
        total = total * ratio * ratio + 1.0 / odd
    return to_float(exponent) * _LOG_2_HIGH + (to_float(exponent) * _LOG_2_LOW + 2 * ratio * total)
