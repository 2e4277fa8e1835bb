"""Measure a CPU fit's peak resident memory beyond its input, each in a new process. Linux only.

The budget is 2 bytes a cell plus 64 bytes a row for each output. The peak also includes the
histogram pool and the binning sample, which are bounded, so small inputs can exceed the budget.
"""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import cases
from benchmarks.files import write_json
from gpugbm.cli.text import table
from gpugbm.cli.workload import Workload

STATUS = Path("/proc/self/status")
WARM_UP_ROWS = 200
MEBIBYTE = 2**20


def _status_bytes(field: str) -> int:
    """getrusage would not do: its peak starts from the parent's."""
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", STATUS.read_text())[0])


def _fit(workload: Workload, folder: Path, threads: int) -> int:
    """The data comes from files because making it has a peak of its own."""
    model = workload.estimator(device="cpu", n_jobs=threads)
    model.fit(*replace(workload, rows=WARM_UP_ROWS).training_data())  # loads the kernels
    X, y = np.load(folder / "X.npy"), np.load(folder / "y.npy")
    before = _status_bytes("VmRSS")
    model.fit(X, y)
    return _status_bytes("VmHWM") - before


def _fit_in_new_process(workload: Workload, folder: Path, threads: int) -> int:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_fit, workload, folder, threads).result()


def measure(workload: Workload, threads: int) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder, (X, y) = Path(name), workload.training_data()
        np.save(folder / "X.npy", X)
        np.save(folder / "y.npy", y)
        # The first process fills the kernel cache, so that the compiler's memory is not counted.
        _fit_in_new_process(replace(workload, rounds=1), folder, threads)
        peak = _fit_in_new_process(workload, folder, threads)
    budget = 2 * X.size + 64 * len(X) * workload.outputs
    sizes = {"input_bytes": X.nbytes, "peak_bytes": peak, "budget_bytes": budget}
    return {"case": str(workload), "threads": threads} | sizes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    cases.add_case_options(parser)
    parser.add_argument("--threads", type=cases.positive_integer, default=2)
    parser.add_argument("--float64", action="store_true", help="float64 input, not float32")
    parser.add_argument("--column-major", action="store_true", help="Fortran-ordered input")
    parser.add_argument("--output", type=Path, help="a JSON file to write")
    options = parser.parse_args()
    if not STATUS.exists():
        sys.exit(f"this benchmark reads {STATUS}, so it needs Linux")
    layout = {"float64": options.float64, "column_major": options.column_major}
    records = [
        measure(replace(cases.scaled(cases.CASES[name], options.scale), **layout), options.threads)
        for name in options.cases or ("tall", "wide", "multiclass")
    ]
    rows = [["case", "input", "peak beyond it", "budget", "share of budget"]]
    for record in records:
        sizes = [record[f"{name}_bytes"] / MEBIBYTE for name in ("input", "peak", "budget")]
        share = f"{record['peak_bytes'] / record['budget_bytes']:.0%}"
        rows.append([record["case"], *(f"{size:.1f} MiB" for size in sizes), share])
    print(table(rows))
    if options.output:
        write_json(options.output, records)


if __name__ == "__main__":
    main()
