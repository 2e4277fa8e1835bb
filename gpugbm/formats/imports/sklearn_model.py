"""scikit-learn's trees, forests and boosted models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from gpugbm.forest import LEAF
from gpugbm.formats.imports.trees import (
    Foreign,
    Tree,
    after_float32,
    no_sets,
    set_bits,
    unsupported,
)
from gpugbm.params import QUANTITY_OBJECTIVES


def _exact_tree(tree: Any, value: np.ndarray) -> Tree:
    """`value` is (nodes, outputs)."""
    left, right, cover = tree.children_left, tree.children_right, tree.weighted_n_node_samples
    loss = tree.impurity * cover
    return Tree(
        left,
        right,
        tree.feature,
        after_float32(tree.threshold),
        tree.missing_go_to_left.astype(bool),
        value[:, 0] if value.shape[1] == 1 else value,
        loss - loss[left] - loss[right],
        cover,
        no_sets(len(left)),
    )


def _binned_tree(predictor: Any, columns: np.ndarray) -> Tree:
    nodes, sets = predictor.nodes, no_sets(len(predictor.nodes))
    for node in np.flatnonzero(nodes["is_categorical"]):
        sets[node] = set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
    return Tree(
        np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64)),
        nodes["right"].astype(np.int64),
        columns[nodes["feature_idx"]],
        nodes["num_threshold"],
        nodes["missing_go_to_left"].astype(bool),
        nodes["value"],
        nodes["gain"],
        nodes["count"].astype(np.float64),
        sets,
    )


def _foreign(model: Any, trees: list[Tree], base_scores: np.ndarray, objective: str) -> Foreign:
    names = list(map(str, getattr(model, "feature_names_in_", []))) or None
    return Foreign(trees, base_scores.ravel(), objective, {}, model.n_features_in_, names, {})


def _boosted(model: Any, trees: list[Tree], base_scores: np.ndarray, level: str) -> Foreign:
    if is_classifier(model) and model.loss in ("log_loss", "exponential"):
        return _foreign(
            model, trees, base_scores, "softmax" if base_scores.size > 1 else "log_loss"
        )
    if model.loss not in QUANTITY_OBJECTIVES:
        raise unsupported(f"scikit-learn's loss={model.loss!r}")
    settings = {"quantile": float(getattr(model, level))} if model.loss == "quantile" else {}
    return _foreign(model, trees, base_scores, model.loss)._replace(settings=settings)


def _histogram_boosting(model: Any) -> Foreign:
    columns, levels = np.arange(model.n_features_in_), dict[int, Sequence[Any]]()
    if model.is_categorical_ is not None:  # its encoder puts those columns first
        columns = np.argsort(~model.is_categorical_, kind="stable")
        encoder = model._preprocessor.named_transformers_["encoder"]
        for column, found in zip(columns.tolist(), encoder.categories_, strict=False):
            levels[column] = [level for level in found.tolist() if level == level]
    trees = [_binned_tree(one, columns) for stage in model._predictors for one in stage]
    return _boosted(model, trees, model._baseline_prediction, "quantile")._replace(levels=levels)


def _exact_boosting(model: Any) -> Foreign:
    if model.init not in (None, "zero"):
        raise unsupported(f"a model that starts from init={type(model.init).__name__}")
    scale = 2 if model.loss == "exponential" else 1  # its scores are half the log-odds
    trees = [
        _exact_tree(one.tree_, one.tree_.value[:, 0] * model.learning_rate * scale)
        for one in model.estimators_.ravel()
    ]
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    return _boosted(model, trees, start * scale, "alpha")


def _averaged(model: Any) -> Foreign:
    """A classifier's trees average probabilities, not log-odds: each class becomes a target."""
    if is_classifier(model) and model.n_outputs_ > 1:
        raise unsupported(f"a {type(model).__name__} with several targets")
    members = [one.tree_ for one in getattr(model, "estimators_", [model])]
    trees = [
        _exact_tree(one, one.value.reshape(one.node_count, -1) / len(members)) for one in members
    ]
    return _foreign(model, trees, np.zeros(members[0].value[0].size), "squared_error")


_READERS = {
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.GradientBoostingRegressor: _exact_boosting,
    ensemble.GradientBoostingClassifier: _exact_boosting,
    ensemble.RandomForestRegressor: _averaged,
    ensemble.RandomForestClassifier: _averaged,
    ensemble.ExtraTreesRegressor: _averaged,
    ensemble.ExtraTreesClassifier: _averaged,
    DecisionTreeRegressor: _averaged,
    DecisionTreeClassifier: _averaged,
}


def read_sklearn(model: Any) -> Foreign:
    for kind, read in _READERS.items():
        if isinstance(model, kind):
            check_is_fitted(model)
            return read(model)
    known = ", ".join(kind.__name__ for kind in _READERS)
    raise TypeError(f"from_sklearn cannot convert a {type(model).__name__}. It takes {known}")
