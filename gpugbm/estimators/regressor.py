"""Regression."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import RegressorMixin

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.inputs import LARGEST_MAGNITUDE, finite_numbers, for_scoring, refuse_first
from gpugbm.objectives import SQUARED_ERROR, Objective


def _only_score(backend: Backend, scores: Array) -> Array:
    return scores.reshape(-1)


class GBMRegressor(RegressorMixin, GBMEstimator):
    """Gradient-boosted trees that minimise squared error. docs/parameters.md has the parameters."""

    def _objective(self) -> Objective:
        return SQUARED_ERROR

    def _targets(self, backend: Backend, y: Array, kept_rows: Array, learn: bool) -> Array:
        targets = finite_numbers(backend, y, "y")
        reason = f"targets must lie within ±{LARGEST_MAGNITUDE:g}"
        refuse_first(backend.xp.abs(targets) > LARGEST_MAGNITUDE, targets, "y", reason)
        return targets[kept_rows] if len(kept_rows) else targets

    def predict(self, X: Any) -> Array:
        """A float64 prediction for each row; a CuPy array if X is one."""
        return self._predict(X, _only_score)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        return self._predict_stages(X, _only_score)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        from sklearn.metrics import r2_score

        y, predicted, sample_weight = for_scoring(y, self.predict(X), sample_weight)
        return r2_score(y, predicted, sample_weight=sample_weight)
