"""The Dask estimators, on a cluster of processes on loopback."""

import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone

import gpugbm.dask
from gpugbm import Dataset, GBMClassifier, GBMRegressor, cv, load
from gpugbm.dask import DaskGBMClassifier, DaskGBMRegressor, WorkerLostError, crew
from gpugbm.dask.jobs import run_job
from tests.checks import assert_same_forest
from tests.data import mixed, raw_table
from tests.emulator import cuda, nccl
from tests.fits import FITS, assert_same_fit, fitted, make_fit

SMALL = {"n_estimators": 3, "max_depth": 4, "device": "cpu"}


@contextmanager
def cluster_of(n_workers, **settings):
    quiet = {"dashboard_address": "127.0.0.1:0", "silence_logs": 50, "memory_limit": None}
    cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, **quiet | settings)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def three_workers():
    with cluster_of(3, host="127.0.0.1") as client:
        yield client


@pytest.fixture
def client(three_workers):
    three_workers.wait_for_workers(3, timeout=120)
    with three_workers.as_current():
        yield three_workers


def placed(client, table, holders, shares=None):
    """A collection with a partition on each of some workers. Its second is empty."""
    addresses, shares = sorted(client.nthreads()), shares or [0.1, 0.1, 0.45, 0.5, 1]
    ends = [0, *(int(share * table.shape[0]) for share in shares)]
    parts = [table[start:stop] for start, stop in pairwise(ends)]
    futures = [
        client.scatter([part], [addresses[holder]], hash=False)[0]
        for part, holder in zip(parts, holders, strict=True)
    ]
    if isinstance(table, pd.DataFrame):
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(futures, table[:0], verify_meta=False)
    pairs = zip(futures, parts, strict=True)
    return da.concatenate([da.from_delayed(one, part.shape, meta=table[:0]) for one, part in pairs])


def on_dask(model):
    return getattr(gpugbm.dask, f"Dask{type(model).__name__}")(**model.get_params())


def fitted_on_dask(client, fit, holders=(0, 1, 2, 1, 0), **keywords):
    chunked = lambda values: da.from_array(values, 130)  # noqa: E731
    if fit.watches:
        _, X, y, labels, _ = fit.first_rows()
        vectors = labels.get("sample_weight"), labels.get("offset")
        keywords["eval_set"] = [(placed(client, X, [1, 1], [0.5, 1]), chunked(y), *vectors)]
        keywords |= {"eval_qid": [labels["qid"]]} if "qid" in labels else {}
    labels = {name: chunked(one) for name, one in fit.labels.items()}
    X = placed(client, fit.X, holders)
    return on_dask(fit.model).fit(X, chunked(fit.y), **labels, **keywords)


@pytest.mark.parametrize("name", FITS)
def test_each_kind_of_fit(client, name):
    fit = make_fit(name, 700)
    assert_same_fit(fitted(fit, Dataset), fitted_on_dask(client, fit))


@pytest.mark.parametrize("holders", [[0] * 5, [1, 2, 0, 0, 1], [0, 1, 2, 1, 0]])
def test_any_number_of_workers(client, holders):
    fit = make_fit("weights", 90_000, subsample=0.8)
    model = fitted_on_dask(client, fit, holders)
    assert_same_fit(fitted(fit, Dataset), model)
    assert model.get_params() == fit.model.get_params() == clone(model).get_params()


def test_a_default_fit_and_its_intervals(client):
    X, y = mixed(150, 3)
    settings = {"max_depth": 2, "subsample": 1.0, "colsample_bynode": 1.0, "thresholds": "best"}
    settings |= {"reg_lambda": 1.0, "min_child_weight": 1.0, "learning_rate": 0.8}
    expected, rows = GBMRegressor(**settings).fit(X, y), placed(client, X, [0, 1], [0.5, 1])
    model = DaskGBMRegressor(**settings).fit(rows, y)
    assert_same_fit(expected, model)
    assert_array_equal(model.predict_interval(rows, 0.8), expected.predict_interval(X, 0.8))


