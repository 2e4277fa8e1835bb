"""The `gpugbm` command, and the benchmarks that are built on it."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.gpu_check.processes import run_within
from gpugbm import __version__
from gpugbm.cli import bench, stages
from gpugbm.cli.app import run
from gpugbm.cli.workload import COLUMN_KINDS, Workload
from gpugbm.compiler.cache import compilations
from gpugbm.devices import DeviceStatus

CHECKOUT = Path(__file__).resolve().parents[1]
TINY = ["--rows", "300", "--features", "4", "--trees", "2", "--depth", "3", "--repeats", "1"]

# A process binds one CuPy, so a test that looks for GPUs gets a process of its own.
EMULATED = """
import runpy, sys
from tests.emulator import emulate
del sys.argv[0]
with emulate(check_races=False):
    {}
    runpy.run_module(sys.argv[0], run_name="__main__")
"""


def python(module, *arguments, emulated=False, first="pass"):
    """Run a module with no real GPU in sight. Under the emulator, `first` runs before it."""
    start = ["-c", EMULATED.format(first)] if emulated else ["-m"]
    return subprocess.run(
        [sys.executable, *start, module, *map(str, arguments)],
        cwd=CHECKOUT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )


def output_of(*command, **options):
    done = python(*command, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def table_rows(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def test_version_and_help(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"gpugbm {__version__}\n"
    assert run([]) == 0
    assert {"demo", "bench", "devices"} <= set(capsys.readouterr().out.split())


def test_starting_imports_neither_matplotlib_nor_cupy():
    program = (
        "import sys, gpugbm.cli.app; gpugbm.cli.app.run(['--help']); "
        "assert not {'matplotlib', 'cupy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=CHECKOUT, check=True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["bench", "--rows", "1"], "--rows"),
        (["bench", "--depth", "deep"], "--depth"),
        (["bench", "--trees", "100000000"], "n_estimators"),
        (["bench", "--output", "absent/folder/result"], "--output"),
        (["demo", "--fast"], "--fast"),
        (["fly"], "fly"),
    ],
)
def test_a_mistake_is_one_line(arguments, named, capsys):
    assert run(arguments) != 0
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert line.startswith("gpugbm: error:") and named in line and not printed.out


def test_devices_says_why_there_is_no_gpu():
    cpu, gpu = output_of("gpugbm", "devices").splitlines()
    assert cpu.split()[:2] == ["cpu", "usable:"]
    assert "not usable" in gpu and "install" in gpu


def test_demo_scores_well_on_the_cpu():
    ((device, accuracy, _),) = table_rows(output_of("gpugbm", "demo"))
    assert device == "cpu" and float(accuracy.rstrip("%")) > 94


def test_demo_trains_on_each_device():
    shorten = "from gpugbm.cli import demo; demo.ROUNDS = 2"
    printed = output_of("gpugbm", "demo", emulated=True, first=shorten)
    cpu, gpu = table_rows(printed)
    assert (cpu[0], gpu[0]) == ("cpu", "cuda:0") and cpu[1] == gpu[1]
    assert "The models are identical" in printed


@pytest.mark.parametrize("emulated", [False, True])
def test_bench_writes_its_report_and_chart(emulated, tmp_path):
    printed = output_of("gpugbm", "bench", *TINY, "--output", tmp_path / "v1.2", emulated=emulated)
    report = json.loads((tmp_path / "v1.2.json").read_text())
    assert list(report["devices"]) == (["cpu", "cuda:0"] if emulated else ["cpu"])
    assert report["identical"] is (True if emulated else None)
    assert f"Models identical: {'yes' if emulated else 'not compared'}" in printed
    assert Workload(**report["workload"]) == Workload(300, 4, 2, 3, column_kinds=["normal"])
    cpu_fit = report["devices"]["cpu"]["seconds"]["fit"]
    for device in report["devices"].values():
        assert list(device["seconds"]) == [*stages.STAGES, "fit", "compilation"]
        assert device["speed_up"] == cpu_fit / device["seconds"]["fit"]
    assert (tmp_path / "v1.2.png").read_bytes().startswith(b"\x89PNG")


def test_bench_fails_if_the_models_differ(tmp_path, monkeypatch, capsys):
    def faulty(workload, X, y, device, repeats):
        return stages.time_stages(workload, X, y if device == "cpu" else 1 - y, "cpu", repeats)

    usable = [DeviceStatus(name, True, "") for name in ("cpu", "cuda:0")]
    monkeypatch.setattr(bench, "announce_devices", lambda: usable)
    monkeypatch.setattr(bench, "time_stages", faulty)
    monkeypatch.chdir(tmp_path)
    assert run(["bench", *TINY]) == 1
    assert "Models identical: NO" in capsys.readouterr().out
    assert json.loads((tmp_path / "gpugbm-bench.json").read_text())["identical"] is False


def test_compilation_is_kept_out_of_the_stages(monkeypatch):
    def slow_to_compile(*arguments, boost=stages.boost):
        start = time.perf_counter()
        time.sleep(1)
        compilations.seconds += time.perf_counter() - start
        return boost(*arguments)

    monkeypatch.setattr(stages, "boost", slow_to_compile)
    workload = Workload(300, 4, 2, 3)
    seconds = stages.time_stages(workload, *workload.training_data(), "cpu", 1).seconds
    assert 0 < seconds["training"] < 1 < seconds["compilation"]


@pytest.mark.parametrize("classes", [None, 2, 4])
def test_workloads_repeat_and_can_be_learnt(classes):
    workload = Workload(3000, 4, 30, 4, classes, COLUMN_KINDS, float64=True, column_major=True)
    X, y = workload.training_data()
    np.testing.assert_array_equal(X, workload.training_data()[0])
    assert X.dtype == np.float64 and X.flags.f_contiguous
    assert X[:, 1].min() > 0 and len(set(X[:, 2])) == 8 and np.isnan(X[:, 3]).any()
    assert workload.estimator(device="cpu").fit(X, y).score(*workload.held_out_data(1000)) > 0.5
    assert str(workload) != str(replace(workload, seed=1))


def test_gpu_check_stops_at_once_without_a_gpu(tmp_path):
    done = python("benchmarks.gpu_check", "--output", tmp_path / "check.json")
    assert done.returncode == 1 and "No usable GPU" in done.stdout
    assert list(json.loads((tmp_path / "check.json").read_text())) == ["gpu"]


@pytest.mark.skipif(os.name != "posix", reason="gpu_check uses process groups")
def test_gpu_check_ends_a_stage_that_hangs():
    result = run_within([sys.executable, "-c", "import time; time.sleep(600)"], 2.5)
    assert result["status"] == "out of time" and result["seconds"] < 60


def test_gpu_check_times_both_devices(tmp_path):
    path = tmp_path / "timings.json"
    shorten = "from benchmarks.cases import *; CASES['small'] = Case(Workload(200, 3, 2, 3, 3))"
    arguments = ("--cases", "small", "--output", path)
    output_of("benchmarks.gpu_check.timings", *arguments, emulated=True, first=shorten)
    gpu, cpu = json.loads(path.read_text())
    assert (gpu["device"], cpu["device"], cpu["identical"]) == ("cuda", "cpu", True)
