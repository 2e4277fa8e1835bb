"""Each library's fastest way to do what gpugbm does at given settings.

Settings are in gpugbm's names. A library is imported only when used, so that a process that times
one of them does not pay for the others.
"""

import pickle
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

import numpy as np

LEVEL = 0.9  # of the quantile loss
FOLDS = 5
RANKINGS = "lambdamart", "pairwise"
CLASSIFICATIONS = "binary", "multiclass", "multilabel"


class Unsupported(Exception):
    """The library lacks a feature that the case needs."""


class Rows(NamedTuple):
    X: Any
    y: Any = None  # for survival, (lower, upper)
    qid: np.ndarray | None = None  # ascending, as the peers need
    offset: np.ndarray | None = None  # to a score that is log(mean)

    def take(self, chosen):
        return Rows(*(None if one is None else getattr(one, "iloc", one)[chosen] for one in self))


def _pseudo_huber(y, score):
    root = np.sqrt(1 + (score - y) ** 2)
    return (score - y) / root, 1 / root


def _pseudo_huber_on_data(score, data):
    return _pseudo_huber(data.get_label(), score)


@cache
def _compiled_pseudo_huber():
    return import_module("gpugbm").scalar_objective(_pseudo_huber)


def _signed_times(bounds):
    return np.where(bounds[:, 1] < np.inf, bounds[:, 0], -bounds[:, 0])


def _categorical(X):
    return list(X.select_dtypes("category")) if hasattr(X, "columns") else []


def _with_offset(means, rows):
    return means if rows.offset is None else means * np.exp(rows.offset)


class Model:
    """`fit(rows, validation)` returns the model; `predict`, `shap` and `cv` take rows."""

    # The library's name for each objective that it has.
    OBJECTIVES: ClassVar[dict[str, Any]] = {}
    # Its name for each setting that it calls something else, or None if it goes without.
    NAMES: ClassVar[dict[str, str | None]] = {}
    # Settings that rule it out.
    LACKS: tuple[str, ...] = ()

    def __init__(self, module, settings, **mode):
        self.objective = settings["objective"]
        if self.objective not in self.OBJECTIVES or settings.keys() & self.LACKS:
            raise Unsupported
        self.module, self.settings = module, settings
        given = settings | {"objective": self.OBJECTIVES[self.objective]}
        self.own = {name: given[key] for key in given if (name := self.NAMES.get(key, key))}
        self.own |= self._adjustments() | mode

    @property
    def package(self):
        return import_module(self.module)

    def save(self, path):
        path.write_bytes(pickle.dumps(self.fitted))

    def load(self, path):
        self.fitted = pickle.loads(path.read_bytes())
        return self


class Gpugbm(Model):
    OBJECTIVES: ClassVar = {
        name: name
        for name in (
            *("squared_error", "absolute_error", "huber", "quantile", "normal", "cross_entropy"),
            *("poisson", "gamma", "tweedie", "cox", "aft", "compiled", *RANKINGS),
        )
    } | {"custom": _pseudo_huber, **dict.fromkeys(CLASSIFICATIONS, "log_loss")}

    def _adjustments(self):
        if self.objective == "compiled":
            return {"objective": _compiled_pseudo_huber()}
        return {"quantile": LEVEL} if self.objective == "quantile" else {}

    def _estimator(self):
        if self.objective in CLASSIFICATIONS:
            return self.package.GBMClassifier(**self.own)
        kind = self.package.GBMRanker if self.objective in RANKINGS else self.package.GBMRegressor
        return kind(**self.own)

    def fit(self, rows, validation=None):
        more = {} if rows.qid is None else {"qid": rows.qid}
        watched = validation and [validation[:2]]
        self.fitted = self._estimator().fit(*rows[:2], offset=rows.offset, eval_set=watched, **more)
        return self

    def predict(self, rows):
        return getattr(self.fitted, "predict_proba", self.fitted.predict)(rows.X, rows.offset)

    def shap(self, rows):
        return self.fitted.shap_values(rows.X)

    def cv(self, rows):
        return self.package.cv(
            self._estimator(), self.package.Dataset(*rows[:2]), folds=FOLDS
        ).best_score

    def save(self, path):
        self.fitted.save(path)

    def load(self, path):
        self.fitted = self.package.load(path)
        return self