def test_lazy_frames_as_users_make_them(client, tmp_path):
    columns, y = raw_table(900)
    frame = pd.DataFrame(columns).drop(columns="member").assign(y=np.where(y > 6, "high", "low"))
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    lazy = dd.read_parquet(tmp_path / "rows.parquet", split_row_groups=True)
    lazy, frame = (one[one.when > "2024-01-20"] for one in (lazy, frame))
    expected = GBMClassifier(**SMALL).fit(frame.drop(columns="y"), frame.y)
    model = DaskGBMClassifier(**SMALL).fit(lazy.drop(columns="y"), lazy.y)
    assert_same_forest(expected, model)
    assert_array_equal(model.feature_names_in_, expected.feature_names_in_)
    judged = lazy.assign(predicted=model.predict(lazy)).compute()
    assert_array_equal(judged.predicted, expected.predict(frame))
    assert_array_equal(model.predict_proba(lazy).compute(), expected.predict_proba(frame))
    assert_array_equal(
        model.shap_interaction_values(lazy).compute(), expected.shap_interaction_values(frame)
    )
    assert model.score(lazy, lazy.y) == expected.score(frame, frame.y)


def test_labels_stay_with_their_rows_through_a_shuffle(client):
    x = np.random.default_rng(0).normal(size=3000)
    lazy = dd.from_pandas(pd.DataFrame({"x": x, "key": np.arange(3000) % 50, "y": x}), 12)
    lazy = lazy.shuffle("key", npartitions=4)
    model = DaskGBMRegressor(n_estimators=5, learning_rate=1).fit(lazy[["x"]], lazy.y)
    assert model.score(x[:, None], x) > 0.95


def test_results_for_arrays_are_lazy(client, tmp_path):
    X, y = mixed(300, 4, n_classes=3)
    GBMClassifier(**SMALL).fit(X, y).save(tmp_path / "model.gbm")
    local = load(tmp_path / "model.gbm")
    model, offset = DaskGBMClassifier.from_local(local), np.sin(X[:, 1:2] * [1, 2, 3])
    rows = da.from_array(X, ((100, 0, 200), (3, 1)))
    for method in ("predict", "predict_proba", "decision_function", "shap_values"):
        result = getattr(model, method)(rows, da.from_array(offset, 70))
        assert result.chunks[0] == (100, 0, 200)
        assert_array_equal(result.compute(), getattr(local, method)(X, offset))
    assert_array_equal(model.apply(rows[rows[:, 1] > 0]).compute(), local.apply(X[X[:, 1] > 0]))
    assert_array_equal(model.predict(X), local.predict(X))
    with pytest.raises(ValueError, match="offset must have X's rows"):
        model.predict(rows[rows[:, 1] > 0], offset)
    never = model.predict(rows.map_blocks(pytest.fail, meta=X[:0]))
    assert (never.shape, type(model.to_local())) == ((300,), GBMClassifier)


def test_cv_calibration_and_continued_training(client):
    X, y = mixed(500, 4)
    local, rows = GBMRegressor(**SMALL).fit(X, y), placed(client, X, [0, 1, 2, 1, 0])
    model = DaskGBMRegressor(**SMALL).fit(rows, y)
    assert_equal(gpugbm.dask.cv(model, rows, y, folds=3), cv(local, X, y, folds=3))
    bounds = model.calibrate(rows, y).predict_interval(X)
    assert_array_equal(bounds, local.calibrate(X, y).predict_interval(X))
    assert_same_forest(local.fit(X, y, init_model=local), model.fit(rows, y, init_model=model))


def test_features_stay_on_their_workers(client):
    def sent(data):
        GBMRegressor(n_estimators=1, max_depth=1, device="cpu").fit(data)
        workers = data.given.source.pieces.crew
        return sum(workers.gather(workers.bytes_sent))

    X = placed(client, np.random.default_rng(0).random((1_000_000, 8)), [0, 1], [0.5, 1])
    holders = client.who_has(client.futures_of(X))
    assert 0 < run_job(sent, [{"X": X, "y": X[:, 0]}]) < X.nbytes / 10
    assert client.who_has(client.futures_of(X)) == holders


def test_two_fits_at_once(client):
    fits = [make_fit(name, 500, n_estimators=10) for name in ("plain", "classes")]

    def fit_as_current(fit):
        with client.as_current():
            return fitted_on_dask(client, fit)

    with ThreadPoolExecutor(2) as pool:
        for fit, model in zip(fits, pool.map(fit_as_current, fits), strict=True):
            assert_same_fit(fitted(fit, Dataset), model)


