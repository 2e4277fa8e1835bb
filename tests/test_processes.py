"""Forks, threads, signals and terminals."""

import io
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import pytest
from numpy.testing import assert_array_equal

from gpugbm import GBMRegressor, callbacks
from tests.checks import assert_same_forest, run_python, variant
from tests.data import mixed

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX forks, signals and ptys")


@posix_only
def test_fit_in_a_forked_child():
    result = run_python("""
        import os, signal
        from gpugbm import GBMRegressor
        from tests.data import mixed

        def fit():
            return GBMRegressor(n_estimators=3, n_jobs=2, device="cpu").fit(*mixed(20_000, 10))

        parent = fit()
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(0 if fit().forest_ == parent.forest_ else 1)
        print(os.wait()[1], fit().forest_ == parent.forest_)
    """)
    assert result.stdout == "0 True\n"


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


@posix_only
def test_ctrl_c_stops_a_fit():
    result = run_python("""
        import os, signal, threading
        from gpugbm import GBMRegressor
        from tests.data import mixed

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = mixed(20_000, 10)
        model = GBMRegressor(n_estimators=2, n_jobs=2, device="cpu").fit(X, y)
        forest = model.forest_
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            model.set_params(n_estimators=10**7).fit(X, y)
        except KeyboardInterrupt:
            print(model.forest_ is forest)
            print(model.set_params(n_estimators=2).fit(X, y).forest_ == forest)
    """)
    assert result.stdout.split() == ["True", "True"]


def fit_writing_to(stream):
    model, data = GBMRegressor(n_estimators=7), mixed(100, 2)
    with redirect_stderr(io.StringIO()):
        model.fit(*data)  # any notice of compiling goes here
    with redirect_stderr(stream):
        model.fit(*data)


def shown_on_a_terminal():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with open(screen, "rb", buffering=0) as reader, open(terminal, "w") as writer:
        fit_writing_to(writer)
        print("END", file=writer, flush=True)
        shown = b""
        while b"END" not in shown:
            shown += reader.read(4096)
    return shown.decode().partition("END")[0]


@posix_only
def test_a_long_fit_shows_progress_on_a_terminal(monkeypatch):
    monkeypatch.setattr(callbacks, "PROGRESS_DELAY_SECONDS", 0)
    assert "Boosting" in (shown := shown_on_a_terminal())
    assert "/7" in shown


@posix_only
def test_a_short_fit_is_silent_on_a_terminal(monkeypatch):
    monkeypatch.setattr(callbacks, "PROGRESS_DELAY_SECONDS", 1e6)
    assert shown_on_a_terminal() == ""


@pytest.mark.parametrize("in_notebook", [False, True])
def test_without_a_terminal_only_a_notebook_shows_progress(monkeypatch, capsys, in_notebook):
    monkeypatch.setattr(callbacks, "PROGRESS_DELAY_SECONDS", 0)
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", object())
    fit_writing_to(stream := io.StringIO())
    assert bool(stream.getvalue()) == in_notebook
    assert capsys.readouterr().out == ""
