"""The scikit-learn estimators."""

from gpugbm.estimators.batches import Batches
from gpugbm.estimators.classifier import GBMClassifier
from gpugbm.estimators.dataset import Dataset
from gpugbm.estimators.importing import from_lightgbm, from_sklearn, from_xgboost
from gpugbm.estimators.persistence import load
from gpugbm.estimators.ranker import GBMRanker
from gpugbm.estimators.regressor import GBMRegressor
from gpugbm.estimators.validation import cv

__all__ = [
    "Batches",
    "Dataset",
    "GBMClassifier",
    "GBMRanker",
    "GBMRegressor",
    "cv",
    "from_lightgbm",
    "from_sklearn",
    "from_xgboost",
    "load",
]
