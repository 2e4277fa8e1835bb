"""Time gpugbm stage by stage on the GPU and then on the CPU, saving after each case."""

import argparse
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks import cases
from benchmarks.files import write_json
from gpugbm.cli.stages import time_stages
from gpugbm.cli.text import duration
from gpugbm.cli.workload import Workload

REPEATS = {"cuda": 3, "cpu": 1}  # the GPU goes first: if time runs out, it is in the CPU's share


def time_cases(workloads: list[Workload], output: Path) -> bool:
    """Returns whether both devices gave the same model in every case."""
    data_for, records, earlier = cache(Workload.training_data), [], {}
    for device, repeats in REPEATS.items():
        for workload in workloads:
            X, y = data_for(replace(workload, depth=1))  # the depths share their data
            timing = time_stages(workload, X, y, device, repeats)
            record = {"case": str(workload), "device": device, "seconds": timing.seconds}
            if gpu := earlier.get(workload):
                record["identical"] = gpu.forest == timing.forest
                record["gpu_speed_up"] = timing.seconds["fit"] / gpu.seconds["fit"]
            earlier[workload] = timing
            records.append(record)
            write_json(output, records)
            stages = (f"{name} {duration(seconds)}" for name, seconds in timing.seconds.items())
            print(f"{workload} on {device}: {', '.join(stages)}", flush=True)
    return all(record.get("identical", True) for record in records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_case_options(parser)
    parser.add_argument("--output", type=Path, required=True, help="a JSON file to write")
    options = parser.parse_args()
    plain = {name: case for name, case in cases.CASES.items() if case == cases.Case(case.workload)}
    chosen = cases.chosen(plain, options.cases or ["gpu"])
    workloads = [case.scaled(options.scale).workload for case in chosen.values()]
    if not time_cases(workloads, options.output):
        sys.exit("the GPU's model differs from the CPU's")


if __name__ == "__main__":
    main()
