"""Gradient-boosted trees that train fast on a GPU or a CPU, and give the same model on both."""

from gpugbm.callbacks import Round
from gpugbm.devices import DeviceError, list_devices
from gpugbm.estimators import (
    Batches,
    Dataset,
    GBMClassifier,
    GBMRanker,
    GBMRegressor,
    cv,
    from_lightgbm,
    from_sklearn,
    from_xgboost,
    load,
)
from gpugbm.fitting.cross_validation import CrossValidation
from gpugbm.objectives.custom import scalar_objective

__all__ = [
    "Batches",
    "CrossValidation",
    "Dataset",
    "DeviceError",
    "GBMClassifier",
    "GBMRanker",
    "GBMRegressor",
    "Round",
    "__version__",
    "cv",
    "from_lightgbm",
    "from_sklearn",
    "from_xgboost",
    "list_devices",
    "load",
    "scalar_objective",
]
__version__ = "0.3.0"
