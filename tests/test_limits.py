"""The same model past each internal limit: threads, pools, node counts and accumulators."""

import hashlib
import pickle
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpugbm import GBMClassifier
from gpugbm.backends.cpu import backend, grow
from gpugbm.backends.cpu.histogram import PACKED_ROWS
from gpugbm.backends.cpu.leaves import PRIVATE_NODES
from gpugbm.compiler.host import processor
from tests.checks import assert_same_forest, fit_like_cpu, run_python, variant
from tests.data import mixed
from tests.devices import cuda_module

# rows, features, classes, depth
SHAPES = [(1, 1, 0, 3), (40, 3, 2, 8), (3000, 70, 5, 6), (40_000, 9, 0, 16), (140_000, 33, 3, 5)]


@pytest.fixture
def every_thread(monkeypatch):
    """Small data gets all the threads that were asked for."""
    monkeypatch.setattr(backend, "WORK_PER_THREAD", 1)


def estimator(device, n_classes, **parameters):
    return (device.classifier if n_classes else device.regressor)(**parameters)


@pytest.mark.parametrize(("n_rows", "n_features", "n_classes", "depth"), SHAPES)
def test_any_number_of_threads(cpu, every_thread, n_rows, n_features, n_classes, depth):
    X, y = mixed(n_rows, n_features, n_classes)
    weights = np.where(np.arange(n_rows) % 300 == 7, 1e5, (np.arange(n_rows) + 1) % 10 > 0)
    one = estimator(cpu, n_classes, n_estimators=2, max_depth=depth, n_jobs=1).fit(X, y, weights)
    for n_jobs in (2, 3, 16):
        many = variant(one, n_jobs=n_jobs).fit(X, y, weights)
        assert_same_forest(one, many)
        assert_array_equal(one.apply(X[:5000]), many.apply(X[:5000]))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_any_number_of_threads_with_sampling_and_a_holdout(cpu, every_thread, storage):
    X, y = mixed(40_000, 12, n_classes=3)
    shares = {"subsample": 0.6, "colsample_bytree": 0.8, "colsample_bynode": 0.5}
    marks = [1, 4] if storage is np.asarray else None
    one = cpu.classifier(n_estimators=3, early_stopping_rounds=2, n_jobs=1, **shares)
    one.set_params(categorical_features=marks).fit(storage(X), y)
    for n_jobs in (2, 3, 16):
        many = variant(one, n_jobs=n_jobs).fit(storage(X), y)
        assert_same_forest(one, many)
        assert many.evals_result_ == one.evals_result_


@pytest.mark.parametrize("n_jobs", [1, 3, 16])
@pytest.mark.parametrize("pool_bytes", [1, 2 << 20, 8 << 20])
def test_small_cpu_pool(cpu, every_thread, monkeypatch, pool_bytes, n_jobs):
    X, y = mixed(6000, 12, n_classes=3)
    expected = cpu.classifier(n_estimators=2, max_depth=12, n_jobs=1).fit(X, y)
    monkeypatch.setattr(grow, "POOL_BYTES", pool_bytes)
    assert_same_forest(expected, variant(expected, n_jobs=n_jobs).fit(X, y))


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("pool_bytes", [1, 1 << 20, 2 << 20])
def test_small_gpu_pool(gpu, monkeypatch, pool_bytes, n_classes):
    monkeypatch.setattr(cuda_module("grow"), "POOL_BYTES", pool_bytes)
    model = estimator(gpu, n_classes, n_estimators=2, max_depth=8, min_child_weight=4)
    fit_like_cpu(model, *mixed(500, 5, n_classes))


def test_more_nodes_than_shared_memory_holds(gpu):
    gpu.skip_race_checks()
    X = np.indices((40, 40)).reshape(2, -1).T
    model = gpu.regressor(n_estimators=1, max_depth=12, reg_lambda=0)
    fit_like_cpu(model, X, X @ [1.0, 1.1])
    assert model.forest_.tree_starts[1] > cuda_module("leaves").SHARED_NODES


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_more_nodes_than_a_thread_sums_in_private(cpu, every_thread, n_jobs):
    X = np.indices((200, 160)).reshape(2, -1).T
    model = cpu.regressor(n_estimators=1, max_depth=20, reg_lambda=0, learning_rate=1)
    model.set_params(n_jobs=n_jobs).fit(X, y := X @ [1.0, 1.1])
    assert model.forest_.tree_starts[1] > PRIVATE_NODES
    assert_allclose(model.predict(X), y, rtol=0, atol=1e-9)


@pytest.mark.parametrize("size", [1 - 2.0**-15, 1 - 2.0**-53, 1.0, 1e99])
def test_extreme_gradients_in_one_bin_do_not_overflow(device, monkeypatch, size):
    """Runs of equal gradients, each at the top of its range and longer than any partial sum."""
    if device.kind != "cpu":
        device.skip_race_checks()
        monkeypatch.setattr(cuda_module("grow"), "LEAST_STRETCH_ROWS", 2**30)
        assert cuda_module("histogram").MAX_STRETCH_ROWS < PACKED_ROWS
    half = PACKED_ROWS + 5000
    sign = np.repeat([-1.0, 1.0], half)
    X = np.column_stack([np.ones(2 * half), sign])
    model = device.regressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0, n_jobs=1)
    forest = fit_like_cpu(model, X, size * sign).forest_
    assert_array_equal(forest.feature, [1, -1, -1])
    assert_allclose(forest.value[1:], [-size, size], rtol=1e-12)
    assert_allclose(forest.cover, [2 * half, half, half], rtol=1e-12)
    assert forest.gain[0] == pytest.approx(2 * half * size**2, rel=1e-4)


def test_extreme_wide_rows_in_one_bin_do_not_overflow(device, monkeypatch):
    """Two thirds of the rows are so light that the others need every limb."""
    if device.kind != "cpu":
        device.skip_race_checks()
        monkeypatch.setattr(cuda_module("grow"), "LEAST_STRETCH_ROWS", 2**30)
    run, heavy = 35_000, 2.0**40 - 1
    x = np.repeat([-1.0, 1.0, -1.0, 1.0], [run, run, 2 * run, 2 * run])
    weights = np.repeat([heavy, 1.0], [2 * run, 4 * run])
    model = device.regressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0)
    forest = fit_like_cpu(model, x[:, None], x, weights).forest_
    assert_allclose(forest.value[1:], [-1, 1], rtol=1e-9)
    assert forest.gain[0] == pytest.approx(weights.sum(), rel=1e-9)


def fingerprint():
    X, y = mixed(33_000, 9, n_classes=3)
    model = GBMClassifier(n_estimators=3, device="cpu", n_jobs=1).fit(X, y, 1 + y)
    return hashlib.sha256(pickle.dumps((model.forest_, model.predict_proba(X)))).hexdigest()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86-64 CPU")
@pytest.mark.parametrize("name", ["x86-64", "x86-64-v3"])
def test_older_instruction_sets(name):
    if name.endswith("v3") and "+avx2" not in processor()[1]:
        pytest.skip("this CPU has no AVX2")
    script = "from tests.test_limits import fingerprint; print(fingerprint())"
    assert run_python(script, GPUGBM_CPU_NAME=name).stdout.strip() == fingerprint()
