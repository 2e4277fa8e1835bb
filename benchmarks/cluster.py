"""Time one and two one-thread Dask workers, beside one plain process and `xgboost.dask`.

The partitions are on their workers before the clock starts. The entrants take turns.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn.metrics import log_loss

from benchmarks.cases import MATCHED, positive_integer
from gpugbm import Dataset
from gpugbm.cli.text import duration, table
from gpugbm.cli.workload import Workload
from gpugbm.dask import DaskGBMClassifier
from gpugbm.dask.jobs import run_job

PARTITIONS = 8


def _dealt(client: Client, values: np.ndarray, n_workers: int) -> da.Array:
    workers, blocks = sorted(client.nthreads())[:n_workers], []
    for index, part in enumerate(np.array_split(values, PARTITIONS)):
        [future] = client.scatter([part], [workers[index % n_workers]], hash=False)
        blocks.append(da.from_delayed(future, part.shape, part.dtype))
    return da.concatenate(blocks)


def _xgboost(client: Client, shape: Workload, X: da.Array, y: da.Array) -> Callable:
    from xgboost import dask as xgboost

    settings = MATCHED | {"objective": "binary:logistic", "max_depth": shape.depth, "nthread": 1}
    data = xgboost.DaskQuantileDMatrix(client, X, y, max_bin=MATCHED["max_bin"])
    return xgboost.train(client, settings, data, shape.rounds)["booster"].inplace_predict


def _gpugbm(shape: Workload, X: object, y: object) -> Callable:
    model = shape.estimator(device="cpu", n_jobs=1, **MATCHED)
    model = DaskGBMClassifier.from_local(model) if isinstance(X, da.Array) else model
    return model.fit(X, y).predict_proba


def _traffic(shape: Workload, data: Dataset) -> tuple[float, float]:
    """What this worker sends for each tree after the first, and in how many exchanges."""
    crew = data.given.source.pieces.crew
    counts = []
    for n_rounds in (1, 1, 4):  # the first also bins
        before = crew.bytes_sent, crew.n_exchanges
        shape.estimator(device="cpu", **MATCHED).set_params(n_estimators=n_rounds).fit(data)
        counts.append(np.subtract((crew.bytes_sent, crew.n_exchanges), before))
    return tuple((counts[2] - counts[1]) / 3)


def _compare(client: Client, shape: Workload, repeats: int) -> None:
    (X, y), held_out = shape.training_data(), shape.held_out_data(100_000)
    one, two = ([_dealt(client, values, count) for values in (X, y)] for count in (1, 2))
    entrants = {
        "two workers": partial(_gpugbm, shape, *two),
        "one worker": partial(_gpugbm, shape, *one),
        "one process": partial(_gpugbm, shape, X, y),
    }
    if find_spec("xgboost"):
        entrants["xgboost.dask, two workers"] = partial(_xgboost, client, shape, *two)
    sent, n_exchanges = run_job(partial(_traffic, shape), [{"X": two[0], "y": two[1]}])
    _gpugbm(shape, X[:40_000], y[:40_000])  # loads the kernels
    seconds, losses = {name: [] for name in entrants}, {}
    for _ in range(repeats):
        for name, fit in entrants.items():
            start, predict = time.perf_counter(), fit()
            seconds[name].append(time.perf_counter() - start)
            losses[name] = log_loss(held_out[1], predict(held_out[0]))
    ours = median(seconds["two workers"])
    rows = [
        [name, duration(median(own)), f"{median(own) / ours:.2f}", f"{losses[name]:.5f}"]
        for name, own in seconds.items()
    ]
    print(f"{shape}: a worker sends {sent:,.0f} bytes a tree, in {n_exchanges:.0f} exchanges")
    print(table([["", "fit", "over two workers'", "held-out loss"], *rows]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    add = parser.add_argument
    add("--rows", type=positive_integer, default=5_000_000)
    add("--rounds", type=positive_integer, default=40)
    add("--depth", type=positive_integer, default=6)
    add("--repeats", type=positive_integer, default=3)
    options = parser.parse_args()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        _compare(client, Workload(options.rows, 28, options.rounds, options.depth), options.repeats)


if __name__ == "__main__":
    main()
