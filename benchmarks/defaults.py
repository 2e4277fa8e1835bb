"""Every library at its defaults on real tables: test loss and fit time, over several splits.

FOLDER holds NAME.parquet files, each with a column `target`, and a `datasets.json` that lists
{"name", "task"} with the task "regression", "binary" or "multiclass".
"""

import argparse
import json
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

PEERS = ("xgboost", "lightgbm", "catboost", "sklearn")
TIMED = ("gpugbm", "catboost", "lightgbm")
SKLEARN_LEVELS = 254


def tables_in(folder):
    listed = json.loads((folder / "datasets.json").read_text())
    tasks = ("regression", "binary", "multiclass")
    return {one["name"]: one["task"] != "regression" for one in listed if one["task"] in tasks}


def split_table(folder, name, classify, seed):
    X = pd.read_parquet(folder / f"{name}.parquet")
    y = X.pop("target")
    y = np.unique(y, return_inverse=True)[1] if classify else y.to_numpy(float)
    return train_test_split(X, y, test_size=0.25, random_state=seed)


def prepared(library, train, test):
    """The peers refuse raw strings, so they get categoricals, off the clock."""
    if library == "gpugbm":
        return train, test
    train, test = train.copy(), test.copy()
    for column in train.select_dtypes(exclude=["number", "bool"]):
        levels = train[column].value_counts().index
        levels = levels[:SKLEARN_LEVELS] if library == "sklearn" else levels
        for part in (train, test):
            if library == "catboost":
                part[column] = part[column].fillna("").astype(object)
            else:
                known = part[column].where(part[column].isin(levels))
                part[column] = pd.Categorical(known, sorted(levels))
    return train, test


def estimator(library, classify, X, threads):
    kind = "Classifier" if classify else "Regressor"
    if library == "gpugbm":
        import gpugbm

        return getattr(gpugbm, f"GBM{kind}")(device="cpu", n_jobs=threads)
    if library == "xgboost":
        import xgboost

        return getattr(xgboost, f"XGB{kind}")(enable_categorical=True, n_jobs=threads)
    if library == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(verbose=-1, n_jobs=threads)
    if library == "catboost":
        import catboost

        text = list(X.select_dtypes(exclude=["number", "bool"]))
        quiet = {"verbose": False, "allow_writing_files": False}
        return getattr(catboost, f"CatBoost{kind}")(
            cat_features=text, thread_count=threads, **quiet
        )
    from sklearn import ensemble

    return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)


def measure(library, classify, split, threads):
    X, X_test, y, y_test = split
    X, X_test = prepared(library, X, X_test)
    model = estimator(library, classify, X, threads)
    if library == "gpugbm":  # compiles, off the clock
        estimator(library, classify, X, threads).fit(X[:300], y[:300] % 3 if classify else y[:300])
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        if classify:
            loss = log_loss(y_test, model.predict_proba(X_test), labels=np.unique(y))
        else:
            loss = root_mean_squared_error(y_test, model.predict(X_test))
    return {"loss": float(loss), "seconds": seconds}


def report(results):
    """A table's loss is the geometric mean over its splits, and its time their median."""
    lines = ["| Table | Splits | Best peer | Loss over its | Fit, s | CatBoost's | LightGBM's |"]
    lines.append("|---|---:|---|---:|---:|---:|---:|")
    ratios, totals = [], np.zeros(len(TIMED))
    for name, splits in results.items():
        runs = [one for one in splits.values() if set(TIMED) <= set(one)]
        if not runs:
            continue
        libraries = set.intersection(*map(set, runs))
        loss = {
            one: np.exp(np.mean([np.log(run[one]["loss"]) for run in runs])) for one in libraries
        }
        best = min(libraries - {"gpugbm"}, key=loss.get)
        seconds = [np.median([run[one]["seconds"] for run in runs]) for one in TIMED]
        ratios.append(loss["gpugbm"] / loss[best])
        totals += seconds
        cells = name, len(runs), best, f"{ratios[-1]:.3f}", *(f"{one:.1f}" for one in seconds)
        lines.append(f"| {' | '.join(map(str, cells))} |")
    if ratios:
        mean = np.exp(np.mean(np.log(ratios)))
        cells = "All", "", "", f"{mean:.3f}", *(f"{one:.1f}" for one in totals)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2], help="their seeds")
    parser.add_argument("--libraries", nargs="+", choices=["gpugbm", *PEERS])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--output", type=Path, help="a JSON file that accumulates results")
    options = parser.parse_args()
    libraries = options.libraries or ["gpugbm", *filter(find_spec, PEERS)]
    saved = options.output and options.output.exists()
    results = json.loads(options.output.read_text()) if saved else {}
    tasks = tables_in(options.folder)
    for name in options.tables or tasks:
        for seed in options.splits:
            split = split_table(options.folder, name, tasks[name], seed)
            for library in libraries:
                result = measure(library, tasks[name], split, options.threads)
                results.setdefault(name, {}).setdefault(str(seed), {})[library] = result
                print(name, seed, library, result, flush=True)
            if options.output:
                options.output.write_text(json.dumps(results, indent=1))
    print(report(results))


if __name__ == "__main__":
    main()
