"""`python -m benchmarks.grid`: that it runs, and how it judges what it has measured."""

import importlib
import pkgutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import benchmarks
from benchmarks import cases
from benchmarks.files import read_records
from benchmarks.grid import memory, report, results, runner, tasks
from benchmarks.grid.__main__ import main

TINY = ["--scale", "0.001", "--threads", "1", "--repeats", "1"]


def record(library, seconds, loss, peak=2**24, **changes):
    setting = {"hardware": "one", "threads": 1, "scale": 1, "seed": 0, "run": "first"}
    case = {"case": "group/name", "description": "", "training": True}
    result = {"seconds": [seconds], "loss": loss, "peak_bytes": [peak]}
    return (
        setting | case | result | {"library": library, "module": library, "version": ""} | changes
    )


def test_runs_merge_and_stored_times_are_marked(tmp_path, capsys):
    first, second, both = (tmp_path / name / "grid.json" for name in "abc")

    def run(path, *arguments):
        assert main([*TINY, "--output", str(path.parent), *map(str, arguments)]) == 0
        return path.with_suffix(".md").read_text(encoding="utf-8")

    text = run(first, "--cases", "tree/depth-6", "squared_error", "--peers", "scikit-learn")
    assert "over 2 cases" in text and "†" not in text
    assert "objective/squared_error" in capsys.readouterr().out
    assert first.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert "† For tuning only" in run(second, "--cases", "squared_error", "--against", first)
    assert "over 2 cases" in run(both, "--merge", first, second)
    assert len(read_records(both)) == 4


def test_the_fastest_peer_must_be_accurate_and_in_the_same_setting():
    ours = record("gpugbm", 1, 0.502, peak=2**23)
    peers = [
        record("lightgbm-quantised", 2, 0.506, peak=2**20),
        record("lightgbm", 3, 0.504),
        record("xgboost", 4, 0.5, peak=2**25),
        record("catboost", 0.1, 0.4, hardware="other"),
        record("scikit-learn", 0.1, 0.4, description="an earlier definition"),
    ]
    found = results.verdict(ours, [ours, *peers])
    assert (found.speed_up, found.outright_speed_up, found.memory) == (3, 2, 0.5)
    assert found.excess == pytest.approx(0.004)


def test_the_report_lists_what_falls_short():
    records = [record("gpugbm", 1, -0.5, peak=2**25), record("xgboost", 1.2, -0.51)]
    text = report.markdown([*records, record("catboost", 1, 0, error="ValueError")])
    for shortfall in (
        "group/name 1.20x.",
        "group/name +1.96%.",
        "group/name 2.00x.",
        "catboost on",
    ):
        assert shortfall in text


@pytest.mark.parametrize(("budget", "turns"), [(100, [3, 1, 3]), (20, [2, 1, 2])])
def test_slow_peers_and_slow_cases_get_fewer_turns(monkeypatch, budget, turns):
    seconds = {"gpugbm": 1, "xgboost": 8, "scikit-learn": 4}
    monkeypatch.setitem(tasks.TASKS, "fit", lambda _, name: tasks.Job(seconds[name], lambda _: 1))
    monkeypatch.setattr(runner, "_timed", lambda job: (job.call, None, None))
    monkeypatch.setattr(runner, "import_module", lambda _: SimpleNamespace(__version__=""))
    trial = tasks.Trial(cases.CASES["tree/depth-6"], "cpu", 1, None)
    assert [len(one["seconds"]) for one in runner.run_case(trial, seconds, 3, budget)] == turns


@pytest.mark.skipif(not memory.MEASURABLE, reason="needs Linux and glibc")
def test_peak_memory_is_of_the_call_alone():
    np.ones(2**24)
    _, peak, _ = runner._timed(tasks.Job(lambda: np.ones(2**22).sum(), float))
    assert peak == pytest.approx(2**25, rel=0.2)


def test_cases_are_chosen_by_group_name_or_pattern():
    chosen = cases.chosen(cases.CASES, ["shap", "sparse", "shape/10?-*"])
    assert list(chosen) == [
        *("shape/10k-x-20", "shape/10M-x-5", "input/sparse", "shap/depth-6", "shap/depth-10")
    ]
    with pytest.raises(SystemExit, match="no case matches nothing"):
        cases.chosen(cases.CASES, ["tree", "nothing"])


def test_random_cases_follow_the_seed():
    assert cases.random_cases(3, 1) == cases.random_cases(3, 1) != cases.random_cases(3, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="some of them need Linux")
def test_every_benchmark_imports():
    commands = [one.name for one in pkgutil.iter_modules(benchmarks.__path__, "benchmarks.")]
    assert len([importlib.import_module(name) for name in commands]) > 10
