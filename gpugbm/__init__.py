"""Gradient-boosted trees that train fast on a GPU or a CPU, and give the same model on both."""

from gpugbm.callbacks import Round
from gpugbm.devices import DeviceError, list_devices
from gpugbm.estimators import GBMClassifier, GBMRegressor, load

__all__ = [
    "DeviceError",
    "GBMClassifier",
    "GBMRegressor",
    "Round",
    "__version__",
    "list_devices",
    "load",
]
__version__ = "0.1.0"
