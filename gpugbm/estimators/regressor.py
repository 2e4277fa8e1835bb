"""Regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from gpugbm.backends.prediction import convert_scores
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.inputs import bounded_numbers, for_scoring, refuse_first
from gpugbm.objectives import OF_QUANTITIES, Objective
from gpugbm.params import RegressorParameters, objective_settings


class GBMRegressor(RegressorMixin, RegressorParameters, GBMEstimator):
    """Gradient-boosted trees for a quantity. docs/parameters.md has the parameters."""

    objective_settings_: dict[str, Any]

    def _objective(self) -> Objective:
        return OF_QUANTITIES[self.objective](self)

    def _fitted_objective(self) -> Objective:
        return OF_QUANTITIES[self.objective_](RegressorParameters(**self.objective_settings_))

    def _n_outputs(self) -> int:
        return 2 if self.objective == "normal" else np.size(self.quantile)

    def _targets(self, backend: Backend, y: Array, kept_rows: Array, learn: bool) -> Array:
        targets, domain = bounded_numbers(backend, y, "y"), self._objective().domain
        if domain is not None:
            reason = f'under objective="{self.objective}" every value must be {domain.description}'
            refuse_first(~domain.contains(targets), targets, "y", reason)
        if learn:
            self.objective_settings_ = objective_settings(self)
        return targets[kept_rows] if len(kept_rows) else targets

    def _predictions(self, backend: Backend, scores: Array) -> Array:
        if (link := self._fitted_objective().link) is not None:
            scores = convert_scores(backend, link, scores, scores.shape[1])
        return scores.reshape(-1) if scores.shape[1] == 1 else scores

    def predict(self, X: Any, offset: Any = None) -> Array:
        """A float64 prediction for each row; a CuPy array if X is one.

        With several quantiles there is a column for each. Under "normal" the two columns are the
        mean and the standard deviation.
        """
        return self._predict(X, offset, self._predictions)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return self._predict_stages(X, offset, self._predictions)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R² of the predictions: of the mean, or of the quantile nearest the median."""
        from sklearn.metrics import r2_score

        y, predicted, sample_weight = for_scoring(y, self.predict(X, offset), sample_weight)
        central = predicted.reshape(len(predicted), -1)[:, self._fitted_objective().central_output]
        return r2_score(y, central, sample_weight=sample_weight)
