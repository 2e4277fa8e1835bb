"""Time gpugbm beside each installed peer, from a raw host array to a fitted model.

Trees, depth, bins, rate, L2 penalty, least child weight and threads are matched, and nothing stops
early. The libraries take turns, and times are medians. Prediction time and loss (log loss, or mean
squared error) are on up to 100,000 held-out rows. "vs fastest peer" is above 1 when faster.
"""

import argparse
import gc
import sys
import time
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, mean_squared_error
from threadpoolctl import threadpool_limits

from benchmarks import cases
from benchmarks.comparison import Record, markdown, merged
from benchmarks.files import read_records, write_json
from benchmarks.libraries import LIBRARIES, PEERS, installed_peers
from gpugbm.backends.cpu.team import thread_count
from gpugbm.cli.workload import Workload
from gpugbm.compiler.host import processor
from gpugbm.devices.gpus import DeviceError, working_card

MOST_HELD_OUT_ROWS = 100_000
WARM_UP_ROUNDS = 2
PAUSE_SECONDS = 0.05  # for the last library's threads to stop spinning


def _data(workload: Workload, frame: bool) -> tuple[Any, ...]:
    X, y = workload.training_data()
    X_held_out, y_held_out = workload.held_out_data(min(10 * len(X), MOST_HELD_OUT_ROWS))
    if frame:
        from pandas import DataFrame

        X, X_held_out = (DataFrame(rows).add_prefix("x") for rows in (X, X_held_out))
    return X, y, X_held_out, y_held_out


def _run(name: str, workload: Workload, data: tuple, device: str, threads: int) -> dict[str, float]:
    X, y, X_held_out, y_held_out = data
    model = LIBRARIES[name].estimator(workload, device, threads)
    gc.collect()
    with threadpool_limits(threads):
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        model.fit(X, y)
        fitted = time.perf_counter()
        predicted = (model.predict_proba if workload.classes else model.predict)(X_held_out)
        end = time.perf_counter()
    loss = (log_loss if workload.classes else mean_squared_error)(y_held_out, predicted)
    return {"fit_seconds": fitted - start, "predict_seconds": end - fitted, "loss": float(loss)}


def compare(
    names: list[str], workload: Workload, data: tuple, device: str, threads: int, repeats: int
) -> list[Record]:
    """A record for each library. One that fails gets its error, and the others go on."""
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    records = {name: {"library": name, "version": "", "threads": threads} for name in names}
    for turn in [replace(workload, rounds=WARM_UP_ROUNDS), *[workload] * repeats]:
        for name in list(runs):
            try:
                records[name]["version"] = import_module(LIBRARIES[name].module).__version__
                runs[name].append(_run(name, turn, data, device, threads))
            except Exception as error:
                records[name]["error"] = f"{type(error).__name__}: {error}"
                print(f"{name} failed: {records[name]['error']}", file=sys.stderr)
                del runs[name]
    for name, (_, *timed) in runs.items():
        records[name] |= {key: median(run[key] for run in timed) for key in timed[0]}
        records[name]["runs"] = timed
    return list(records.values())


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add, count = parser.add_argument, cases.positive_integer
    add("--device", choices=("cpu", "cuda"), default="cpu")
    cases.add_case_options(parser)
    add("--random", type=count, metavar="N", help="N cases of random shapes and column kinds")
    add("--seed", type=int, help="of --random (default: 0)")
    add("--peers", nargs="*", choices=PEERS, help="default: all that are installed")
    add("--threads", nargs="+", type=count, help="default: 1 and 2, or every core on cuda")
    add("--repeats", type=count, default=3)
    add("--frame", action="store_true", help="pass a pandas frame in place of an array")
    add("--output", type=Path, help="a JSON file to add to after each case; earlier runs are kept")
    add("--merge", nargs="+", type=Path, metavar="JSON", help="run nothing; combine these files")
    options = parser.parse_args(arguments)

    if options.seed is not None and not options.random:
        parser.error("--seed needs --random")
    if options.merge:
        given = {key for key, value in vars(options).items() if value != parser.get_default(key)}
        if given - {"merge", "output"}:
            parser.error("--merge runs nothing, so it takes no option but --output")
        if absent := [str(path) for path in options.merge if not path.is_file()]:
            parser.error(f"no such file: {', '.join(absent)}")
    installed = installed_peers(options.device)
    if options.peers is None:
        options.peers = installed
    if absent := [name for name in options.peers if name not in installed]:
        parser.error(f"not installed, or not run on {options.device}: {', '.join(absent)}")
    return options


def _workloads(options: argparse.Namespace) -> list[Workload]:
    random = np.random.default_rng(options.seed or 0)
    chosen = [cases.CASES[name] for name in options.cases or []]
    chosen += [cases.random_case(random) for _ in range(options.random or 0)]
    usual = cases.CPU_CASES if options.device == "cpu" else cases.GPU_CASES
    return [cases.scaled(workload, options.scale) for workload in chosen or usual.values()]


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    records = read_records(options.output) if options.output else []

    def keep(new: list[Record]) -> None:
        records[:] = merged(records + new)
        if options.output:
            write_json(options.output, records)

    if options.merge:
        keep([record for path in options.merge for record in read_records(path)])
        print(markdown(records))
        return 0
    on_cpu, failed = options.device == "cpu", False
    try:
        hardware = f"CPU: {processor()[0]}" if on_cpu else f"GPU: {working_card(None).name}"
    except DeviceError as error:
        sys.exit(f"no usable GPU: {error}")
    setting = {"hardware": hardware, "input": "pandas frame" if options.frame else "NumPy array"}
    names = ["gpugbm", *options.peers]
    for workload in _workloads(options):
        data = _data(workload, options.frame)
        about = setting | {"case": str(workload), "workload": asdict(workload)}
        for threads in options.threads or ([1, 2] if on_cpu else [thread_count(None)]):
            print(f"{workload}; {threads} thread(s)", file=sys.stderr)
            results = compare(names, workload, data, options.device, threads, options.repeats)
            keep([about | result for result in results])
            failed |= any("error" in result for result in results)
    print(markdown(records))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
