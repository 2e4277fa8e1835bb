"""The scikit-learn estimators."""

from gpugbm.estimators.classifier import GBMClassifier
from gpugbm.estimators.persistence import load
from gpugbm.estimators.regressor import GBMRegressor

__all__ = ["GBMClassifier", "GBMRegressor", "load"]
