"""Each objective beside the peers that have it, on one CPU thread: fit time and held-out loss.

Rounds, depth, bins, rate, L2 penalty and least child weight are matched. The libraries take turns,
and times are medians. Losses are those of scikit-learn and SciPy.
"""

import argparse
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy import special, stats
from sklearn import metrics
from threadpoolctl import threadpool_limits

from benchmarks.libraries import LIBRARIES
from gpugbm.cli.text import duration, table
from gpugbm.cli.workload import Workload

HELD_OUT_ROWS = 50_000
LEVEL = 0.9


def _normal_loss(y, predicted):
    return -stats.norm.logpdf(y, *predicted.T).mean()


def _cross_entropy(y, predicted):
    return -(special.xlogy(y, predicted) + special.xlog1py(1 - y, -predicted)).mean()


def _as_is(random, signal):
    return signal


def _heavy_tailed(random, signal):
    return signal + 0.3 * random.standard_t(2.5, len(signal))


def _amounts(random, signal):
    return random.gamma(2 * random.poisson(np.exp(signal / 2)), 0.5)


# Name -> (targets from a standardised signal, loss, each library's parameters).
CASES = {
    "absolute_error": (
        _heavy_tailed,
        metrics.mean_absolute_error,
        {
            "xgboost": {"objective": "reg:absoluteerror"},
            "lightgbm": {"objective": "l1"},
            "scikit-learn": {"loss": "absolute_error"},
        },
    ),
    "huber": (
        _heavy_tailed,
        lambda y, predicted: special.huber(1.0, y - predicted).mean(),
        {
            "xgboost": {"objective": "reg:pseudohubererror"},
            "lightgbm": {"objective": "huber", "alpha": 1.0},
        },
    ),
    "quantile": (
        _heavy_tailed,
        partial(metrics.mean_pinball_loss, alpha=LEVEL),
        {
            "gpugbm": {"quantile": LEVEL},
            "xgboost": {"objective": "reg:quantileerror", "quantile_alpha": LEVEL},
            "lightgbm": {"objective": "quantile", "alpha": LEVEL},
            "scikit-learn": {"loss": "quantile", "quantile": LEVEL},
        },
    ),
    "poisson": (
        lambda random, signal: 1.0 * random.poisson(np.exp(signal / 2)),
        metrics.mean_poisson_deviance,
        {
            "xgboost": {"objective": "count:poisson"},
            "lightgbm": {"objective": "poisson"},
            "scikit-learn": {"loss": "poisson"},
        },
    ),
    "gamma": (
        lambda random, signal: random.gamma(3, np.exp(signal / 2)),
        metrics.mean_gamma_deviance,
        {
            "xgboost": {"objective": "reg:gamma"},
            "lightgbm": {"objective": "gamma"},
            "scikit-learn": {"loss": "gamma"},
        },
    ),
    "tweedie": (
        _amounts,
        partial(metrics.mean_tweedie_deviance, power=1.5),
        {"xgboost": {"objective": "reg:tweedie"}, "lightgbm": {"objective": "tweedie"}},
    ),
    "normal": (_as_is, _normal_loss, {"xgboost": {"objective": "reg:normal"}}),
    "cross_entropy": (
        lambda random, signal: special.expit(signal),
        _cross_entropy,
        {"xgboost": {"objective": "reg:logistic"}, "lightgbm": {"objective": "cross_entropy"}},
    ),
}


def _predictions(name, library, model, X):
    predicted = model.predict(X).astype(np.float64)
    if (name, library) == ("normal", "xgboost"):  # it gives log(variance)
        predicted[:, 1] = np.exp(predicted[:, 1] / 2)
    return predicted


def compare(name, workload, repeats):
    make_targets, loss, settings = CASES[name]
    settings = {
        "gpugbm": {"objective": name} | settings.get("gpugbm", {}),
        **{one: own for one, own in settings.items() if one != "gpugbm"},
    }
    if "lightgbm" in settings:
        settings["lightgbm-quantised"] = settings["lightgbm"]
    settings = {one: own for one, own in settings.items() if find_spec(LIBRARIES[one].module)}
    random, (X, signal) = np.random.default_rng(0), workload.training_data()
    X_new, new_signal = workload.held_out_data(HELD_OUT_ROWS)
    y, y_new = (make_targets(random, one / signal.std()) for one in (signal, new_signal))
    seconds, losses = {library: [] for library in settings}, {}
    for _ in range(repeats):
        for library, own in settings.items():
            model = LIBRARIES[library].estimator(workload, "cpu", 1).set_params(**own)
            if library == "gpugbm":
                model.fit(X[:100], y[:100])  # compiles, off the clock
            start = time.perf_counter()
            model.fit(X, y)
            seconds[library].append(time.perf_counter() - start)
            losses[library] = loss(y_new, _predictions(name, library, model, X_new))
    medians = {library: np.median(times) for library, times in seconds.items()}
    time_taken, own_loss = medians.pop("gpugbm"), losses.pop("gpugbm")
    fastest, best = min(medians, key=medians.get), min(losses, key=losses.get)
    speed, excess = medians[fastest] / time_taken, (own_loss - losses[best]) / abs(losses[best])
    return [name, fastest, best, duration(time_taken), f"{speed:.2f}x", f"{excess:+.2%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objectives", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    workload = Workload(options.rows, 28, rounds=100, depth=6, classes=None)
    with threadpool_limits(1):
        rows = [compare(name, workload, options.repeats) for name in options.objectives]
    header = ["objective", "fastest peer", "best peer", "fit", "vs fastest", "loss vs best"]
    print(workload, table([header, *rows], text_columns=3), sep="\n\n")


if __name__ == "__main__":
    main()
