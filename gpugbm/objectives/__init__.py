"""Losses. Each is one record of scalar functions, compiled for both devices."""

from gpugbm.objectives.log_loss import BINARY_LOG_LOSS, MULTICLASS_LOG_LOSS
from gpugbm.objectives.objective import Objective
from gpugbm.objectives.squared_error import SQUARED_ERROR

__all__ = ["BINARY_LOG_LOSS", "MULTICLASS_LOG_LOSS", "SQUARED_ERROR", "Objective"]
