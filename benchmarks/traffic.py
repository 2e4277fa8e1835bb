"""Count what the GPU kernels ask of memory, under the emulator, beside the least that they could.

A case stands for a table on a card of 132 multiprocessors, such as an H100. A few of them are
emulated, with their share of the rows, so a block has as many rows as it would on the whole card.
A tree's counts are the difference between a longer and a shorter fit. CuPy's own array operations
are not counted. tests/emulator/traffic.py defines the counts.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpugbm import GBMClassifier
from gpugbm.cli.text import table
from gpugbm.cli.workload import Workload
from gpugbm.forest import LEAF
from gpugbm.maths.fixed_point import SMALL_DATA_ROWS
from tests.devices import Device, counting_gpu
from tests.emulator.traffic import BANKS, SECTOR_BYTES, Traffic

MULTIPROCESSORS = 132
CASES = {
    "shallow": Workload(10_000_000, 28, rounds=1, depth=6),
    "middle": Workload(10_000_000, 28, rounds=1, depth=8),
    "deep": Workload(10_000_000, 28, rounds=1, depth=10),
    "wide": Workload(1_000_000, 200, rounds=1, depth=8),
    "classes": Workload(1_000_000, 54, rounds=1, depth=6, classes=7),
    "small": Workload(50_000, 50, rounds=1, depth=10),
}
SERVED_ROWS = 512  # whole blocks
PREDICTED_ROUNDS = 100
EXPLAINED_ROUNDS = 2

COLUMNS: dict[str, Callable[[Traffic], float]] = {
    "asked": lambda traffic: traffic.requested_bytes,
    "L1": lambda traffic: traffic.request_sectors * SECTOR_BYTES,
    "L2": lambda traffic: traffic.block_sectors * SECTOR_BYTES,
    "DRAM": lambda traffic: traffic.launch_sectors * SECTOR_BYTES,
    "global atomics": lambda traffic: traffic.global_atomics,
    "shared atomics": lambda traffic: traffic.shared_atomics,
    "conflicts": lambda traffic: traffic.bank_conflicts,
    "replays": lambda traffic: traffic.address_replays,
    "passes": lambda traffic: traffic.shared_passes,
    "shuffles": lambda traffic: traffic.shuffles,
}


@dataclass(frozen=True)
class Floor:
    """For a row: each input read once and each output written once, and atomics in full warps."""

    bytes: float = 0.0
    shared_atomics: float = 0.0


@dataclass(frozen=True)
class Line:
    name: str
    launches: float
    per_row: Traffic
    floor: Floor

    def cells(self) -> list[str]:
        counts = [count(self.per_row) for count in COLUMNS.values()]
        numbers = self.launches, *counts, self.floor.bytes, self.floor.shared_atomics / BANKS
        return [self.name, *(f"{n:,.{0 if n >= 100 or not n else 2}f}" for n in numbers)]


def visits(model: GBMClassifier, X: np.ndarray, tree: int) -> tuple[float, float, float]:
    """How often a tree has a row summed, partitioned and sent down a split, on average."""
    forest = model.forest_
    left = forest.left[forest.tree_starts[tree] : forest.tree_starts[tree + 1]]
    shares = np.bincount(model.apply(X).reshape(len(X), -1)[:, tree], minlength=len(left)) / len(X)
    splits, depths = np.flatnonzero(left != LEAF), np.zeros(len(left))
    for node in splits:
        depths[left[node] : left[node] + 2] = depths[node] + 1
    for node in splits[::-1]:
        shares[node] = shares[left[node]] + shares[left[node] + 1]
    parted = splits[depths[splits] < model.max_depth - 1]
    smaller = np.minimum(shares[left[parted]], shares[left[parted] + 1])
    return 1 + smaller.sum(), shares[parted].sum(), shares[splits].sum()


def tree_floors(case: Workload, model: GBMClassifier, X: np.ndarray) -> dict[str, Floor]:
    """Of the kernels that pass over rows. A score, a target or an entry takes 8 bytes, a row's
    derivatives 16, its leaf 4 and a bin 1. A round's trees can share targets and bins.
    """
    trees = range(case.outputs, model.forest_.n_trees)
    summed, parted, walked = np.mean([visits(model, X, tree) for tree in trees], axis=0)
    share = 1 / case.outputs
    return {
        "differentiate": Floor(8 + 8 * share + 16),
        "write_entry": Floor(16 + 8),
        "sum_histograms": Floor(summed * (8 + case.features * share), summed * 2 * case.features),
        "partition": Floor(parted * (8 + share + 8)),
        "sum_leaves": Floor(16 + walked * share + 4, 4),
        "add_leaf_value": Floor(4 + 8 + 8),
    }


def total(name: str, lines: list[Line]) -> Line:
    floors = [line.floor for line in lines]
    return Line(
        name,
        sum(line.launches for line in lines),
        sum((line.per_row for line in lines), Traffic()),
        Floor(sum(floor.bytes for floor in floors), sum(floor.shared_atomics for floor in floors)),
    )


def per_row(tree: Traffic, n_rows: int, case: Workload) -> Traffic:
    """Of a pass over `n_rows`. Its atomics go to the nodes, which all of the case's rows share."""
    excess = tree.atomic_sectors * (1 - n_rows / case.rows)
    return replace(tree, launch_sectors=tree.launch_sectors - excess) * (1 / n_rows)


