"""Forks, threads, containers and pickles."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

from gpugbm import DeviceError
from gpugbm.backends.cpu import team
from tests.checks import assert_same_forest, posix_only, run_python, variant
from tests.data import mixed
from tests.devices import cuda_module


@posix_only
def test_forks_and_threads_fit_the_same_model():
    result = run_python("""
        import os, signal, threading
        from concurrent.futures import ThreadPoolExecutor
        from gpugbm import Dataset, GBMRegressor
        from gpugbm.fitting import preparation
        from tests.data import mixed

        X, y = mixed(20_000, 10)

        def fit(data=None, **parameters):
            model = GBMRegressor(n_estimators=3, n_jobs=2, device="cpu", **parameters)
            return model.fit(data or Dataset(X, y)).predict(X).tobytes()

        def status_of_child(data=None):
            if os.fork() == 0:
                signal.alarm(120)
                os._exit(0 if fit(data) == expected else 1)
            return os.wait()[1]

        def pause(*arguments):
            if not paused.is_set():
                paused.set()
                forked.wait()

        with ThreadPoolExecutor(4) as pool:  # they all load their kernels at once
            [expected] = set(pool.map(fit, [None] * 4))
            print("after a fit", status_of_child())

            paused, forked = threading.Event(), threading.Event()
            other = pool.submit(fit, callbacks=[pause])
            paused.wait()
            print("between rounds", status_of_child())
            forked.set()
            assert other.result() == expected

            paused, forked = threading.Event(), threading.Event()
            bin_training, shared = preparation.bin_training, Dataset(X, y)
            preparation.bin_training = lambda *arguments: pause() or bin_training(*arguments)
            other = pool.submit(fit, shared)
            paused.wait()
            print("with a Dataset locked", status_of_child(shared))
            forked.set()
            assert other.result() == fit() == expected
    """)
    assert result.stdout == "after a fit 0\nbetween rounds 0\nwith a Dataset locked 0\n"


def test_a_forked_child_leaves_its_parents_gpu_alone(emulated, monkeypatch):
    X, y = mixed(100, 3)
    model = emulated.regressor(n_estimators=1, max_depth=2).fit(X, y)
    expected = model.predict(X)
    monkeypatch.setattr(cuda_module("cards"), "_starting_process", os.getppid())
    emulated.emulator.reset_counts()
    assert_array_equal(model.predict(X), expected)
    with pytest.raises(DeviceError, match=r'forked.*"spawn"'):
        model.fit(X, y)
    assert emulated.emulator.counts.launches == 0


def test_grid_search_in_worker_processes():
    result = run_python("""
        from sklearn.model_selection import GridSearchCV
        from gpugbm import GBMRegressor
        from tests.data import mixed

        for n_jobs in (1, 2):
            model = GBMRegressor(n_estimators=3)
            search = GridSearchCV(model, {"max_depth": [1, 3]}, cv=2, n_jobs=n_jobs)
            print(search.fit(*mixed(500, 3)).cv_results_["mean_test_score"].tolist())
    """)
    serial, parallel = result.stdout.splitlines()
    assert serial == parallel
    assert "nan" not in serial


def test_fits_and_predictions_from_several_threads(device):
    X, y = mixed(300 if device.emulator else 20_000, 10)
    expected = device.regressor(n_estimators=3, max_depth=3, n_jobs=2).fit(X, y)

    def work(_):
        return variant(expected).fit(X, y), expected.predict(X)

    with ThreadPoolExecutor(4) as pool:
        for model, predicted in pool.map(work, range(8)):
            assert_same_forest(expected, model)
            assert_array_equal(predicted, expected.predict(X))


def test_no_thread_outlives_a_fit(cpu):
    X, y = mixed(20_000, 20)
    before = set(threading.enumerate())
    cpu.regressor(n_estimators=2, n_jobs=4).fit(X, y).predict(X)
    assert set(threading.enumerate()) <= before


def test_a_model_pickled_on_a_gpu_opens_without_cupy(gpu, tmp_path):
    X, y = mixed(200, 3)
    model = gpu.regressor(n_estimators=2, max_depth=2).fit(gpu.array(X), gpu.array(y))
    (path := tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    script = """
        import os, pathlib, pickle, sys
        sys.modules["cupy"] = None
        model, X = pickle.loads(pathlib.Path(os.environ["MODEL"]).read_bytes())
        print(model.device_, model.predict(X).tolist())
    """
    assert run_python(script, MODEL=path).stdout == f"cuda:0 {model.predict(X).tolist()}\n"


@posix_only
def test_a_quota_of_two_cpus_on_a_large_host_gives_two_threads():
    script = """
        import io, os
        from unittest.mock import patch
        from gpugbm.backends.cpu import CpuBackend, team

        def threads_under(files):
            files = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
            team._cores.cache_clear()
            with (
                patch("os.cpu_count", lambda: 96),
                patch("os.sched_getaffinity", lambda pid: set(range(96)), create=True),
                patch("os.path.exists", files.__contains__),
                patch("builtins.open", lambda path: io.StringIO(files[path])),
            ):
                return CpuBackend(None, 10**12).team.size

        os.environ.pop("LOKY_MAX_CPU_COUNT", None)
        print(threads_under({"cpu.max": "max 100000"}))
        print(threads_under({"cpu.max": "200000 100000"}))
        print(threads_under({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}))
    """
    assert run_python(script, OMP_NUM_THREADS="").stdout.split() == ["96", "2", "2"]


def test_a_helper_that_was_about_to_rest_joins_the_next_launch():
    crew, calls = team.Team(2), []

    def serve(n_tasks, worker):
        """Tasks are posted just after its first turn has found none."""
        calls.append(worker)
        crew.board[team.UNCLAIMED] = len(calls) == 1

    crew._help(serve, 1)
    assert calls == [1, 1]


@pytest.mark.parametrize(
    ("n_jobs", "variable", "expected"),
    [
        (None, "", 8),
        (None, "3", 3),
        (None, "99", 8),
        (None, "0", 8),
        (None, "many", 8),
        (12, "3", 12),
        (-1, "3", 8),
        (-2, "", 7),
        (-99, "", 1),
    ],
)
def test_thread_count(monkeypatch, n_jobs, variable, expected):
    monkeypatch.setattr(team, "_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert team.thread_count(n_jobs) == expected
