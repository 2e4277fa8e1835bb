"""Gradient-boosted trees that train fast on a GPU or a CPU, and give the same model on both."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpugbm.callbacks import Round
    from gpugbm.devices import DeviceError, list_devices
    from gpugbm.estimators.batches import Batches
    from gpugbm.estimators.dataset import Dataset
    from gpugbm.estimators.faces import GBMClassifier, GBMRanker, GBMRegressor, load
    from gpugbm.estimators.importing import from_lightgbm, from_sklearn, from_xgboost
    from gpugbm.estimators.validation import cv
    from gpugbm.fitting.cross_validation import CrossValidation
    from gpugbm.objectives.custom import scalar_objective

# Each is imported at its first use, or the shell would import scikit-learn with this package.
_HOMES = {
    "Batches": "estimators.batches",
    "CrossValidation": "fitting.cross_validation",
    "Dataset": "estimators.dataset",
    "DeviceError": "devices",
    "GBMClassifier": "estimators.faces",
    "GBMRanker": "estimators.faces",
    "GBMRegressor": "estimators.faces",
    "Round": "callbacks",
    "cv": "estimators.validation",
    "from_lightgbm": "estimators.importing",
    "from_sklearn": "estimators.importing",
    "from_xgboost": "estimators.importing",
    "list_devices": "devices",
    "load": "estimators.faces",
    "scalar_objective": "objectives.custom",
}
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
__version__ = "0.4.0"


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"gpugbm.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
