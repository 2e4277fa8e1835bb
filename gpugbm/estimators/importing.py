"""Other libraries' fitted models as our estimators. docs/migrating.md says what carries over.

The readers are imported on demand, as they bring in Arrow and scikit-learn's ensembles.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from gpugbm.estimators.faces import GBMClassifier, GBMRanker, GBMRegressor
from gpugbm.fitting.fit import Fitted
from gpugbm.formats.imports.trees import Foreign
from gpugbm.params import RANKING_OBJECTIVES, check_parameters, objective_settings

Estimator = GBMRegressor | GBMClassifier | GBMRanker
Levels = Mapping[Any, Sequence[Any]]


def _unfitted(foreign: Foreign, source: Any) -> Estimator:
    objective, n_outputs = foreign.objective, len(foreign.base_scores)
    if objective in RANKING_OBJECTIVES:
        return GBMRanker(objective=objective)
    if objective == "log_loss" and isinstance(source, RegressorMixin):
        objective = "cross_entropy"
    if objective not in ("log_loss", "softmax"):
        regressor = GBMRegressor(objective=objective, **foreign.settings)
        regressor.n_targets_ = n_outputs // np.size(foreign.settings.get("quantile", 0))
        return regressor
    classifier = GBMClassifier()
    classifier.n_targets_ = 1 if objective == "softmax" else n_outputs
    known = getattr(source, "classes_", None) if classifier.n_targets_ == 1 else None
    classifier.classes_ = np.arange(max(n_outputs, 2)) if known is None else np.array(known)
    return classifier


def _as_log_odds(foreign: Foreign) -> Foreign:
    """Two classes have one output here: the second's score less the first's."""
    signs = np.array([-1.0, 1.0])
    trees = [
        tree._replace(
            value=tree.value @ signs if tree.value.ndim > 1 else tree.value * signs[at % 2]
        )
        for at, tree in enumerate(foreign.trees)
    ]
    return foreign._replace(trees=trees, base_scores=np.diff(foreign.base_scores))


def _estimator(foreign: Foreign, source: Any) -> Estimator:
    from gpugbm.formats.imports.assembly import assembled

    if foreign.objective == "softmax" and len(foreign.base_scores) == 2:
        foreign = _as_log_odds(foreign)
    model, (schema, forest) = _unfitted(foreign, source), assembled(foreign)
    model.n_estimators = forest.n_rounds
    check_parameters(model)
    model.objective_, model.objective_settings_ = model.objective, objective_settings(model)
    model._adopt(
        Fitted(schema=schema, forest=forest, history={}, recipe=[], out_of_sample=None), "cpu"
    )
    if schema.names:
        model.feature_names_in_ = np.array(schema.names, object)
    return model


def from_xgboost(
    model: Any, *, missing: float | None = None, categories: Levels | None = None
) -> Estimator:
    """An XGBoost estimator or `Booster`, with the rounds that its own `predict` uses.

    `missing` is a number that stands for missing values, in place of the estimator's own: give 0
    for a model trained on a sparse matrix. `categories` has, by column, the levels in the order of
    their codes, where the model does not record them.
    """
    from gpugbm.formats.imports.xgboost_model import read_xgboost

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not hasattr(booster, "save_raw"):
        raise TypeError(f"from_xgboost takes an XGBoost model, not a {type(model).__name__}")
    best = None if booster is model else booster.attr("best_iteration")
    marker = np.float64(getattr(model, "missing", None) if missing is None else missing)
    n_rounds = None if best is None else int(best) + 1
    foreign = read_xgboost(booster.save_raw("json"), n_rounds, marker, categories or {})
    return _estimator(foreign, model)


def from_lightgbm(
    model: Any, *, feature_names: Sequence[str] | None = None, categories: Levels | None = None
) -> Estimator:
    """A LightGBM estimator or `Booster`, up to its best iteration.

    `feature_names` replaces the model's own, in which LightGBM has turned spaces into underscores.
    `categories` is as for `from_xgboost`.
    """
    from gpugbm.formats.imports.lightgbm_model import read_lightgbm

    booster = model.booster_ if hasattr(type(model), "booster_") else model
    if not hasattr(booster, "model_to_string"):
        raise TypeError(f"from_lightgbm takes a LightGBM model, not a {type(model).__name__}")
    foreign = read_lightgbm(booster.model_to_string(), feature_names, categories or {})
    return _estimator(foreign, model)


def from_sklearn(model: Any) -> Estimator:
    """A scikit-learn decision tree, random forest, extra-trees or gradient-boosting model.

    A tree or forest that classifies becomes a regressor, whose `predict` is its `predict_proba`.
    """
    from gpugbm.formats.imports.sklearn_model import read_sklearn

    return _estimator(read_sklearn(model), model)
