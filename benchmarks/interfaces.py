"""Data frames, sparse matrices and the shell, end to end, beside LightGBM on one CPU thread.

TABLE is a Parquet file with a numeric column `target`. The libraries take turns, and times are
medians. LightGBM is given categoricals for the text columns, on the clock.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.libraries import LIBRARIES
from gpugbm import GBMRegressor
from gpugbm.cli.text import duration, table
from gpugbm.cli.workload import Workload

MATCHED = Workload(0, 0, rounds=100, depth=6, classes=None)
PEER_SCRIPT = """
import sys, lightgbm, pandas as pd
X = pd.read_csv("table.csv")
y = X.pop("target")
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
if sys.argv[1] == "train":
    settings = dict(max_depth=6, num_leaves=64, min_child_samples=1, n_jobs=1, verbose=-1)
    lightgbm.LGBMRegressor(**settings).fit(X, y).booster_.save_model("peer.txt")
else:
    predicted = lightgbm.Booster(model_file="peer.txt").predict(X, num_threads=1)
    pd.Series(predicted).to_csv("peer.csv", index=False)
"""


def models():
    return [LIBRARIES[name].estimator(MATCHED, "cpu", 1) for name in ("gpugbm", "lightgbm")]


def frame_tasks(X, y):
    def coded():
        return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))

    ours, peer = models()
    stump = GBMRegressor(n_estimators=1, max_depth=1, n_jobs=1, device="cpu")
    quiet = {"num_threads": 1, "verbose": -1}
    yield (
        "frame: prepare (ours with one stump)",
        lambda: stump.fit(X, y),
        lambda: lightgbm.Dataset(coded(), y, params=quiet).construct(),
    )
    yield "frame: fit", lambda: ours.fit(X, y), lambda: peer.fit(coded(), y)
    yield "frame: predict", lambda: ours.predict(X), lambda: peer.predict(coded())


def sparse_tasks():
    random = np.random.default_rng(0)
    X = sparse.random_array((100_000, 2000), density=0.01, format="csr", rng=random)
    y, (ours, peer) = X @ random.laplace(size=2000) ** 3, models()
    yield "CSR, 100,000 x 2,000, 1% stored: fit", lambda: ours.fit(X, y), lambda: peer.fit(X, y)
    yield "CSR: predict", lambda: ours.predict(X), lambda: peer.predict(X)


def shell_tasks(folder):
    def command(*words):
        line = [sys.executable, *words]
        return lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True)

    train = "train table.csv --target target --out model --n-estimators 100 --n-jobs 1"
    predict = "predict model table.csv --out ours.csv --n-jobs 1"
    for name, ours in [("train", train), ("predict", predict)]:
        peer = command("-c", PEER_SCRIPT, name)
        yield f"shell, from CSV: {name}", command("-m", "gpugbm", *ours.split()), peer


def timed(name, ours, peer, repeats):
    seconds = np.empty((repeats, 2))
    ours()  # compiles, off the clock
    for repeat in range(repeats):
        for index, task in enumerate((ours, peer)):
            start = time.perf_counter()
            task()
            seconds[repeat, index] = time.perf_counter() - start
    own, theirs = np.median(seconds, axis=0)
    return [name, duration(own), duration(theirs), f"{theirs / own:.2f}x"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    X = pd.read_parquet(options.table)
    with TemporaryDirectory() as folder:
        X.to_csv(Path(folder, "table.csv"), index=False)
        y = X.pop("target")
        tasks = [*frame_tasks(X, y), *sparse_tasks(), *shell_tasks(folder)]
        rows = [timed(*task, options.repeats) for task in tasks]
    print(table([["task", "gpugbm", "LightGBM", "speed-up"], *rows]))


if __name__ == "__main__":
    main()
