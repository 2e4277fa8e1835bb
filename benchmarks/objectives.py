"""Objectives and tree options beside the peers that have them, on one CPU thread.

Rounds, depth, bins, rate, L2 penalty and least child weight are matched. The libraries take turns.
Each repeat has its own data, or its own split of a real table: times are medians, and losses means.
"""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.entrants import ENTRANTS
from benchmarks.objective_cases import REAL, SYNTHETIC
from gpugbm.cli.text import duration

REAL_SPLITS = 4  # for each repeat: the tables are small, and their losses noisy


def _split(rows, random):
    """A third is held out, in whole queries."""
    units = np.arange(len(rows.y)) if rows.qid is None else rows.qid
    held_out = random.permutation(units.max() + 1)[units] % 3 == 0
    return rows.take(~held_out), rows.take(held_out)


def measure(case, splits, rounds, skipped):
    """Each entrant's time and loss."""
    entrants = {
        name: ENTRANTS[module]
        for name in case.parameters
        if find_spec(module := name.partition("-")[0]) and name not in skipped
    }
    results = {name: [] for name in entrants}
    for training, held_out in splits:
        entrants["gpugbm"](training, 1, **case.parameters["gpugbm"])  # compiles, off the clock
        for name, fit in entrants.items():
            start = time.perf_counter()
            predict = fit(training, rounds, **case.parameters[name])
            seconds = time.perf_counter() - start
            results[name].append((seconds, case.loss(held_out, predict(held_out).astype(float))))
    return {
        name: (np.median(one, axis=0)[0], np.mean(one, axis=0)[1]) for name, one in results.items()
    }


def report(name, results):
    seconds, loss = results.pop("gpugbm")
    print(f"{name}: {duration(seconds)}, loss {loss:.5g}")
    for peer, (own_seconds, own_loss) in results.items():
        excess = (loss - own_loss) / abs(own_loss)
        print(
            f"  {peer:20} {own_seconds / seconds:6.2f}x the time; our loss {excess:+.2%}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=[*SYNTHETIC, *REAL])
    parser.add_argument("--folder", type=Path, help="with the real tables, as Parquet")
    parser.add_argument("--skip", nargs="+", default=[], help="peers to leave out")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.cases or [*SYNTHETIC, *(REAL if options.folder else ())]:
        random, case = np.random.default_rng(options.seed), (SYNTHETIC | REAL)[name]
        if name in REAL:
            tables = [case.rows(options.folder)] * (REAL_SPLITS * options.repeats)
        else:
            n_rows = round(1.5 * options.rows * case.row_share)
            tables = (case.rows(random, n_rows) for _ in range(options.repeats))
        with threadpool_limits(1):
            splits = (_split(rows, random) for rows in tables)
            report(name, measure(case, splits, options.rounds, options.skip))


if __name__ == "__main__":
    main()