class XGBoost(Model):
    OBJECTIVES: ClassVar = {
        "binary": "binary:logistic",
        "multiclass": "multi:softprob",
        "multilabel": "binary:logistic",
        "squared_error": "reg:squarederror",
        "absolute_error": "reg:absoluteerror",
        "huber": "reg:pseudohubererror",
        "quantile": "reg:quantileerror",
        "normal": "reg:normal",
        "cross_entropy": "reg:logistic",
        "poisson": "count:poisson",
        "gamma": "reg:gamma",
        "tweedie": "reg:tweedie",
        "lambdamart": "rank:ndcg",
        "pairwise": "rank:pairwise",
        "cox": "survival:cox",
        "aft": "survival:aft",
        "custom": "reg:squarederror",
        "compiled": "reg:squarederror",
    }
    NAMES: ClassVar = {"n_estimators": None, "early_stopping_rounds": None, "n_jobs": "nthread"}
    LACKS = ("min_samples_leaf",)

    def _adjustments(self):
        own = {"grow_policy": "lossguide"} if "max_leaves" in self.settings else {}
        return own | ({"quantile_alpha": LEVEL} if self.objective == "quantile" else {})

    def _matrix(self, rows, reference=None):
        labels = {"label": rows.y, "qid": rows.qid, "base_margin": rows.offset}
        if self.objective == "cox":
            labels = {"label": _signed_times(rows.y)}
        elif self.objective == "aft":
            labels = {"label_lower_bound": rows.y[:, 0], "label_upper_bound": rows.y[:, 1]}
        own = {key: self.own[key] for key in ("max_bin", "nthread")}
        return self.package.QuantileDMatrix(
            rows.X, ref=reference, enable_categorical=True, **labels, **own
        )

    def fit(self, rows, validation=None):
        data = self._matrix(rows)
        classes = {"num_class": int(rows.y.max()) + 1} if self.objective == "multiclass" else {}
        booster = self.package.train(
            self.own | classes,
            data,
            self.settings["n_estimators"],
            obj=_pseudo_huber_on_data if self.objective in ("custom", "compiled") else None,
            evals=validation and [(self._matrix(validation, data), "validation")],
            early_stopping_rounds=self.settings.get("early_stopping_rounds"),
            verbose_eval=False,
        )
        self.fitted = booster[: booster.best_iteration + 1] if validation else booster
        return self

    def predict(self, rows):
        predicted = self.fitted.inplace_predict(rows.X, base_margin=rows.offset)
        if self.objective == "normal":  # it gives log(variance)
            return np.column_stack([predicted[:, 0], np.exp(predicted[:, 1] / 2)])
        return predicted

    def shap(self, rows):
        return self.fitted.predict(self.package.DMatrix(rows.X), pred_contribs=True)

    def cv(self, rows):
        data, rounds = self.package.DMatrix(*rows[:2]), self.settings["n_estimators"]
        return self.package.cv(self.own, data, rounds, nfold=FOLDS)["test-rmse-mean"].min()


class LightGBM(Model):
    """It times row-wise and column-wise histograms as it starts, and takes the faster."""

    OBJECTIVES: ClassVar = {
        name: name
        for name in (
            *("binary", "multiclass", "huber", "quantile", "cross_entropy"),
            *("poisson", "gamma", "tweedie"),
        )
    } | {
        "squared_error": "l2",
        "absolute_error": "l1",
        "lambdamart": "lambdarank",
        **dict.fromkeys(("custom", "compiled"), _pseudo_huber_on_data),
    }
    NAMES: ClassVar = {"max_leaves": None, "sampling_method": None, "device": "device_type"}
    LACKS = ("multi_strategy",)

    def _adjustments(self):
        given = self.settings
        own = {
            # With a leaf for every path, best-first growth gives the level-wise tree.
            "num_leaves": given.get("max_leaves", 2 ** given["max_depth"]),
            "min_samples_leaf": given.get("min_samples_leaf", 1),
            "alpha": LEVEL if self.objective == "quantile" else 1,
            "verbose": -1,
        }
        if "sampling_method" in given:
            rates = dict.fromkeys(("top_rate", "other_rate"), given["subsample"] / 2)
            return own | rates | {"data_sample_strategy": "goss", "subsample": 1}
        return own | {"subsample_freq": int("subsample" in given)}

    def _dataset(self, rows, reference=None):
        sizes = None if rows.qid is None else np.unique(rows.qid, return_counts=True)[1]
        return self.package.Dataset(
            *rows[:2], reference, group=sizes, init_score=rows.offset, params=self.own
        )

    def fit(self, rows, validation=None):
        data = self._dataset(rows)
        classes = {"num_class": int(rows.y.max()) + 1} if self.objective == "multiclass" else {}
        watched = validation and [self._dataset(validation, data)]
        self.fitted = self.package.train(self.own | classes, data, valid_sets=watched)
        return self

    def predict(self, rows):
        return _with_offset(self.fitted.predict(rows.X, num_threads=self.own["n_jobs"]), rows)

    def shap(self, rows):
        return self.fitted.predict(rows.X, pred_contrib=True, num_threads=self.own["n_jobs"])

    def cv(self, rows):
        own, data = self.own | {"metric": "rmse"}, self._dataset(rows)
        return min(self.package.cv(own, data, nfold=FOLDS, stratified=False)["valid rmse-mean"])


