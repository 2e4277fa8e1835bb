"""Ctrl-C stops a call at any stage, and leaves the estimator as it was."""

import json
import threading

import pytest

from gpugbm.backends.cpu import CpuBackend, team
from tests.checks import posix_only, run_python
from tests.data import mixed


@posix_only
def test_ctrl_c_does_not_wait_for_any_launch():
    result = run_python("""
        import json, os, signal, threading
        from gpugbm import GBMRegressor
        from tests.data import mixed
        from tests.interrupting import interrupt_each_launch, stalling

        X, y = mixed(8000, 10)
        model = GBMRegressor(n_estimators=2, max_depth=3, device="cpu").fit(X, y)
        forest, expected = model.forest_, model.predict(X)
        default = GBMRegressor(device="cpu", n_jobs=1, max_depth=2, callbacks=[lambda round: True])

        def check():
            assert model.forest_ is forest and not hasattr(default, "forest_")

        def fit_default():
            default.fit(X[:300], y[:300])
            del default.forest_

        stops = {"default fit": interrupt_each_launch(fit_default, check, 1, most=8)}
        for n_jobs in (1, 2):
            model.set_params(n_jobs=n_jobs)
            for name in ("predict", "shap_values"):
                action = lambda: getattr(model, name)(X)
                stops[f"{name} {n_jobs}"] = interrupt_each_launch(action, check, n_jobs)

            def fit():
                global forest
                assert model.fit(X, y).forest_ == forest
                forest = model.forest_

            stops[f"fit {n_jobs}"] = interrupt_each_launch(fit, check, n_jobs)

        try:  # a small job, whose launches all run on the caller's thread
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            model.set_params(n_estimators=10**7).fit(X, y)
        except KeyboardInterrupt:
            check()
        assert (model.predict(X) == expected).all()
        print(json.dumps(stops))

        import tests.interrupting
        tests.interrupting.HANG_SECONDS = None
        with stalling(0):
            try:
                model.predict(X)
            except KeyboardInterrupt:
                raise SystemExit  # the process ends, though its launch never does
    """)
    stops = json.loads(result.stdout)
    assert min(stops.values()) >= 1
    assert min(stops["fit 1"], stops["fit 2"], stops["default fit"]) >= 5


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_launches_that_are_handed_over_give_the_same_model(cpu, monkeypatch, n_jobs):
    X, y = mixed(20_000, 10)
    model = cpu.regressor(n_estimators=3, n_jobs=n_jobs)
    expected, before = model.fit(X, y).forest_, set(threading.enumerate())
    monkeypatch.setattr(team, "LARGE_WORK", 0)
    monkeypatch.setattr(team, "LONG_SECONDS", 0)
    assert model.fit(X, y).forest_ == expected
    assert set(threading.enumerate()) <= before


def _do_nothing(task, worker):
    pass


@pytest.mark.parametrize(
    ("work", "long_seconds", "on_caller"),
    [(10**6, 0, [True] * 3), (10**9, 1e6, [False, True, True]), (10**9, 0, [False] * 3)],
)
def test_only_launches_that_may_be_long_are_handed_over(monkeypatch, work, long_seconds, on_caller):
    monkeypatch.setattr(team, "LONG_SECONDS", long_seconds)
    threads = []
    with CpuBackend(1, work) as backend:
        monkeypatch.setattr(
            backend.team,
            "lead",
            lambda follow, *_: (threads.append(threading.get_ident()), follow()),
        )
        launch = backend.team.launch(_do_nothing, 2)
        for _ in on_caller:
            launch()
    assert [thread == threading.get_ident() for thread in threads] == on_caller