def wait_until_idle(client):
    def is_busy(dask_worker):
        return bool(crew._inboxes or dask_worker.active_keys)

    deadline = time.monotonic() + 60
    while any(client.run(is_busy).values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_errors_reach_the_caller_and_free_the_workers(client):
    frame = pd.DataFrame({"a": np.array([*range(99), "word"], object)})
    rows, y, model = placed(client, frame, [0, 1], [0.5, 1]), np.arange(100.0), DaskGBMRegressor()
    for message, arguments in {
        "column 'a' mixes numbers with text": (rows, y),
        "y contains NaN at row 70": (rows, np.where(y == 70, np.nan, y)),
        "the lengths differ": (rows, y[1:]),
        "X has no rows": (da.ones((0, 2)), y[:0]),
        "requires y": (rows,),
        "use GBMRegressor": (frame, y),
        "division by zero": (da.ones((100, 2)).map_blocks(lambda _: 1 / 0, dtype=float), y),
    }.items():
        with pytest.raises((ValueError, TypeError, ZeroDivisionError), match=message):
            model.fit(*arguments)
    assert not hasattr(model, "forest_")
    wait_until_idle(client)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("holders", [[0] * 5, [0, 1, 2, 1, 0]])
def test_ctrl_c_stops_the_workers(client, holders):
    parent = os.getpid()

    def interrupt(this):
        if this.iteration == 2:
            os.kill(parent, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        fitted_on_dask(
            client, make_fit("plain", 300, n_estimators=10**7, callbacks=[interrupt]), holders
        )
    signal.signal(signal.SIGINT, handler)
    wait_until_idle(client)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_worker_is_an_error_and_the_fit_resumes(client, tmp_path, victim):
    address = sorted(client.nthreads())[victim]
    pid, path = client.run(os.getpid)[address], tmp_path / "fit.checkpoint"

    def kill(this):
        if this.iteration == 3:
            os.kill(pid, signal.SIGKILL)

    fit = make_fit("classes", 600, n_estimators=8)
    with pytest.raises(WorkerLostError, match=f"the worker {address} was lost"):
        fitted_on_dask(
            client, make_fit("classes", 600, n_estimators=8, callbacks=[kill]), checkpoint=path
        )
    client.wait_for_workers(3, timeout=120)
    wait_until_idle(client)
    assert_same_fit(
        fitted(fit, Dataset), fitted_on_dask(client, fit, [2, 2, 1, 1, 2], checkpoint=path)
    )


def test_a_broken_connection_is_an_error(client):
    def lose_a_message(dask_worker):
        def receive(comm, **letter):
            return comm.abort() if letter["turn"] == 30 else deliver(**letter)

        deliver, crew._receive = crew._receive, receive
        dask_worker.deliver = deliver

    def mend(dask_worker):
        crew._receive = dask_worker.deliver

    address = sorted(client.nthreads())[1]
    client.run(lose_a_message, workers=[address])
    try:
        with pytest.raises(WorkerLostError, match=address):
            fitted_on_dask(client, make_fit("plain", 300))
    finally:
        client.run(mend, workers=[address])
    wait_until_idle(client)


def test_a_failed_save_warns_the_client(client, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    fit = make_fit("plain", 300, callbacks=[lambda _: shutil.rmtree(folder, ignore_errors=True)])
    with pytest.warns(RuntimeWarning, match="the checkpoint was not updated"):
        fitted_on_dask(client, fit, checkpoint=folder / "fit.checkpoint")


@pytest.mark.parametrize("has_nccl", [False, True])
def test_gpu_workers(emulated, monkeypatch, has_nccl):
    """The workers are threads, which pass for having a card each."""
    emulated.skip_race_checks()
    monkeypatch.setattr(cuda.Device, "pci_bus_id", property(lambda _: threading.get_ident()))
    if has_nccl:
        monkeypatch.setitem(sys.modules, "cupy.cuda.nccl", nccl)
    fit, n_meetings = make_fit("classes", 200, n_estimators=2, max_depth=3), len(nccl.meetings)
    with cluster_of(2, processes=False, protocol="inproc://") as client, client.as_current():
        there = fit._replace(model=clone(fit.model).set_params(device="cuda"))
        model = fitted_on_dask(client, there, [0, 1, 1, 0, 1])
    assert_same_fit(fitted(fit, Dataset), model)
    assert (model.device_, len(nccl.meetings) - n_meetings) == ("cuda:0", has_nccl)
    assert not nccl.open_communicators
