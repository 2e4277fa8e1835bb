"""Regression and survival."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import numpy as np

from gpugbm.backends.prediction import Predictor, linked
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import for_scoring, training_set
from gpugbm.estimators.inputs import Given, checked_targets
from gpugbm.estimators.times import checked_bounds
from gpugbm.fitting.fit import Fitted
from gpugbm.fitting.intervals import Calibrator, bounds_of, check_coverage, tail_ratios
from gpugbm.objectives import OF_QUANTITIES, Objective
from gpugbm.params import SURVIVAL_OBJECTIVES, RegressorParameters, seed_of


@lru_cache
def _objective_for(name: str, n_targets: int, *settings: tuple[str, Any]) -> Objective:
    return OF_QUANTITIES[name](RegressorParameters(**dict(settings)))._replace(n_targets=n_targets)


class Regressor(RegressorParameters, GBMEstimator):
    def _objective(self) -> Objective:
        settings = self.objective_settings_.items()
        frozen = ((name, tuple(one) if type(one) is list else one) for name, one in settings)
        return _objective_for(self.objective_, self.n_targets_, *frozen)

    def _count_targets(self, y: Array) -> int:
        return 1 if self.objective_ in SURVIVAL_OBJECTIVES else super()._count_targets(y)

    def _n_outputs(self) -> int:
        each = (
            2
            if self.objective_ == "normal"
            else np.size(self.objective_settings_.get("quantile", 0))
        )
        if each > 1 and self.n_targets_ > 1:
            raise ValueError(
                f'objective="{self.objective_}" has {each} outputs for a target, so y must be 1-D'
            )
        return each * self.n_targets_

    def _targets(self, backend: Backend, given: Given, kept_rows: Array) -> Array:
        if self.objective_ in SURVIVAL_OBJECTIVES:
            targets = checked_bounds(backend, given, self.objective_)
        else:
            targets = checked_targets(backend, given.y, self._objective())
        return targets[kept_rows] if len(kept_rows) else targets

    def _predictions(self, backend: Backend, scores: Array) -> Array:
        predictions = linked(backend, self._objective(), scores)
        return predictions.reshape(-1) if scores.shape[1] == 1 else predictions

    def predict(self, X: Any, offset: Any = None) -> Array:
        """A float64 prediction for each row; a CuPy array if X is one.

        With several targets or quantiles there is a column for each. Under "normal" the two columns
        are the mean and the standard deviation. "cox" gives a hazard ratio, and "aft" a time.
        """
        return self._predict(X, offset, self._predictions)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return self._predict_stages(X, offset, self._predictions)

    def _adopt(self, fitted: Fitted, device: str) -> None:
        super()._adopt(fitted, device)
        self.calibration_ = fitted.calibration

    def _check_has_errors(self) -> None:
        self._check_fitted()
        if self.objective_ in SURVIVAL_OBJECTIVES:
            raise ValueError(
                f'objective="{self.objective_}" has no intervals: its times may be censored'
            )

    def calibrate(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Base `predict_interval` on these rows, which the model must not have trained on.

        A default fit needs no such step. It replaces any earlier calibration, and leaves `predict`
        as it is.
        """
        self._check_has_errors()
        data = training_set(X, y=y, sample_weight=sample_weight, offset=offset)
        with self._open(data.given.source) as backend:
            source, labels, *_ = self._labelled(backend, data, trains=False)
            table = self._encoded(backend, source)
            calibrator = Calibrator(backend, self._objective(), self.schema_, self.forest_, table)
            self.calibration_ = calibrator.on_new_rows(labels, seed_of(self))
        return self

    def _tail_ratios(self, coverage: float) -> np.ndarray:
        self._check_has_errors()
        check_coverage(coverage)
        if (calibration := vars(self).get("calibration_")) is None:
            raise ValueError(
                "this model has no held-out errors for intervals: call calibrate(X, y) with rows "
                "that it did not train on, or fit it with no n_estimators to 20 rows or more"
            )
        return tail_ratios(calibration, float(coverage))

    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Array:
        """Lower and upper bounds that hold y for a share `coverage` of new rows, on average.

        The shape is (rows, 2), or (rows, 2, targets) with several; a CuPy array if X is one. After
        a fit with `n_estimators`, call `calibrate` first. See docs/intervals.md.
        """
        tails = self._tail_ratios(coverage)
        assert self.calibration_ is not None
        spread, objective = self.calibration_.spread, self._objective()

        def bounds(predictor: Predictor, scores: Array) -> Array:
            return bounds_of(predictor.backend, objective, spread, tails, predictor.given, scores)

        return self._finished(X, offset, bounds)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """R², of the mean or of the quantile nearest the median; for survival, the concordance."""
        from sklearn.metrics import r2_score

        if vars(self).get("objective_") in SURVIVAL_OBJECTIVES:
            return self._measure(
                "concordance", training_set(X, y=y, sample_weight=sample_weight, offset=offset)
            )
        y, predicted, sample_weight = for_scoring(X, y, self.predict(X, offset), sample_weight)
        if predicted.ndim > 1 and self.n_targets_ == 1:
            predicted = predicted[:, self._objective().central_output]
        return r2_score(y, predicted, sample_weight=sample_weight)
