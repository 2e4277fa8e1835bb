"""Fit folders of Parquet files of rising size, each in a new process. Linux only.

Anonymous memory, which leaves out mapped files, is read every few milliseconds.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.capped import status_bytes
from benchmarks.cases import positive_integer
from gpugbm import Batches
from gpugbm.cli.text import duration, table
from gpugbm.cli.workload import Workload

FILE_ROWS = 1_000_000
POLL_SECONDS = 0.005


def _write(shape: Workload, folder: Path) -> None:
    """Only the files that the folder lacks."""
    for index in range(-(-shape.rows // FILE_ROWS)):
        if not (path := folder / f"part-{index:05}.parquet").exists():
            X, y = shape.held_out_data(min(FILE_ROWS, shape.rows - index * FILE_ROWS), index)
            columns = {f"x{k}": column for k, column in enumerate(X.T)} | {"y": y}
            pq.write_table(pa.table(columns), path, use_dictionary=False)


def _fit(shape: Workload, folder: Path, threads: int, is_default: bool) -> tuple[float, float]:
    model = shape.estimator(device="cpu", n_jobs=threads)
    model.fit(*replace(shape, rows=40_000).training_data())  # loads the kernels
    if is_default:
        model.set_params(n_estimators="auto", max_depth="auto")
    times = [time.perf_counter()]
    model.set_params(callbacks=[lambda _: times.append(time.perf_counter())])
    model.fit(Batches(folder, "y", folder=folder.parent))
    return times[1] - times[0], time.perf_counter() - times[0]


def _measure(shape: Workload, *arguments: object) -> list[str]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pid, peak = pool.submit(os.getpid).result(), 0
        fit = pool.submit(_fit, shape, *arguments)
        while not fit.done():
            peak = max(peak, status_bytes("RssAnon", pid))
            time.sleep(POLL_SECONDS)
        first, whole = fit.result()
    share = peak / (4 * shape.rows * shape.features)
    times = duration(first), duration(whole), f"{whole / shape.rows * 1e6:.2f}"
    return [f"{shape.rows:,}", *times, f"{peak / 1e9:.2f}", f"{share:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large", description=__doc__)
    add = parser.add_argument
    add("--millions", type=positive_integer, nargs="+", default=[5, 15, 50], help="of rows")
    add("--rounds", type=positive_integer, default=20)
    add("--threads", type=positive_integer, default=2)
    add("--default-fit", action="store_true", help="with no n_estimators")
    add("--folder", type=Path, help="on a disk, with 200 bytes free for each row")
    options = parser.parse_args()
    rows = [["rows", "to the first tree", "fit", "µs a row", "peak, GB", "of the float32 data"]]
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        (folder := Path(scratch, "rows")).mkdir()
        for millions in sorted(options.millions):
            _write(shape := Workload(millions * 10**6, 28, options.rounds, 6), folder)
            rows.append(_measure(shape, folder, options.threads, options.default_fit))
    print(table(rows))


if __name__ == "__main__":
    main()
