"""A GPU's memory: the estimates, tables larger than it, and running out of it."""

import gc
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from gpugbm import Dataset, DeviceError, GBMClassifier, GBMRegressor, cv
from gpugbm.devices import Job, choice, memory, recovery
from gpugbm.tables.sources import open_source
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import mixed, raw_table
from tests.devices import cuda_module, emulated_gpu
from tests.emulator.machine import machine

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SMALL = {"n_estimators": 1, "max_depth": 2, "device": "cuda"}
X, Y = mixed(30_000, 20)
CLASSES = Y.argsort().argsort() % 5


def regressor(**parameters):
    return GBMRegressor(**SMALL | parameters)


def classifier(**parameters):
    return GBMClassifier(**SMALL | parameters)


def card_of(memory_bytes):
    return emulated_gpu(memory_bytes=memory_bytes, check_races=False)


def resize_card(memory_bytes):
    machine.settings = replace(machine.settings, memory_bytes=memory_bytes)


def fit_text_and_dates():
    columns, y = raw_table(20_000)
    regressor().fit(pytest.importorskip("pandas").DataFrame(columns), y)


FITS = {
    "wide": lambda: regressor().fit(*mixed(300, 400)),
    "deep": lambda: regressor(max_depth=14, min_child_weight=10_000).fit(X, Y),
    "two-byte bins": lambda: regressor(max_bin=1000).fit(X, Y),
    "sparse": lambda: regressor().fit(sparse.random(len(Y), 500, 0.01, random_state=0), Y),
    "text and dates": fit_text_and_dates,
    "classes": lambda: classifier().fit(X, CLASSES),
    "vector leaves": lambda: regressor().fit(X, np.outer(Y, np.arange(1, 9))),
    "quantiles": lambda: regressor(objective="quantile", quantile=[0.1, 0.9]).fit(X, Y),
    "eval set": lambda: classifier(eval_metric="auc").fit(X[:99], Y[:99] > 0, None, [(X, Y > 0)]),
    "cv": lambda: cv(regressor(max_depth=1), X, Y, folds=3),
    "default": lambda: classifier(n_estimators="auto", callbacks=[bool]).fit(
        X[:5000], Y[:5000] > 0
    ),
}


def bounds_and_peak(monkeypatch, fit):
    """On a card that is no larger than the upper bound."""
    bounds = []

    def choose(parameters, holder, job):
        bounds[:] = memory.least_bytes(parameters, job), memory.most_bytes(parameters, job, False)
        resize_card(bounds[1])
        return choice.backend_for_fit(parameters, holder, job)

    monkeypatch.setattr(recovery, "backend_for_fit", choose)
    fit()
    return *bounds, machine.counts.peak_bytes


@pytest.mark.parametrize("name", FITS)
def test_the_peak_lies_between_the_estimates(monkeypatch, name):
    with card_of(1 << 30):
        least, most, peak = bounds_and_peak(monkeypatch, FITS[name])
    assert least <= peak <= most < 5 * peak


def test_the_lower_estimate_is_near_the_leanest_fit(monkeypatch):
    with card_of(1 << 30):
        monkeypatch.setattr(cuda_module("grow"), "POOL_BYTES", 0)
        monkeypatch.setattr(cuda_module("transfer"), "CHUNK_BYTES", 1 << 18)
        monkeypatch.setattr(cuda_module("transfer"), "BATCH_KEYS", 0)
        least, _, peak = bounds_and_peak(monkeypatch, lambda: regressor().fit(X, Y))
    assert 0.6 * peak < least <= peak


