"""The workloads that the benchmarks run, and the options that choose among them."""

import argparse
import math
from dataclasses import replace

import numpy as np

from gpugbm.cli.workload import COLUMN_KINDS, Workload

CPU_CASES = {
    "small": Workload(10_000, 20, rounds=100, depth=6),
    "tall": Workload(1_000_000, 28, rounds=40, depth=8),
    "wide": Workload(200_000, 200, rounds=20, depth=8),
    "multiclass": Workload(200_000, 54, rounds=20, depth=6, classes=7),
}
GPU_CASES = {
    f"{name}-depth{depth}": Workload(rows, features, rounds, depth, classes)
    for depth in (6, 10)
    for name, rows, features, rounds, classes in [
        ("50k", 50_000, 50, 100, 2),
        ("500k", 500_000, 90, 100, None),
        ("500k-multiclass", 500_000, 54, 20, 7),
        ("10M", 10_000_000, 28, 100, 2),
    ]
}
CASES = CPU_CASES | GPU_CASES
LEAST_ROWS = 100
MOST_RANDOM_CELLS = 30_000_000  # counted once for each output


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is below 1")
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return float(text)


def add_case_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases", nargs="+", choices=CASES, metavar="CASE", help=f"any of: {', '.join(CASES)}"
    )
    parser.add_argument(
        "--scale", type=positive_number, default=1.0, help="multiply every case's rows by this"
    )


def scaled(workload: Workload, scale: float) -> Workload:
    return replace(workload, rows=max(round(workload.rows * scale), LEAST_ROWS))


def random_case(random: np.random.Generator) -> Workload:
    """A shape that nothing was tuned for."""

    def log_uniform(low: float, high: float) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    classes = [None, 2, int(random.integers(3, 11))][random.integers(3)]
    features = log_uniform(4, 400)
    most_rows = min(MOST_RANDOM_CELLS / features / (classes or 1), 2_000_000)
    kinds = random.choice(COLUMN_KINDS, random.integers(1, len(COLUMN_KINDS) + 1), replace=False)
    return Workload(
        rows=log_uniform(5_000, most_rows),
        features=features,
        rounds=log_uniform(20, 100),
        depth=int(random.integers(3, 11)),
        classes=classes,
        column_kinds=tuple(map(str, kinds)),
        float64=bool(random.integers(2)),
        column_major=bool(random.integers(2)),
        seed=int(random.integers(1, 10_000)),
    )
