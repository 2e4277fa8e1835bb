"""Binary, multiclass and multi-label classification."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpugbm.backends.prediction import linked
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.devices import on_host
from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import for_scoring
from gpugbm.estimators.inputs import (
    Given,
    checked_targets,
    distinct_labels,
    refuse_first,
)
from gpugbm.estimators.weights import checked_weights
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.objectives import BINARY_LOG_LOSS, MULTICLASS_LOG_LOSS, Objective
from gpugbm.objectives.log_loss import LABEL_LOG_LOSS
from gpugbm.params import MAX_CLASSES, ClassifierParameters

# With a class to a row there is nothing to learn, and memory grows with the square of the rows.
FEW_CLASSES, ID_SHARE = 256, 0.9


def _check_classes(classes: np.ndarray, y: Array) -> None:
    if classes.dtype.kind == "f" and (fractions := classes[classes % 1 != 0]).size:
        reason = "use GBMRegressor, or whole numbers or strings as labels"
        y = on_host(y)
        refuse_first(np.isin(y, fractions), y, "Unknown label type: continuous. y", reason)
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes[0]}: a classifier needs two")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}: "
            "for a quantity, use GBMRegressor"
        )
    if len(classes) > max(FEW_CLASSES, ID_SHARE * len(y)):
        raise ValueError(
            f"y has {len(classes):,} classes in {len(y):,} rows, like a column of IDs: "
            "for a quantity, use GBMRegressor"
        )


def _raw_scores(backend: Backend, scores: Array) -> Array:
    return scores.reshape(-1) if scores.shape[1] == 1 else scores


class Classifier(ClassifierParameters, GBMEstimator):
    classes_: np.ndarray

    def _guess_outputs(self, y: Array) -> int:
        if y.ndim > 1:
            return y.shape[1]
        n_classes = len(set(map(str, on_host(y[:: len(y) // 500 + 1]).tolist())))
        return n_classes if n_classes > 2 else 1

    def _n_outputs(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else self.n_targets_

    def _objective(self) -> Objective:
        if self.n_targets_ > 1:
            return LABEL_LOG_LOSS._replace(n_targets=self.n_targets_)
        return BINARY_LOG_LOSS if len(self.classes_) == 2 else MULTICLASS_LOG_LOSS

    def _training_weights(self, backend: Backend, given: Given) -> Array | None:
        if self.class_weight is None:
            return given.weights
        if self.n_targets_ > 1:
            raise ValueError("class_weight has no meaning with several labels: give sample_weight")
        xp, weights = backend.xp, backend.xp.ones(given.source.n_rows, np.float64)
        if given.weights is not None:
            weights = checked_weights(backend, given.weights)
        classes, positions = distinct_labels(backend, given.y, xp.empty(0, np.int32), "y")
        _check_classes(classes, given.y)
        positions, labels = backend.to_device(positions), list(classes)
        if isinstance(self.class_weight, dict):
            # A fold may lack a rare class, so a spare key is a mistake only if a class has none.
            present = set(labels)
            unknown = [label for label in self.class_weight if label not in present]
            if unknown and any(label not in self.class_weight for label in labels):
                raise ValueError(f"class_weight has {unknown[0]!r}, which is not a class in y")
            factors = [float(self.class_weight.get(label, 1)) for label in labels]
        else:
            totals = [exact_sum(weights[positions == position]) for position in range(len(labels))]
            factors = [max(totals) / total if total else 0.0 for total in totals]
        return weights * backend.to_device(np.array(factors))[positions]

    def _targets(self, backend: Backend, given: Given, kept_rows: Array) -> Array:
        if self.n_targets_ > 1:
            self.classes_ = np.arange(self.n_targets_)
            targets = checked_targets(backend, given.y, self._objective())
            return targets[kept_rows] if len(kept_rows) else targets
        classes, positions = distinct_labels(backend, given.y, kept_rows, "y")
        if not hasattr(self, "classes_"):
            _check_classes(classes, given.y)
            self.classes_ = classes
            return backend.to_float64(positions)
        known = {label: float(number) for number, label in enumerate(self.classes_)}
        if unknown := [label for label in classes if label not in known]:
            raise ValueError(f"y contains {unknown[0]}, which is not a class of the training rows")
        numbers = backend.to_device(np.array([known[label] for label in classes]))
        return numbers[backend.to_device(positions)]

    def _probabilities(self, backend: Backend, scores: Array) -> Array:
        return linked(backend, self._objective(), scores)

    def _likeliest(self, backend: Backend, scores: Array) -> Array:
        if self.n_targets_ > 1:
            return (scores > 0).astype(np.int64)
        best = (
            (scores[:, 0] > 0).astype(np.int64) if scores.shape[1] == 1 else scores.argmax(axis=1)
        )
        if self.classes_.dtype.kind in "biuf":
            return backend.to_device(self.classes_)[best]
        return self.classes_[backend.to_host(best)]

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The likeliest class of each row; a CuPy array if X is one and the labels are numbers.

        With several labels, it is 0 or 1 for each.
        """
        return self._predict(X, offset, self._likeliest)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """(rows, classes), in the order of `classes_`; with several labels, each one's chance."""
        return self._predict(X, offset, self._probabilities)

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """Raw scores: the log-odds of the second of two classes, or else (rows, classes)."""
        return self._predict(X, offset, _raw_scores)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The predicted classes after each round."""
        return self._predict_stages(X, offset, self._likeliest)

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The probabilities after each round."""
        return self._predict_stages(X, offset, self._probabilities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows whose class, or whole set of labels, is predicted."""
        from sklearn.metrics import accuracy_score

        y, predicted, sample_weight = for_scoring(X, y, self.predict(X, offset), sample_weight)
        return accuracy_score(y, predicted, sample_weight=sample_weight)
