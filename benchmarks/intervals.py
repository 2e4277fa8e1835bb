"""Coverage and mean width of 90% intervals on real regression tables, over several splits.

FOLDER is as for `benchmarks.defaults`.
"""

import argparse
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.defaults import estimator, prepared, split_table, tables_in
from gpugbm.fitting import fit

COVERAGE = 0.9
LEVELS = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2


def timed_fit(X, y):
    """The default model, and the share of its fit's CPU time that went on calibration."""
    calibration, spent = fit._calibration, []

    def timed(*arguments):
        start = time.process_time()
        result = calibration(*arguments)
        spent.append(time.process_time() - start)
        return result

    start = time.process_time()
    with patch.object(fit, "_calibration", timed):
        model = estimator("gpugbm", False, X, 1).fit(X, y)
    return model, sum(spent) / (time.process_time() - start)


def lightgbm_bounds(X, X_test, y):
    X, X_test = prepared("lightgbm", X, X_test)
    model = estimator("lightgbm", False, X, 1).set_params(objective="quantile")
    return np.column_stack([model.set_params(alpha=a).fit(X, y).predict(X_test) for a in LEVELS])


def measure(X, X_test, y, y_test):
    """(coverage, mean width) of ours, of one width for all rows and of LightGBM's; and the cost."""
    model, cost = timed_fit(X, y)
    constant = model.predict(X_test)[:, None] + np.quantile(model.out_of_sample_.residuals, LEVELS)
    entrants = model.predict_interval(X_test, COVERAGE), constant, lightgbm_bounds(X, X_test, y)
    return [
        (np.mean((lower <= y_test) & (y_test <= upper)), np.mean(upper - lower))
        for lower, upper in map(np.transpose, entrants)
    ], cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--splits", nargs="+", type=int, default=[1, 2, 3], help="their seeds")
    options = parser.parse_args()
    names = [name for name, classify in tables_in(options.folder).items() if not classify]
    print(
        "| Table | Test rows | Coverage | Its range | Width | One width: coverage | Width "
        "| LightGBM: coverage | Width | Share of fit |\n|---|" + "---:|" * 9
    )
    for name in options.tables or names:
        splits = [split_table(options.folder, name, False, seed) for seed in options.splits]
        timed_fit(splits[0][0][:300], splits[0][2][:300])  # compiles, off the clock
        results, costs = zip(*(measure(*split) for split in splits), strict=True)
        ours = [result[0][0] for result in results]
        cells = [name, f"{len(splits[0][3]):,}"]
        for coverage, width in np.mean(results, axis=0):
            cells += [f"{coverage:.1%}", f"{width:,.0f}" if width > 999 else f"{width:#.4g}"]
        cells.insert(3, f"{100 * min(ours):.1f}-{max(ours):.1%}")
        print(f"| {' | '.join(cells)} | {np.median(costs):.1%} |", flush=True)


if __name__ == "__main__":
    main()
