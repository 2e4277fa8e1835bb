"""Losses. Each is one record of scalar functions, compiled for both devices."""

from collections.abc import Callable

import numpy as np

from gpugbm.objectives.aft import accelerated_failure_time
from gpugbm.objectives.cox import COX
from gpugbm.objectives.custom import UNKNOWN_LOSS
from gpugbm.objectives.huber import huber
from gpugbm.objectives.log_loss import BINARY_LOG_LOSS, CROSS_ENTROPY, MULTICLASS_LOG_LOSS
from gpugbm.objectives.normal import NORMAL
from gpugbm.objectives.objective import Objective
from gpugbm.objectives.quantile import ABSOLUTE_ERROR, quantile
from gpugbm.objectives.squared_error import SQUARED_ERROR
from gpugbm.objectives.tweedie import GAMMA, POISSON, tweedie
from gpugbm.params import CUSTOM, RegressorParameters

__all__ = ["BINARY_LOG_LOSS", "MULTICLASS_LOG_LOSS", "OF_QUANTITIES", "SQUARED_ERROR", "Objective"]


def _quantile(given: RegressorParameters) -> Objective:
    return quantile([0.5] if given.quantile is None else np.ravel(given.quantile).tolist())


def _aft(given: RegressorParameters) -> Objective:
    scale = float(given.aft_loss_distribution_scale or 1.0)
    return accelerated_failure_time(given.aft_loss_distribution or "normal", scale)


# By the names that `objective` takes.
OF_QUANTITIES: dict[str, Callable[[RegressorParameters], Objective]] = {
    "squared_error": lambda given: SQUARED_ERROR,
    "absolute_error": lambda given: ABSOLUTE_ERROR,
    "huber": lambda given: huber(float(given.huber_delta or 1.0)),
    "quantile": _quantile,
    "poisson": lambda given: POISSON,
    "gamma": lambda given: GAMMA,
    "tweedie": lambda given: tweedie(float(given.tweedie_variance_power or 1.5)),
    "normal": lambda given: NORMAL,
    "cross_entropy": lambda given: CROSS_ENTROPY,
    "cox": lambda given: COX,
    "aft": _aft,
    CUSTOM: lambda given: UNKNOWN_LOSS,
}