def test_the_estimates_are_close_for_a_large_table():
    job = Job.of(open_source(np.broadcast_to(np.float32(0), (10**8, 100)), None), 1, 100)
    bins, model = 10**8 * (112 + 100), regressor(max_depth=8)
    least, most = memory.least_bytes(model, job), memory.most_bytes(model, job, False)
    assert bins < least < most < 1.6 * least
    half = job._replace(binned_rows=job.n_rows // 2)
    assert most - memory.most_bytes(model, half, False) == bins // 2


def test_a_host_table_larger_than_the_card_trains():
    table, y = mixed(70_000, 32)
    with card_of(table.nbytes * 3 // 5):
        assert fit_like_cpu(regressor(), table, y).device_ == "cuda:0"


def test_a_fit_that_cannot_fit_is_refused_before_any_work():
    with card_of(2_000_000) as gpu:
        with pytest.raises(DeviceError, match="on cuda:0, which has 2,000,000 free") as raised:
            regressor().fit(X, Y)
        needed = re.search("at least ([0-9,]+) bytes", str(raised.value))[1]
        assert int(needed.replace(",", "")) > 2 * X.size
        assert isinstance(raised.value, MemoryError)
        assert gpu.emulator.counts.peak_bytes == gpu.emulator.counts.launches == 0


def test_rows_of_no_weight_are_no_reason_to_refuse():
    with card_of(2_000_000):
        fit_like_cpu(regressor(), X, Y, 1.0 * (np.arange(len(Y)) < 500))


def test_bins_that_a_dataset_holds_are_not_asked_for_twice():
    with card_of(1 << 30) as gpu:
        first = regressor().fit(data := Dataset(X, Y))
        resize_card(gpu.emulator.counts.live_bytes + 2_000_000)
        assert_same_forest(first, regressor().fit(data))


@pytest.fixture
def eager_auto(monkeypatch):
    monkeypatch.setattr(choice, "_gpu_fits_faster", lambda *arguments: True)


@pytest.mark.parametrize(("memory_bytes", "device"), [(4 << 20, "cpu"), (16 << 20, "cuda:0")])
def test_auto_takes_the_gpu_only_if_the_fit_surely_fits(eager_auto, memory_bytes, device):
    with card_of(memory_bytes):
        assert regressor(device="auto").fit(X, Y).device_ == device


def crowding(monkeypatch, share):
    """Once the device is chosen, another program leaves the fit only a share of what it needs."""

    def choose(parameters, holder, job):
        backend = choice.backend_for_fit(parameters, holder, job)
        resize_card(int(share * memory.least_bytes(parameters, job)))
        return backend

    monkeypatch.setattr(recovery, "backend_for_fit", choose)


@pytest.mark.parametrize("share", [0.02, 0.3, 1.0], ids=["labels", "binning", "boosting"])
def test_running_out_is_a_clear_error_that_holds_nothing(monkeypatch, share):
    model, data = classifier(), Dataset(X, CLASSES)
    with card_of(1 << 30) as gpu:
        with monkeypatch.context() as patch:
            crowding(patch, share)
            with pytest.raises(DeviceError, match=r'cuda:0 ran out of memory.*"cpu"') as raised:
                model.fit(data)
        assert isinstance(raised.value, MemoryError)  # and its traceback is still alive
        assert gpu.xp.get_default_memory_pool().total_bytes() == 0
        assert not hasattr(model, "forest_")
        fit_like_cpu(model.set_params(max_bin=16), X[:100, :3], CLASSES[:100])


def test_under_auto_the_cpu_takes_over(eager_auto, monkeypatch):
    model = regressor(device="auto", subsample=0.5, random_state=np.random.RandomState(1))
    expected = variant(model, device="cpu").fit(X, Y)
    crowding(monkeypatch, 1.0)
    with card_of(1 << 30) as gpu:
        with pytest.warns(RuntimeWarning, match="again on the CPU: cuda:0 ran out") as warned:
            model.fit(X, Y)
        assert gpu.emulator.counts.live_bytes == 0 < gpu.emulator.counts.launches
    assert (model.device_, warned[0].filename) == ("cpu", __file__)
    assert_same_forest(expected, model)


def test_the_hosts_own_lack_of_memory_is_not_blamed_on_the_gpu(emulated):
    def fail(_):
        raise MemoryError("of the host")

    with pytest.raises(MemoryError, match=r"^of the host$"):
        regressor(callbacks=[fail]).fit(X[:50], Y[:50])


def test_fifty_fitted_models_hold_no_device_memory(gpu):
    gpu.skip_race_checks()
    pool, (table, y) = gpu.xp.get_default_memory_pool(), mixed(50, 1, n_classes=2)
    gc.collect()
    before, models, reserved = pool.used_bytes(), [], []
    gc.disable()  # memory must come back at once, not when a cycle is collected
    try:
        for _ in range(50):
            models.append(classifier(max_depth=1).fit(table, y))
            models[-1].predict_proba(table)
            reserved.append(pool.total_bytes())
        assert pool.used_bytes() == before
        assert reserved[-1] == reserved[1]
    finally:
        gc.enable()
