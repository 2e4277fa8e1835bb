"""The cases of `benchmarks.objectives`: data, a loss, and each library's parameters for it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn import metrics

from benchmarks import losses
from benchmarks.entrants import Rows
from gpugbm import GBMClassifier, GBMRanker, scalar_objective
from gpugbm.cli.workload import Workload

LEVEL = 0.9
N_OUTPUTS, N_FACTORS = 100, 8


class Case(NamedTuple):
    rows: Callable[..., Rows]  # (random, n_rows), or for a real table (folder)
    loss: Callable[[Rows, np.ndarray], float]
    parameters: dict[str, dict[str, Any]]  # by entrant; a suffix after "-" names a second setting
    row_share: float = 1.0


def _signal(random, n_rows):
    X, signal = Workload(n_rows, 28, 0, 0, None, seed=int(random.integers(1000))).training_data()
    return X, signal / signal.std()


def _from_signal(make_targets):
    def rows(random, n_rows):
        X, signal = _signal(random, n_rows)
        return Rows(X, make_targets(random, signal))

    return rows


def _times(random, signal):
    times = np.exp(signal + 0.5 * random.normal(size=len(signal)))
    followed = random.exponential(3, len(signal))
    return np.column_stack([np.minimum(times, followed), np.where(times < followed, times, np.inf)])


def _queries(random, n_rows):
    X, signal = _signal(random, n_rows)
    qid = np.sort(random.integers(n_rows // 50, size=n_rows))
    return Rows(
        X, 1.0 * np.digitize(signal + random.normal(size=n_rows)[qid] / 2, [0, 0.8, 1.5, 2.2]), qid
    )


def _many_outputs(random, n_rows, labels=False):
    """Each output is its own mix of a few functions of the columns, and its own noise."""
    X = random.standard_normal((n_rows, 28), np.float32)
    first, second, third = (X[:, random.integers(28, size=N_FACTORS)] for _ in range(3))
    factors = np.sin(1.5 * first) + 0.7 * second * (third > 0)
    Y = factors @ random.normal(size=(N_FACTORS, N_OUTPUTS)) / N_FACTORS**0.5
    Y += random.normal(size=Y.shape)
    return Rows(X, 1.0 * (Y > 1) if labels else Y)


def _pseudo_huber(y, score):
    root = np.sqrt(1 + (score - y) ** 2)
    return (score - y) / root, 1 / root


@scalar_objective
def _scalar_pseudo_huber(y, score):
    return _pseudo_huber(y, score)


def _on_data(score, data):
    return _pseudo_huber(data.get_label(), score)


def _named(ours, xgboost=None, lightgbm=None, catboost=None, sklearn=None, **own):
    """Each library's name for a loss. `own` has further parameters, by library."""
    keys = "objective", "objective", "objective", "loss_function", "loss"
    names = dict(zip(("gpugbm", "xgboost", "lightgbm", "catboost", "sklearn"), keys, strict=True))
    given = zip(names.items(), (ours, xgboost, lightgbm, catboost, sklearn), strict=True)
    named = {one: {key: name} | own.get(f"to_{one}", {}) for (one, key), name in given if name}
    if lightgbm:
        named["lightgbm-quantised"] = named["lightgbm"] | {"use_quantized_grad": True}
    return named


_plain = _from_signal(lambda random, signal: signal)
_heavy = _from_signal(lambda random, signal: signal + 0.3 * random.standard_t(2.5, len(signal)))
_classes = _from_signal(lambda random, signal: 1.0 * (signal > 0))
_EXPONENT = {"predicts": "Exponent"}
_POISSON = _named(
    "poisson", "count:poisson", "poisson", "Poisson", "poisson", to_catboost=_EXPONENT
)
_RANKER = {"kind": GBMRanker}
# A ranker's hessians are small. This is LightGBM's usual least sum of them.
_LIGHT = {"min_child_weight": 1e-3}
_rankers = partial(_named, to_gpugbm=_RANKER | _LIGHT, to_xgboost=_LIGHT, to_lightgbm=_LIGHT)
_LAMBDAMART = _rankers("lambdamart", "rank:ndcg", "lambdarank", "LambdaMart")
_PAIRWISE = _rankers("pairwise", "rank:pairwise", None, "PairLogit")
_VECTORS = _named("squared_error", "reg:squarederror", None, "MultiRMSE") | {
    "xgboost-vector": {"multi_strategy": "multi_output_tree"}
}
_CUSTOM = {"xgboost": {"obj": _on_data}, "lightgbm": {"objective": _on_data}}
_binary = partial(_named, "log_loss", "binary:logistic", "binary")


def _sized(ours, xgboost, lightgbm):
    own = {"to_gpugbm": {"kind": GBMClassifier} | ours, "to_lightgbm": lightgbm}
    named = _binary(**own, to_xgboost=xgboost or {})
    return Case(
        _classes,
        losses.cross_entropy,
        {one: named[one] for one in named if xgboost or one != "xgboost"},
    )


def _best_first(n_leaves):
    ours = {"max_leaves": n_leaves, "max_depth": 0}
    return _sized(
        ours, ours | {"grow_policy": "lossguide"}, {"num_leaves": n_leaves, "max_depth": -1}
    )


