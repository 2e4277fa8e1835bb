"""Count kernel launches, graph launches and host syncs per tree, under the emulator.

The counts are the difference between a longer and a shorter fit, so set-up and binning are left
out. Kernel launches include those that a graph replays, but not CuPy's own array operations.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.cases import positive_integer
from benchmarks.files import write_json
from gpugbm.cli.text import table
from gpugbm.cli.workload import Workload
from tests.emulator import emulate

COUNTERS = {"launches": "kernel launches", "graph_launches": "graph launches", "syncs": "syncs"}
SHORTER_ROUNDS = 3


def count(workload: Workload) -> dict:
    X, y = workload.training_data()
    totals = []
    with emulate(check_races=False, check_uninitialized=False) as gpu:
        # The first fit takes the device's self-check out of the count.
        for rounds in (1, SHORTER_ROUNDS, SHORTER_ROUNDS + workload.rounds):
            gpu.reset_counts()
            replace(workload, rounds=rounds).estimator(device="cuda").fit(X, y)
            totals.append({name: getattr(gpu.counts, name) for name in COUNTERS})
    _, shorter, longer = totals
    n_trees = workload.rounds * workload.outputs
    per_tree = {name: (longer[name] - shorter[name]) / n_trees for name in COUNTERS}
    return {"case": str(workload), "per_tree": per_tree, "whole_fit": longer}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.launches", description=__doc__)
    add = parser.add_argument
    add("--rows", type=positive_integer, default=5000)
    add("--features", type=positive_integer, default=28)
    add("--rounds", type=positive_integer, default=20, help="to average over")
    add("--depths", type=positive_integer, nargs="+", default=[6, 10])
    add("--classes", type=int, nargs="+", default=[2, 7])
    add("--output", type=Path, help="a JSON file to write")
    options = parser.parse_args()
    if min(options.classes) < 2:
        parser.error("--classes must be 2 or more")
    records = [
        count(Workload(options.rows, options.features, options.rounds, depth, classes))
        for classes in options.classes
        for depth in options.depths
    ]
    header = ["case", *(f"{label} a tree" for label in COUNTERS.values())]
    rows = [
        [record["case"], *(f"{number:.2f}" for number in record["per_tree"].values())]
        for record in records
    ]
    print(table([header, *rows]))
    if options.output:
        write_json(options.output, records)


if __name__ == "__main__":
    main()
