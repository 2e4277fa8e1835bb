"""Time gpugbm beside every installed peer, on a grid of cases, with held-out loss and peak memory.

A fit is timed from raw rows to a model, with rounds, tree size, bins, rate, penalties and threads
matched. The libraries take turns, and times are medians. The output folder gets grid.json, grid.md
and grid.png; a later run into the same folder adds to them.
"""

import argparse
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import cases
from benchmarks.files import read_records, write_json
from benchmarks.grid import report
from benchmarks.grid.chart import save_chart
from benchmarks.grid.results import Record, Setting, merged
from benchmarks.grid.runner import run_case
from benchmarks.grid.tasks import TRAINING_TASKS, Trial
from benchmarks.libraries import PEERS, installed_peers
from gpugbm.backends.cpu.team import thread_count
from gpugbm.compiler.host import processor
from gpugbm.devices.gpus import DeviceError, working_card


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.grid", description=__doc__)
    add, count = parser.add_argument, cases.positive_integer
    cases.add_case_options(parser)
    add("--quick", action="store_true", help="a third of the cases, on one thread")
    add("--list", action="store_true", help="run nothing; show the chosen cases")
    add("--tables", type=Path, metavar="FOLDER", help="real tables, listed in its datasets.json")
    add("--random", type=count, default=4, metavar="N", help="random shapes (default: 4)")
    add("--seed", type=int, default=0, help="of the random shapes, the data and the splits")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--threads", nargs="+", type=count, help="default: 1 and 2, or every core on cuda")
    add("--repeats", type=count, default=3, help="the most turns (default: 3)")
    add(
        "--budget",
        type=cases.positive_number,
        default=10,
        metavar="SECONDS",
        help="repeat a case only while its timed calls stay within this (default: 10)",
    )
    add("--output", type=Path, default=Path("gpugbm-bench.grid"), help="default: %(default)s")
    add, files = parser.add_mutually_exclusive_group().add_argument, {"nargs": "+", "type": Path}
    add("--peers", nargs="*", choices=PEERS, help="default: all that are installed")
    add("--against", **files, metavar="JSON", help="for tuning: time only gpugbm, beside these")
    add("--merge", **files, metavar="JSON", help="run nothing; report on these files together")
    return parser


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args(arguments)
    needed = [*(options.merge or options.against or ())]
    needed += [options.tables / "datasets.json"] if options.tables else []
    if absent := [str(path) for path in needed if not path.is_file()]:
        parser.error(f"no such file: {', '.join(absent)}")
    if options.seed < 0:
        parser.error("--seed must be 0 or more")
    if options.quick and (options.cases or options.device != "cpu"):
        parser.error("--quick chooses its own cases, for the CPU")
    installed = [] if options.against else installed_peers(options.device)
    if absent := [name for name in options.peers or () if name not in installed]:
        parser.error(f"not installed, or not run on {options.device}: {', '.join(absent)}")
    options.peers = [name for name in installed if options.peers is None or name in options.peers]
    usual = [thread_count(None)] if options.device == "cuda" else [1] if options.quick else [1, 2]
    options.threads = options.threads or usual
    return options


def _cases(options: argparse.Namespace) -> dict[str, cases.Case]:
    on_cpu = cases.CPU_CASES | cases.random_cases(options.random, options.seed)
    on_cpu |= cases.real_cases(options.tables) if options.tables else {}
    if options.cases:
        chosen = cases.chosen(on_cpu | cases.GPU_CASES, options.cases)
    elif options.quick:
        chosen = {name: on_cpu[name] for name in cases.matching(on_cpu, cases.QUICK)}
    else:
        chosen = on_cpu if options.device == "cpu" else cases.GPU_CASES
    return {
        name: case.scaled(options.scale).resized(seed=options.seed) for name, case in chosen.items()
    }


def _hardware(device: str) -> str:
    try:
        return f"CPU: {processor()[0]}" if device == "cpu" else f"GPU: {working_card(None).name}"
    except DeviceError as error:
        sys.exit(f"no usable GPU: {error}")


def _measurements(options: argparse.Namespace) -> Iterator[list[Record]]:
    """Each case's records, with gpugbm's first."""
    hardware, run = _hardware(options.device), datetime.now(UTC).isoformat()
    chosen, libraries = _cases(options), ["gpugbm", *options.peers]
    for threads in options.threads:
        setting = Setting(hardware, threads, options.scale, options.seed)._asdict() | {"run": run}
        for name, case in chosen.items():
            about = {
                "case": name,
                "description": str(case),
                "training": case.task in TRAINING_TASKS,
            }
            with TemporaryDirectory() as folder:
                trial = Trial(case, options.device, threads, Path(folder))
                records = run_case(trial, libraries, options.repeats, options.budget)
            yield [setting | about | record for record in records]


def _stored(options: argparse.Namespace) -> list[Record]:
    records = [one for path in options.merge or options.against or () for one in read_records(path)]
    return [one for one in records if options.merge or one["library"] != "gpugbm"]


def main(arguments: list[str] | None = None) -> int:
    """The status is 1 if gpugbm failed a case. A peer's failure is only reported."""
    options = _parse(arguments)
    if options.list:
        print("\n".join(f"{name:28} {case}" for name, case in _cases(options).items()))
        return 0
    path, failed = options.output / "grid.json", False
    records = merged(read_records(path) + _stored(options))
    write_json(path, records)
    for new in () if options.merge else _measurements(options):
        records = merged(records + new)
        write_json(path, records)
        print(report.line(new[0], records), flush=True)
        failed |= "error" in new[0]
    path.with_suffix(".md").write_text(report.markdown(records), encoding="utf-8")
    save_chart(records, path.with_suffix(".png"))
    print(f"The report is {path.with_suffix('.md')}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
