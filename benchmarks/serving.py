"""Prediction and SHAP beside XGBoost and LightGBM, on trees of the same size and one thread.

The libraries take turns, and times are medians.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
import xgboost
from threadpoolctl import threadpool_limits

from benchmarks.libraries import LIBRARIES
from gpugbm.cli.text import table
from gpugbm.cli.workload import Workload

NAMES = "gpugbm", "xgboost", "lightgbm"
SHAP_ROWS = 2000


def _medians(calls, repeats):
    seconds = np.empty((repeats + 1, len(calls)))
    for repeat in range(repeats + 1):
        for index, call in enumerate(calls):
            start = time.perf_counter()
            call()
            seconds[repeat, index] = time.perf_counter() - start
    return np.median(seconds[1:], axis=0)


def _fitted(workload, X, y):
    models = [LIBRARIES[name].estimator(workload, "cpu", 1) for name in NAMES]
    models[1].set_params(enable_categorical=True)
    return [model.fit(X, y) for model in models]


def _predictions(models, rows, times=1):
    def repeated(method):
        for _ in range(times):
            method(rows)

    return [partial(repeated, getattr(one, "predict_proba", one.predict)) for one in models]


def _explanations(models, rows):
    ours, first, second = models
    booster = first.get_booster()
    return [
        lambda: ours.shap_values(rows),
        lambda: booster.predict(xgboost.DMatrix(rows), pred_contribs=True),
        lambda: second.predict(rows, pred_contrib=True),
    ]


def _with_categories(X):
    frame = pd.DataFrame(X, columns=[f"c{index}" for index in range(X.shape[1])])
    for name in frame.columns[:4]:
        frame[name] = pd.cut(frame[name], np.linspace(-3, 3, 13), labels=list("abcdefghijkl"))
    return frame


def tasks(workload, n_rows):
    """(name, the libraries' calls, rows in a call)"""
    (X, y), new = workload.training_data(), workload.held_out_data(n_rows)[0]
    models = _fitted(workload, X, y)
    yield f"{n_rows:,} rows", _predictions(models, new), n_rows
    yield "1,000 rows", _predictions(models, new[:1000], 10), 10_000
    yield "one row", _predictions(models, new[:1], 100), 100
    yield "SHAP", _explanations(models, new[:SHAP_ROWS]), SHAP_ROWS
    models, frame = _fitted(workload, _with_categories(X), y), _with_categories(new)
    yield f"frame, {n_rows:,} rows", _predictions(models, frame), n_rows
    yield "frame, one row", _predictions(models, frame[:1], 20), 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depths", nargs="+", type=int, default=[6, 8])
    parser.add_argument("--features", type=int, default=28)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--classes", type=int)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for depth in options.depths:
        workload, rows = (
            Workload(40_000, options.features, options.rounds, depth, options.classes),
            [],
        )
        with threadpool_limits(1):
            for name, calls, n_rows in tasks(workload, options.rows):
                ours, *peers = _medians(calls, options.repeats) / n_rows
                rows.append([name, f"{ours * 1e6:.3g}", *(f"{one / ours:.2f}x" for one in peers)])
        print(workload, table([["task", "µs a row", *NAMES[1:]], *rows]), sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
