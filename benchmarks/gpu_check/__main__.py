"""Check and time gpugbm on a real GPU, offline and in under 8 minutes. Nothing is installed.

It needs gpugbm's dependencies, CuPy, pytest and pandas. Each stage is a process with a share of the
time that is left, and the JSON is rewritten after each. The exit status is 0 only if all passed.
"""

import argparse
import shutil
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import cases
from benchmarks.files import read_records, write_json
from benchmarks.gpu_check.processes import run_within
from benchmarks.libraries import installed_peers

# Each group's share of the time. What a stage leaves unused goes to those after it.
SHARES = {"primitives": 40, "tests": 120, "sanitizer": 100, "timings": 100, "peers": 90}
PROBE_SECONDS = 40
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
QUICK_PEERS = ("xgboost", "falcata-stochastic")  # Falcata's other modes: `benchmarks.grid`
QUICK_CASES = ["gpu/50*", "gpu/10M*"]  # the widest table would not fit in the time


class Stage(NamedTuple):
    name: str
    share: float
    command: list[str]
    records: Path | None = None  # the JSON file that the command writes


def _python(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-u", "-m", module, *map(str, arguments)]


def find_sanitizer() -> str | None:
    """On PATH, or else in the nvidia-cuda-sanitizer-api wheel."""
    wheels = find_spec("nvidia")
    folders = [
        str(folder)
        for root in (wheels and wheels.submodule_search_locations) or []
        for folder in Path(root).glob("*/compute-sanitizer")
    ]
    found = (shutil.which("compute-sanitizer", path=folder) for folder in [None, *folders])
    return next(filter(None, found), None)


def _stages(group: str, options: argparse.Namespace) -> Iterator[Stage]:
    share = SHARES[group]
    pytest = _python("pytest", "-q", "--tb=short", "--maxfail=10", "-m", "gpu", "--require-gpu")
    sizes = ["--scale", options.scale, "--cases", *(options.cases or QUICK_CASES)]

    def output_for(name: str) -> Path:
        return options.output.resolve().with_name(f"{options.output.stem}-{name}")

    if group == "primitives":
        yield Stage(group, share, [*pytest, "tests/test_primitives.py"])
    elif group == "tests":
        workers = ["-n", "4"] if find_spec("xdist") else []
        yield Stage(group, share, [*pytest, *workers, "--ignore", "tests/test_primitives.py"])
    elif group == "sanitizer":
        sanitizer = [find_sanitizer() or "compute-sanitizer", "--error-exitcode", "1"]
        for tool in SANITIZER_TOOLS:
            command = [*sanitizer, "--tool", tool, *_python("benchmarks.gpu_check.small_fit")]
            yield Stage(tool, share / len(SANITIZER_TOOLS), command)
    elif group == "timings":
        path = output_for("timings.json")
        yield Stage(
            group, share, _python("benchmarks.gpu_check.timings", *sizes, "--output", path), path
        )
    else:
        peers = [name for name in installed_peers("cuda") if name in QUICK_PEERS]
        for peer in peers:
            arguments = ("--device", "cuda", "--repeats", 1, "--peers", peer)
            command = _python("benchmarks.grid", *sizes, *arguments, "--output", output_for(peer))
            yield Stage(peer, share / len(peers), command, output_for(peer) / "grid.json")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path("gpugbm-bench.gpu-check.json"), help="%(default)s")
    add("--stages", nargs="+", choices=SHARES, default=list(SHARES), help="default: all")
    add("--seconds", type=cases.positive_number, default=465, help="in all (default: %(default)s)")
    cases.add_case_options(parser)
    options = parser.parse_args()
    if (options.cases or options.scale != 1) and not {"timings", "peers"} & set(options.stages):
        parser.error("--cases and --scale apply only to the stages timings and peers")
    return options


def main() -> int:
    options = _parse()
    deadline = time.monotonic() + options.seconds
    report: dict[str, Any] = {}

    def run(stage: Stage, seconds: float) -> None:
        report[stage.name] = {"status": "started"}
        write_json(options.output, report)
        if stage.records:
            stage.records.unlink(missing_ok=True)  # or an earlier run's would pass for this one's
        result = report[stage.name] = run_within(stage.command, seconds)
        if stage.records:
            result["records"] = read_records(stage.records)
        write_json(options.output, report)
        print(f"== {stage.name}: {result['status']}", flush=True)
        shown = result["output"].strip().splitlines()
        print(
            *(shown[-20:] if stage.records or result["status"] != "passed" else shown[-1:]),
            sep="\n",
        )

    run(Stage("gpu", 0, _python("benchmarks.gpu_check.probe")), min(PROBE_SECONDS, options.seconds))
    if report["gpu"]["status"] != "passed":
        print("No usable GPU, so nothing was checked: see `python -m gpugbm devices`.")
        return 1
    if "sanitizer" in options.stages and not find_sanitizer():
        print("compute-sanitizer is missing: pip install nvidia-cuda-sanitizer-api")
    stages = [
        stage for group in SHARES if group in options.stages for stage in _stages(group, options)
    ]
    for index, stage in enumerate(stages):
        fraction = stage.share / sum(later.share for later in stages[index:])
        run(stage, (deadline - time.monotonic()) * fraction)
    faults = [name for name, result in report.items() if result["status"] != "passed"]
    print(f"Wrote {options.output}. Not passed: {', '.join(faults) or 'none'}.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