class CatBoost(Model):
    """Its symmetric trees, with one Newton step a leaf, no noise and no combined categories."""

    OBJECTIVES: ClassVar = {
        "binary": "Logloss",
        "multiclass": "MultiClass",
        "multilabel": "MultiLogloss",
        "squared_error": "RMSE",
        "absolute_error": "MAE",
        "huber": "Huber:delta=1",
        "quantile": f"Quantile:alpha={LEVEL}",
        "normal": "RMSEWithUncertainty",
        "cross_entropy": "CrossEntropy",
        "poisson": "Poisson",
        "tweedie": "Tweedie:variance_power=1.5",
        "lambdamart": "LambdaMart",
        "pairwise": "PairLogit",
        "cox": "Cox",
        "aft": "SurvivalAft",
    }
    OUTPUTS: ClassVar = {
        **dict.fromkeys((*CLASSIFICATIONS, "cross_entropy"), "Probability"),
        **dict.fromkeys(("poisson", "tweedie", "cox", "aft"), "Exponent"),
        "normal": "RMSEWithUncertainty",
    }
    NAMES: ClassVar = {
        "n_jobs": "thread_count",
        "colsample_bytree": "rsm",
        **dict.fromkeys(("min_child_weight", "sampling_method", "multi_strategy", "device")),
    }
    LACKS = ("min_samples_leaf",)

    def _adjustments(self):
        given = self.settings
        sampling = "MVS" if "sampling_method" in given else "Bernoulli"
        own = {
            "task_type": "CPU" if given["device"] == "cpu" else "GPU",
            "max_bin": given["max_bin"] - 1,  # it counts borders
            "bootstrap_type": sampling if "subsample" in given else "No",
            "boosting_type": "Plain",
            "leaf_estimation_iterations": 1,
            "random_strength": 0,
            "max_ctr_complexity": 1,
            "metric_period": 1 if "early_stopping_rounds" in given else given["n_estimators"],
            "logging_level": "Silent",
            "allow_writing_files": False,
        }
        if "max_leaves" in given:
            own |= {"grow_policy": "Lossguide", "max_depth": 16}
        if self.objective == "binary":
            own["boost_from_average"] = True
        if self.objective == "squared_error" and "multi_strategy" in given:
            own["objective"] = "MultiRMSE"
        return own

    def _pool(self, rows):
        y, threads = rows.y, self.own["thread_count"]
        if self.objective in ("cox", "aft"):
            y = _signed_times(y) if self.objective == "cox" else np.where(y < np.inf, y, -1)
        labels = {"group_id": rows.qid, "baseline": rows.offset}
        return self.package.Pool(rows.X, y, _categorical(rows.X), thread_count=threads, **labels)

    def fit(self, rows, validation=None):
        watched = validation and self._pool(validation)
        self.fitted = self.package.CatBoost(self.own).fit(self._pool(rows), eval_set=watched)
        return self

    def predict(self, rows):
        output = self.OUTPUTS.get(self.objective, "RawFormulaVal")
        predicted = self.fitted.predict(rows.X, output, thread_count=self.own["thread_count"])
        if self.objective == "normal":  # it gives the variance
            predicted[:, 1] **= 0.5
        return _with_offset(predicted, rows)

    def shap(self, rows):
        own = {"type": "ShapValues", "thread_count": self.own["thread_count"]}
        return self.fitted.get_feature_importance(self._pool(rows), **own)


