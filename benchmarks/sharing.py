"""Time two fits in separate processes on the same cores: one after the other, and both at once.

Each takes every core. A ratio near 1 or below means that neither wastes the other's time.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from threading import Barrier

from benchmarks.cases import CPU_CASES, add_case_options, chosen, positive_integer
from gpugbm.cli.text import duration, table
from gpugbm.cli.workload import Workload

USUAL_CASES = ["10k-x-20", "1M-x-28", "50k-x-200", "7-classes"]
LEAST_SECONDS = 1.0  # a short fit is repeated, so that the two overlap for many time slices


def _time_fits(workload: Workload, n_jobs: int | None, n_fits: int, start: Barrier) -> float:
    X, y = workload.training_data()
    model = workload.estimator(device="cpu", n_jobs=n_jobs).fit(X, y)  # loads the kernels
    start.wait()
    began = time.perf_counter()
    for _ in range(n_fits):
        model.fit(X, y)
    return (time.perf_counter() - began) / n_fits


def _seconds(n_processes: int, workload: Workload, n_jobs: int | None, n_fits: int) -> float:
    """Until the last of some processes that start together has ended, for each fit of one."""
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(n_processes, context) as pool:
        task = workload, n_jobs, n_fits, manager.Barrier(n_processes)
        fits = [pool.submit(_time_fits, *task) for _ in range(n_processes)]
        return max(fit.result() for fit in fits)


def _compare(workload: Workload, n_jobs: int | None, repeats: int) -> list[str]:
    n_fits = max(round(LEAST_SECONDS / _seconds(1, workload, n_jobs, 1)), 1)
    pairs = [[_seconds(n, workload, n_jobs, n_fits) for n in (1, 2)] for _ in range(repeats)]
    alone, together = map(median, zip(*pairs, strict=True))
    return [duration(2 * alone), duration(together), f"{together / (2 * alone):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sharing", description=__doc__)
    add_case_options(parser)
    parser.add_argument("--threads", type=positive_integer, help="of each fit; by default all")
    parser.add_argument("--repeats", type=positive_integer, default=3)
    options = parser.parse_args()
    rows = [
        [name, *_compare(case.scaled(options.scale).workload, options.threads, options.repeats)]
        for name, case in chosen(CPU_CASES, options.cases or USUAL_CASES).items()
    ]
    print(table([["case", "in turn", "at once", "ratio"], *rows]))


if __name__ == "__main__":
    main()
