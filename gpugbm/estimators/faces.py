"""The models as scikit-learn estimators.

scikit-learn and the SciPy that it brings are half of a short process's imports, so the shell uses
the models themselves.
"""

from os import PathLike
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags

from gpugbm.estimators.classifier import Classifier
from gpugbm.estimators.persistence import load_as
from gpugbm.estimators.ranker import Ranker
from gpugbm.estimators.regressor import Regressor
from gpugbm.params.peers import advice_on


class Face(BaseEstimator):
    """It refuses a parameter under another library's name, with advice."""

    # Not in __init__, which is generated, and whose signature scikit-learn reads.
    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        if parameters and (advice := advice_on(parameters, cls._get_param_names())):
            raise TypeError(advice)
        return super().__new__(cls)

    def set_params(self, **parameters: Any) -> Self:
        if advice := advice_on(parameters, self._get_param_names()):
            raise ValueError(advice)
        return super().set_params(**parameters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class GBMClassifier(Classifier, ClassifierMixin, Face):
    """Gradient-boosted trees that minimise log loss. docs/parameters.md has the parameters."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class GBMRegressor(Regressor, MultiOutputMixin, RegressorMixin, Face):
    """Gradient-boosted trees for quantities or times. docs/parameters.md has the parameters."""


class GBMRanker(Ranker, Face):
    """Gradient-boosted trees that order a query's rows. docs/parameters.md has the parameters."""

    # Under scikit-learn's metadata routing, a search passes these on without being asked to.
    __metadata_request__fit: ClassVar = {"qid": True, "groups": False}
    __metadata_request__score: ClassVar = {"qid": True}


def load(path: str | PathLike[str]) -> GBMRegressor | GBMClassifier | GBMRanker:
    """The estimator that `save` wrote. No code in the file is run.

    A file that is cut, damaged, foreign or from a newer release raises ValueError.
    """
    return load_as(path, (GBMRegressor, GBMClassifier, GBMRanker))
