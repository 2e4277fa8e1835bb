"""`gpugbm bench`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from gpugbm import __version__
from gpugbm.cli.chart import draw_timings
from gpugbm.cli.devices import announce_devices
from gpugbm.cli.stages import STAGES, time_stages
from gpugbm.cli.text import duration, table
from gpugbm.cli.workload import Workload
from gpugbm.compiler.cache import compilations
from gpugbm.params import MAX_DEPTH, MAX_ROWS, check_parameters

DEFAULT_OUTPUT = Path("gpugbm-bench")


def _output_paths(output: Path) -> tuple[Path, Path]:
    """Checked before the timing starts, so that a long run is not lost to a typing mistake."""
    if output.is_dir():
        output /= DEFAULT_OUTPUT
    stem = output.with_suffix("") if output.suffix in (".json", ".png") else output
    if not (stem.parent.is_dir() and os.access(stem.parent, os.W_OK)):
        raise BadParameter(f"{stem.parent} is not a writable folder", param_hint="'--output'")
    return Path(f"{stem}.json"), Path(f"{stem}.png")


def _summary(seconds: dict[str, dict[str, float]], speed_ups: dict[str, float]) -> str:
    def row(label: str, name: str) -> list[str]:
        return [label, *(duration(times[name]) for times in seconds.values())]

    return table(
        [
            ["stage", *seconds],
            *(row(name, name) for name in STAGES),
            row("fit, end to end", "fit"),
            ["speed-up of fit", *(f"{ratio:.2f}x" for ratio in speed_ups.values())],
            row("compilation (once)", "compilation"),
        ]
    )


def bench(
    rows: Annotated[int, Option(min=2, max=MAX_ROWS, help="Rows of synthetic data.")] = 500_000,
    features: Annotated[int, Option(min=1, help="Columns.")] = 28,
    trees: Annotated[int, Option(min=1, help="Trees to grow.")] = 100,
    depth: Annotated[int, Option(min=1, max=MAX_DEPTH, help="Their greatest depth.")] = 6,
    repeats: Annotated[int, Option(min=1, help="Runs to take the median of.")] = 3,
    output: Annotated[Path, Option(help="Write this name's .json and .png.")] = DEFAULT_OUTPUT,
) -> None:
    """Time a binary classifier on each device, stage by stage.

    Transfer is one plain copy to the device, and prediction is of the rows already there. The
    end-to-end fit starts from a host array and overlaps transfer with binning.
    """
    json_path, chart_path = _output_paths(output)
    workload = Workload(rows, features, trees, depth)
    check_parameters(workload.estimator())
    compiled_before = compilations.seconds
    usable = announce_devices()
    check_compilation = compilations.seconds - compiled_before
    print(f"\n{workload}; the median of {repeats} run(s)\n", flush=True)

    X, y = workload.training_data()
    timings = {device.name: time_stages(workload, X, y, device.name, repeats) for device in usable}
    seconds = {name: timing.seconds for name, timing in timings.items()}
    speed_ups = {name: seconds["cpu"]["fit"] / times["fit"] for name, times in seconds.items()}
    agree = all(timing.forest == timings["cpu"].forest for timing in timings.values())
    identical = agree if len(timings) > 1 else None
    print(_summary(seconds, speed_ups), end="\n\n")
    if check_compilation:
        print(f"The GPU's first test fit compiled for another {duration(check_compilation)}.")
    verdicts = {True: "yes", False: "NO", None: "not compared, as only the CPU is usable"}
    print(f"Models identical: {verdicts[identical]}")

    report = {
        "version": __version__,
        "workload": asdict(workload),
        "repeats": repeats,
        "devices": {
            name: {"detail": detail, "seconds": seconds[name], "speed_up": speed_ups[name]}
            for name, _, detail in usable
        },
        "test_fit_compilation_seconds": check_compilation,
        "identical": identical,
    }
    json_path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    draw_timings(seconds, str(workload), chart_path)
    print(f"Wrote {json_path} and {chart_path}")
    if not agree:
        raise RuntimeError("the devices gave different models, which is a fault in gpugbm")