class ScikitLearn(Model):
    """It has no least hessian sum to set, and takes its threads from OpenMP's limit."""

    OBJECTIVES: ClassVar = {
        name: name for name in ("squared_error", "absolute_error", "quantile", "poisson", "gamma")
    } | dict.fromkeys(("binary", "multiclass"), "log_loss")
    NAMES: ClassVar = {
        "objective": "loss",
        "n_estimators": "max_iter",
        "max_bin": "max_bins",
        "reg_lambda": "l2_regularization",
        "early_stopping_rounds": "n_iter_no_change",
        **dict.fromkeys(("max_leaves", "min_child_weight", "n_jobs", "device")),
    }
    LACKS = ("subsample", "colsample_bytree", "multi_strategy")
    MOST_BINS = 255

    def _adjustments(self):
        given = self.settings
        return {
            "max_depth": given["max_depth"] or None,
            "max_leaf_nodes": given.get("max_leaves"),
            "min_samples_leaf": given.get("min_samples_leaf", 1),
            "early_stopping": "early_stopping_rounds" in given,
            "random_state": 0,
        } | ({"quantile": LEVEL} if self.objective == "quantile" else {})

    def fit(self, rows, validation=None):
        levels = [len(rows.X[name].cat.categories) for name in _categorical(rows.X)]
        too_fine = max([self.own["max_bins"], *levels]) > self.MOST_BINS
        if too_fine or rows.offset is not None or hasattr(rows.X, "nnz"):
            raise Unsupported
        kind = "Classifier" if self.objective in CLASSIFICATIONS else "Regressor"
        estimator = getattr(import_module("sklearn.ensemble"), f"HistGradientBoosting{kind}")
        watched = {"X_val": validation.X, "y_val": validation.y} if validation else {}
        self.fitted = estimator(**self.own).fit(*rows[:2], **watched)
        return self

    def predict(self, rows):
        return getattr(self.fitted, "predict_proba", self.fitted.predict)(rows.X)


class Library(NamedTuple):
    module: str
    kind: Callable[..., Model]
    devices: tuple[str, ...] = ("cpu",)
    training_mode: bool = False  # only another way to train, so left out of the other tasks
    stands_in_for: str | None = None  # it is run only where that one is not accurate enough
    own_allocator: bool = False  # which keeps freed memory, and so hides a later call's peak

    def model(self, settings: dict[str, Any]) -> Model:
        return self.kind(self.module, settings)


def _xgboost_tree_each(module, settings):
    if "multi_strategy" not in settings:
        raise Unsupported
    return XGBoost(module, settings, multi_strategy="one_output_per_tree")


def _falcata(mode):
    return Library("falcata", partial(LightGBM, cuda_precision="fp32", quant_mode=mode), ("cuda",))


_BOTH = "cpu", "cuda"
_quantised = partial(LightGBM, use_quantized_grad=True)
_finer = partial(_quantised, num_grad_quant_bins=16, quant_train_renew_leaf=True)

# The first of these that runs a case is its matched peer.
PEERS = {
    "xgboost": Library("xgboost", XGBoost, _BOTH),
    "lightgbm": Library("lightgbm", LightGBM),
    "scikit-learn": Library("sklearn", ScikitLearn),
    "falcata": _falcata("none"),
    "catboost": Library("catboost", CatBoost, _BOTH, own_allocator=True),
    "xgboost-tree-each": Library("xgboost", _xgboost_tree_each, _BOTH, training_mode=True),
    "lightgbm-quantised": Library("lightgbm", _quantised, training_mode=True),
    "lightgbm-quantised-16": Library(
        "lightgbm", _finer, training_mode=True, stands_in_for="lightgbm-quantised"
    ),
    "falcata-fixedpoint": _falcata("fixedpoint"),
    "falcata-stochastic": _falcata("stochastic"),
}
LIBRARIES = {"gpugbm": Library("gpugbm", Gpugbm, _BOTH)} | PEERS


def installed_peers(device: str) -> list[str]:
    return [
        name for name, peer in PEERS.items() if device in peer.devices and find_spec(peer.module)
    ]