def with_stores_shared(tree: Traffic, n_rows: int, case: Workload) -> Traffic:
    """A histogram is stored once for its node, as it would else be cleared, whatever the rows."""
    excess = tree.stored_sectors * (1 - n_rows / case.rows)
    return tree - Traffic(
        requested_bytes=excess * SECTOR_BYTES,
        request_sectors=excess,
        block_sectors=excess,
        launch_sectors=excess,
    )


def training_lines(gpu: Device, case: Workload, X: np.ndarray, y: np.ndarray) -> list[Line]:
    """Kernels with no floor pass over nodes, and cost the same for any number of rows."""
    shorter, longer = (
        replace(case, rounds=rounds).estimator(device=gpu.name) for rounds in (1, 1 + case.rounds)
    )
    first, both = (gpu.traffic_of(model.fit, gpu.array(X), y) for model in (shorter, longer))
    floors, lines = tree_floors(case, longer.set_params(device="cpu"), X), []
    for name, traffic in both.items():
        tree = (traffic - first[name]) * (1 / (case.rounds * case.outputs))
        if name == "sum_histograms":
            tree = with_stores_shared(tree, len(X), case)
        if tree.launches:
            share = per_row(tree, len(X) if name in floors else case.rows, case)
            lines.append(Line(name, tree.launches, share, floors.get(name, Floor())))
    (binner,) = (traffic for name, traffic in first.items() if name.startswith("bin_"))
    floor = Floor(case.features * (X.itemsize + 2))
    binning = Line("binning", binner.launches, per_row(binner, len(X), case), floor)
    return [*lines, total("a tree", lines), binning]


def serving_lines(gpu: Device, case: Workload, X: np.ndarray, y: np.ndarray) -> list[Line]:
    """What further rows add, since any number of them share one reading of the forest."""
    lines = []
    for kernel, method, rounds, n_results in (
        ("predict", "decision_function", PREDICTED_ROUNDS, 1),
        ("explain_rows", "shap_values", EXPLAINED_ROUNDS, case.features),
    ):
        model = replace(case, rounds=rounds).estimator(device="cpu").fit(X, y)
        serve = getattr(model.set_params(device=gpu.name), method)
        twice = gpu.array(np.tile(X[:SERVED_ROWS], (2, 1)))
        half, whole = (gpu.traffic_of(serve, rows)[kernel] for rows in (twice[:SERVED_ROWS], twice))
        floor = Floor(case.features * X.itemsize + 8 * n_results * case.outputs)
        added = (whole - half) * (1 / SERVED_ROWS)
        lines.append(Line(f"{method}, {rounds} rounds", whole.launches, added, floor))
    return lines


def report(case: Workload, least_multiprocessors: int) -> str:
    narrow = math.ceil((SMALL_DATA_ROWS + 1) * MULTIPROCESSORS / case.rows)
    emulated = max(narrow, least_multiprocessors)
    X, y = replace(case, rows=case.rows * emulated // MULTIPROCESSORS).training_data()
    with counting_gpu(multiprocessors=emulated) as gpu:
        lines = training_lines(gpu, case, X, y) + serving_lines(gpu, case, X, y)
    header = ["for each row", "launches", *COLUMNS, "least bytes", "least passes"]
    title = f"{case}: {len(X):,} rows on {emulated} of {MULTIPROCESSORS} multiprocessors"
    return f"{title}\n{table([header, *(line.cells() for line in lines)])}\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.traffic", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--multiprocessors", type=int, default=1, help="the fewest to emulate")
    options = parser.parse_args()
    for name in options.cases:
        print(report(CASES[name], options.multiprocessors), flush=True)


if __name__ == "__main__":
    main()
