"""Standard normal, logistic and extreme-value distributions, in logarithms, far into the tails."""

from gpugbm.compiler.primitives import select
from gpugbm.maths.elementary import exp, log

NORMAL, LOGISTIC, EXTREME = 0.0, 1.0, 2.0
LOG_ROOT_TWO_PI = 0.9189385332046727
_STEEPEST = 40.0  # the extreme-value density falls as exp(-exp(z))

# A Chebyshev fit, to 1e-12, of (1 + z) times Mills's ratio, in powers of (z - 4) / (z + 4).
_MILLS_SERIES = (
    *(-8.34790703490979e-08, 5.618586247782866e-07, 1.1071814098279e-06, -5.245920230032467e-06),
    *(-8.667256000097255e-06, 3.2948196535209396e-05, 5.3294343613601875e-05),
    *(-0.00021953781407232692, -0.00023670948228197435, 0.0017416215579269558),
    *(-0.0007159496124528966, -0.012539060334652146, 0.04495912896339663, -0.08070801384228496),
    *(0.07169048120545844, 0.0350918803898403, -0.24239967052183234, 1.1832619145668473),
)


def _mills_ratio(z: float) -> float:
    """The normal's upper tail over its density, for z from 0 up."""
    ratio, total = (z - 4.0) / (z + 4.0), 0.0
    for term in range(len(_MILLS_SERIES)):
        total = total * ratio + _MILLS_SERIES[term]
    return total / (1.0 + z)


def _softplus(z: float) -> float:
    return select(z > 0.0, z, 0.0) + log(1.0 + exp(-abs(z)))


def log_density(kind: float, z: float) -> float:
    if kind == NORMAL:
        return -0.5 * z * z - LOG_ROOT_TWO_PI
    return (
        z - 2.0 * _softplus(z) if kind == LOGISTIC else min(z, _STEEPEST) - exp(min(z, _STEEPEST))
    )


def density_slopes(kind: float, z: float) -> tuple[float, float]:
    """The first two derivatives of `log_density`."""
    if kind == NORMAL:
        return -z, -1.0
    odds = exp(min(z, _STEEPEST))
    if kind == LOGISTIC:
        return (1.0 - odds) / (1.0 + odds), -2.0 * odds / ((1.0 + odds) * (1.0 + odds))
    return 1.0 - odds, -odds


def extreme_slopes(low: float, high: float) -> tuple[float, float]:
    """Those of the log of an interval's chance, as it moves. The usual formulas cancel above 0."""
    hazard = exp(min(low, _STEEPEST))
    added = hazard * (exp(min(high - low, _STEEPEST)) - 1.0)
    share = added / (exp(added) - 1.0)
    return share - hazard, -hazard - share * (added + share - 1.0)


def log_tail(kind: float, z: float, side: float) -> float:
    """Of the chance of a value above z if `side` is 1, or below it if that is -1."""
    if kind == LOGISTIC:
        return -_softplus(side * z)
    if kind == EXTREME:
        hazard = exp(min(z, _STEEPEST))
        if side > 0.0:
            return -hazard
        return z - 0.5 * hazard if hazard < 1e-5 else log(1.0 - exp(-hazard))
    density, mills = log_density(NORMAL, z), _mills_ratio(abs(z))
    return density + log(mills) if side * z >= 0.0 else log(1.0 - exp(density) * mills)
