"""Each library's own training call at matched settings, for any objective.

An entrant takes training rows, rounds and its own parameters, and returns a function from rows to
predictions. CatBoost grows its usual symmetric trees, with its sampling and noise turned off.
"""

from typing import Any, NamedTuple

import numpy as np

import gpugbm
from benchmarks.libraries import MATCHED

DEPTH = 6


class Rows(NamedTuple):
    X: Any
    y: np.ndarray  # for survival, (lower, upper)
    qid: np.ndarray | None = None  # ascending, as the peers need
    offset: np.ndarray | None = None

    def take(self, chosen):
        return Rows(*(None if one is None else one[chosen] for one in self))


def _gpugbm(rows, rounds, kind=gpugbm.GBMRegressor, **own):
    model = kind(**MATCHED | {"n_estimators": rounds, "max_depth": DEPTH, "n_jobs": 1} | own)
    labels = {} if rows.qid is None else {"qid": rows.qid}
    model.set_params(device="cpu").fit(rows.X, rows.y, offset=rows.offset, **labels)
    return lambda new: getattr(model, "predict_proba", model.predict)(new.X, new.offset)


def _signed_times(bounds):
    return np.where(bounds[:, 1] < np.inf, bounds[:, 0], -bounds[:, 0])


def _xgboost(rows, rounds, obj=None, **own):
    import xgboost

    labels = {"label": rows.y, "qid": rows.qid, "base_margin": rows.offset}
    if own.get("objective") == "survival:cox":
        labels = {"label": _signed_times(rows.y)}
    elif own.get("objective") == "survival:aft":
        labels = {"label_lower_bound": rows.y[:, 0], "label_upper_bound": rows.y[:, 1]}
    own, shared = MATCHED | {"max_depth": DEPTH, "nthread": 1} | own, {"enable_categorical": True}
    data = xgboost.QuantileDMatrix(rows.X, max_bin=own["max_bin"], nthread=1, **labels, **shared)
    model = xgboost.train(own, data, rounds, obj=obj)

    def predict(new):
        predicted = model.predict(xgboost.DMatrix(new.X, base_margin=new.offset, **shared))
        if own.get("objective") == "reg:normal":  # it gives log(variance)
            predicted[:, 1] = np.exp(predicted[:, 1] / 2)
        return predicted

    return predict


def _lightgbm(rows, rounds, **own):
    import lightgbm

    shape = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "min_child_samples": 1}
    own = MATCHED | shape | {"num_threads": 1, "verbose": -1} | own
    sizes = None if rows.qid is None else np.unique(rows.qid, return_counts=True)[1]
    data = lightgbm.Dataset(rows.X, rows.y, group=sizes, init_score=rows.offset, params=own)
    model = lightgbm.train(own, data, rounds)
    return lambda new: model.predict(new.X) * (1 if new.offset is None else np.exp(new.offset))


def _catboost(rows, rounds, predicts="RawFormulaVal", **own):
    import catboost

    def pool(rows, y=None):
        texts = list(rows.X.select_dtypes("category")) if hasattr(rows.X, "columns") else None
        return catboost.Pool(rows.X, y, texts, group_id=rows.qid)

    y = (
        _signed_times(rows.y)
        if own["loss_function"] == "Cox"
        else np.where(rows.y < np.inf, rows.y, -1)
    )
    data = pool(rows, y)
    if rows.offset is not None:
        data.set_baseline(rows.offset)
    matched = {"iterations": rounds, "depth": DEPTH, "learning_rate": 0.1, "l2_leaf_reg": 1}
    plain = {"bootstrap_type": "No", "random_strength": 0, "boosting_type": "Plain"}
    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = catboost.CatBoost(matched | plain | quiet | own).fit(data)

    def predict(new):
        predicted = model.predict(pool(new), predicts)
        if predicts == "RMSEWithUncertainty":  # it gives the variance
            predicted[:, 1] **= 0.5
        return predicted * (1 if new.offset is None else np.exp(new.offset))

    return predict


def _scikit_learn(rows, rounds, **own):
    from sklearn.ensemble import HistGradientBoostingRegressor

    shape = {"max_depth": DEPTH, "max_leaf_nodes": None, "min_samples_leaf": 1}
    matched = {"max_iter": rounds, "l2_regularization": 1.0, "early_stopping": False}
    model = HistGradientBoostingRegressor(**shape | matched | own).fit(rows.X, rows.y)
    return lambda new: model.predict(new.X)


# By the name of each one's module.
ENTRANTS = {
    "gpugbm": _gpugbm,
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "catboost": _catboost,
    "sklearn": _scikit_learn,
}
