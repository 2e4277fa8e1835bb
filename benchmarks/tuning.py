"""A search's worth of five-fold cross-validations on one data set, on one CPU thread."""

import argparse
import time

import lightgbm
import xgboost
from threadpoolctl import threadpool_limits

import gpugbm
from benchmarks.libraries import MATCHED
from gpugbm.cli.text import duration, table
from gpugbm.cli.workload import Workload

DEPTHS, ROUNDS = (3, 5, 7), 30


def _gpugbm(X, y):
    data = gpugbm.Dataset(X, y)
    for depth in DEPTHS:
        own = {"n_estimators": ROUNDS, "max_depth": depth, "n_jobs": 1, "device": "cpu"}
        yield gpugbm.cv(gpugbm.GBMRegressor(**MATCHED, **own), data).best_score


def _xgboost(X, y):
    data = xgboost.DMatrix(X, y)
    for depth in DEPTHS:
        scores = xgboost.cv(MATCHED | {"max_depth": depth, "nthread": 1}, data, ROUNDS, nfold=5)
        yield scores["test-rmse-mean"].min()


def _lightgbm(X, y):
    shared = MATCHED | {"metric": "rmse", "min_child_samples": 1, "num_threads": 1, "verbose": -1}
    data = lightgbm.Dataset(X, y, params=shared)
    for depth in DEPTHS:
        own = shared | {"max_depth": depth, "num_leaves": 2**depth}
        yield min(lightgbm.cv(own, data, ROUNDS, stratified=False)["valid rmse-mean"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    X, y = Workload(parser.parse_args().rows, 28, 0, 0, None).training_data()
    min(_gpugbm(X[:999], y[:999]))  # compiles, off the clock
    rows = []
    with threadpool_limits(1):
        for search in (_gpugbm, _xgboost, _lightgbm):
            start, best = time.perf_counter(), min(search(X, y))
            rows.append([search.__name__[1:], duration(time.perf_counter() - start), f"{best:.4f}"])
    print(table([["library", "time", "best RMSE"], *rows]))


if __name__ == "__main__":
    main()
