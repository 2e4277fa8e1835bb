"""The error for a parameter under another library's name."""

from typing import Any, Self

from sklearn.base import BaseEstimator

from gpugbm.params.peers import advice_on


class RefusesPeerNames(BaseEstimator):
    # Not in __init__, which is generated, and whose signature scikit-learn reads.
    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        if parameters and (advice := advice_on(parameters, cls._get_param_names())):
            raise TypeError(advice)
        return super().__new__(cls)

    def set_params(self, **parameters: Any) -> Self:
        if advice := advice_on(parameters, self._get_param_names()):
            raise ValueError(advice)
        return super().set_params(**parameters)
