"""Binary and multiclass classification."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from gpugbm.backends.prediction import convert_scores
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.devices import on_host
from gpugbm.estimators.base import GBMEstimator, Task
from gpugbm.estimators.inputs import refuse_first
from gpugbm.objectives import BINARY_LOG_LOSS, MULTICLASS_LOG_LOSS, Objective
from gpugbm.params import MAX_CLASSES

_MISSING_LABEL = "every row needs a label"


def _is_missing(label: Any) -> bool:
    """None, or a marker that is not equal to itself: NaN, NaT or pandas' NA."""
    equal = label == label
    return label is None or not (isinstance(equal, bool | np.bool_) and equal)


def _check_labels(xp: Any, y: Array) -> None:
    if y.dtype.kind == "f":
        refuse_first(~xp.isfinite(y), y, "y", _MISSING_LABEL)
        reason = "Unknown label type: continuous. Use GBMRegressor, or whole numbers or strings"
        refuse_first(xp.floor(y) != y, y, "y", reason)
    elif y.dtype.kind in "mM":
        refuse_first(np.isnat(y), y, "y", _MISSING_LABEL)
    elif y.dtype.kind == "O":
        refuse_first(np.fromiter(map(_is_missing, y), bool), y, "y", _MISSING_LABEL)


def _encode(xp: Any, y: Array) -> tuple[np.ndarray, Array]:
    """The sorted classes, and each row's position among them."""
    if y.dtype.kind != "O":
        classes = xp.unique(y)
        return on_host(classes), xp.searchsorted(classes, y)
    try:
        positions = {label: position for position, label in enumerate(sorted(set(y)))}
    except TypeError as error:
        raise ValueError(f"the labels in y must be of one sortable type: {error}") from None
    return np.fromiter(positions, object), np.fromiter(map(positions.__getitem__, y), np.int64)


def _raw_scores(backend: Backend, scores: Array) -> Array:
    return scores.reshape(-1) if scores.shape[1] == 1 else scores


class GBMClassifier(ClassifierMixin, GBMEstimator):
    """Gradient-boosted trees that minimise log loss. docs/parameters.md has the parameters."""

    classes_: np.ndarray

    def _guess_outputs(self, y: Array) -> int:
        n_classes = len(set(map(str, on_host(y[:: len(y) // 500 + 1]).tolist())))
        return n_classes if n_classes > 2 else 1

    def _objective(self) -> Objective:
        return BINARY_LOG_LOSS if len(self.classes_) == 2 else MULTICLASS_LOG_LOSS

    def _task(self, backend: Backend, y: Array, kept_rows: Array) -> Task:
        if y.dtype.kind in "biuf" and y.dtype.isnative:
            xp, y = backend.xp, backend.to_device(y)
        else:
            xp, kept_rows = np, backend.to_host(kept_rows)
        _check_labels(xp, y)
        self.classes_, positions = _encode(xp, y[kept_rows] if len(kept_rows) else y)
        if len(self.classes_) == 1:
            raise ValueError(f"y has only one class, {self.classes_[0]}: a classifier needs two")
        if len(self.classes_) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and the limit is {MAX_CLASSES:,}: "
                "for a quantity, use GBMRegressor"
            )
        return Task(self._objective(), backend.to_float64(positions))

    def _probabilities(self, backend: Backend, scores: Array) -> Array:
        convert = self._objective().probabilities
        assert convert is not None
        return convert_scores(backend, convert, scores, len(self.classes_))

    def _labels(self, backend: Backend, scores: Array) -> Array:
        best = (
            (scores[:, 0] > 0).astype(np.int64) if scores.shape[1] == 1 else scores.argmax(axis=1)
        )
        if self.classes_.dtype.kind in "biuf":
            return backend.to_device(self.classes_)[best]
        return self.classes_[backend.to_host(best)]

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row; a CuPy array if X is one and the labels are numbers."""
        return self._predict(X, self._labels)

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes), in the order of `classes_`."""
        return self._predict(X, self._probabilities)

    def decision_function(self, X: Any) -> Array:
        """Raw scores: the log-odds of the second of two classes, or else (rows, classes)."""
        return self._predict(X, _raw_scores)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predicted classes after each round."""
        return self._predict_stages(X, self._labels)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """The probabilities after each round."""
        return self._predict_stages(X, self._probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        from sklearn.metrics import accuracy_score

        y, predicted, sample_weight = map(on_host, (y, self.predict(X), sample_weight))
        return accuracy_score(y, predicted, sample_weight=sample_weight)