_SIFTED = {"subsample": 0.2, "sampling_method": "gradient_based"}
_GOSS = {"data_sample_strategy": "goss", "top_rate": 0.1, "other_rate": 0.1}

SYNTHETIC = {
    "absolute_error": Case(
        _heavy,
        losses.of_targets(metrics.mean_absolute_error),
        _named("absolute_error", "reg:absoluteerror", "l1", "MAE", "absolute_error"),
    ),
    "huber": Case(
        _heavy,
        losses.huber,
        _named("huber", "reg:pseudohubererror", "huber", "Huber:delta=1", to_lightgbm={"alpha": 1}),
    ),
    "quantile": Case(
        _heavy,
        losses.of_targets(metrics.mean_pinball_loss, alpha=LEVEL),
        _named(
            *("quantile", "reg:quantileerror", "quantile", f"Quantile:alpha={LEVEL}", "quantile"),
            to_gpugbm={"quantile": LEVEL},
            to_xgboost={"quantile_alpha": LEVEL},
            to_lightgbm={"alpha": LEVEL},
            to_sklearn={"quantile": LEVEL},
        ),
    ),
    "poisson": Case(
        _from_signal(lambda random, signal: 1.0 * random.poisson(np.exp(signal / 2))),
        losses.of_targets(metrics.mean_poisson_deviance),
        _POISSON,
    ),
    "gamma": Case(
        _from_signal(lambda random, signal: random.gamma(3, np.exp(signal / 2))),
        losses.of_targets(metrics.mean_gamma_deviance),
        _named("gamma", "reg:gamma", "gamma", None, "gamma"),
    ),
    "tweedie": Case(
        _from_signal(
            lambda random, signal: random.gamma(2 * random.poisson(np.exp(signal / 2)), 0.5)
        ),
        losses.of_targets(metrics.mean_tweedie_deviance, power=1.5),
        _named(
            "tweedie", "reg:tweedie", "tweedie", "Tweedie:variance_power=1.5", to_catboost=_EXPONENT
        ),
    ),
    "normal": Case(
        _plain,
        losses.normal,
        _named(
            "normal",
            "reg:normal",
            None,
            "RMSEWithUncertainty",
            to_catboost={"predicts": "RMSEWithUncertainty"},
        ),
    ),
    "cross_entropy": Case(
        _from_signal(lambda random, signal: special.expit(signal)),
        losses.cross_entropy,
        _named(
            "cross_entropy",
            "reg:logistic",
            "cross_entropy",
            "CrossEntropy",
            to_catboost={"predicts": "Probability"},
        ),
    ),
    "lambdamart": Case(_queries, losses.negative_ndcg, _LAMBDAMART),
    "pairwise": Case(_queries, losses.negative_ndcg, _PAIRWISE),
    "cox": Case(
        _from_signal(_times),
        losses.cox,
        _named("cox", "survival:cox", None, "Cox", to_catboost=_EXPONENT),
    ),
    "aft": Case(
        _from_signal(_times),
        losses.aft,
        _named("aft", "survival:aft", None, "SurvivalAft", to_catboost=_EXPONENT),
    ),
    "100 outputs": Case(_many_outputs, losses.rmse, _VECTORS, 0.2),
    "100 labels": Case(
        partial(_many_outputs, labels=True),
        losses.cross_entropy,
        _named(
            "log_loss",
            "binary:logistic",
            None,
            "MultiLogloss",
            to_gpugbm={"kind": GBMClassifier},
            to_catboost={"predicts": "Probability"},
        ),
        0.2,
    ),
    "custom, arrays": Case(
        _heavy, losses.huber, {"gpugbm": {"objective": _pseudo_huber}} | _CUSTOM
    ),
    "custom, scalar": Case(
        _heavy, losses.huber, {"gpugbm": {"objective": _scalar_pseudo_huber}} | _CUSTOM
    ),
    "31 leaves": _best_first(31),
    "255 leaves": _best_first(255),
    "min_samples_leaf": _sized({"min_samples_leaf": 20}, None, {"min_child_samples": 20}),
    "1,024 bins": _sized(*[{"max_bin": 1024}] * 3),
    "4,096 bins": _sized(*[{"max_bin": 4096}] * 3),
    "gradient_based": _sized(_SIFTED, _SIFTED, _GOSS),
}


def _real(name, folder):
    table = pd.read_parquet(folder / f"{name}.parquet")
    y = table.filter(regex="^target").squeeze(axis=1).to_numpy(float)
    X = table.filter(regex="^(?!target|query$|exposure$)")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    qid = table["query"].to_numpy(int) if "query" in table else None
    return Rows(X, y, qid, np.log(table["exposure"].to_numpy()) if "exposure" in table else None)


REAL = {
    "car_claims": Case(
        partial(_real, "car_claims"),
        losses.of_targets(metrics.mean_poisson_deviance),
        {one: own for one, own in _POISSON.items() if one != "sklearn"},  # it takes no offset
    ),
    "web_rank": Case(partial(_real, "web_rank"), losses.negative_ndcg, _LAMBDAMART),
    "web_rank, pairwise": Case(partial(_real, "web_rank"), losses.negative_ndcg, _PAIRWISE),
    "water_quality": Case(partial(_real, "water_quality"), losses.rmse, _VECTORS),
}
