"""What stands in for `math` and `numpy` in a user's scalar objective: the same on both devices."""

from math import e, fabs, inf, pi

from gpugbm.compiler.primitives import select, square_root
from gpugbm.maths.elementary import exp as _bounded_exp
from gpugbm.maths.elementary import log as _positive_log
from gpugbm.maths.elementary import power_of_two

__all__ = ["e", "fabs", "inf", "pi"]
__all__ += ["abs", "exp", "expm1", "log", "log1p", "maximum", "minimum", "sign", "sqrt", "tanh"]

abs = fabs
_NAN = float("nan")
_LOG_2_TO_64 = 44.3614195558365


def sign(x: float) -> float:
    return select(x > 0, 1.0, select(x < 0, -1.0, x * 1.0))


def minimum(x: float, y: float) -> float:
    return min(x, y)


def maximum(x: float, y: float) -> float:
    return max(x, y)


def sqrt(x: float) -> float:
    return square_root(x * 1.0)


def exp(x: float) -> float:
    if fabs(x) <= 700.0:
        return _bounded_exp(x * 1.0)
    return _bounded_exp(x / 2) * _bounded_exp(x / 2) if x == x else _NAN


def log(x: float) -> float:
    if 0 < x < inf:
        side = 1.0 if x > 1e300 else -1.0 if x < 1e-300 else 0.0
        return _positive_log(x * power_of_two(-64 * int(side))) + side * _LOG_2_TO_64
    return -inf if x == 0 else inf if x > 0 else _NAN


def log1p(x: float) -> float:
    """The quotient makes up for what rounding took from 1 + x."""
    return x * 1.0 if 1.0 + x == 1.0 or x == inf else log(1.0 + x) * (x / ((1.0 + x) - 1.0))


def expm1(x: float) -> float:
    power = exp(x)
    if fabs(x) > 1.0:
        return power - 1.0
    return x * 1.0 if power == 1.0 else (power - 1.0) * (x / log(power))


def tanh(x: float) -> float:
    less = expm1(-2.0 * fabs(x))
    return sign(x) * -less / (less + 2.0)
