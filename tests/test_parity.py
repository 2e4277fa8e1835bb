"""Every device, thread count and form of input gives the same model, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpugbm import GBMClassifier, GBMRegressor
from gpugbm.backends import history
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import mixed
from tests.devices import cuda_module, emulated_gpu

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


LAYOUTS = {
    "by columns": lambda xp, X: xp.asfortranarray(xp.asarray(X)),
    "strided": lambda xp, X: xp.asarray(X.repeat(2, 0).repeat(3, 1))[::2, ::3],
    "reversed": lambda xp, X: xp.asarray(X[::-1, ::-1].copy())[::-1, ::-1],
}
HOST_LAYOUTS = {
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "masked": lambda X: np.ma.array(np.nan_to_num(X, nan=7.0), mask=np.isnan(X)),
}


def random_case(device, n_rows, n_features, seed):
    random = np.random.default_rng([n_rows, n_features, seed])
    n_classes = random.choice([0, 0, 2, 3, 5]) if n_rows > 20 else 0
    X, y = mixed(n_rows, n_features, n_classes, seed)
    weights = [None, random.lognormal(0, 3, n_rows), (np.arange(n_rows) + 1) % 3][seed % 3]
    model = (device.classifier if n_classes else device.regressor)(
        n_estimators=2,
        learning_rate=random.choice([0.1, 1.0]),
        max_depth=random.integers(1, 6),
        max_bin=random.choice([2, 3, 16, 17, 100, 255, 256]),
        reg_lambda=random.choice([0.0, 1.0, 10.0]),
        min_child_weight=random.choice([0.0, 1.0, 5.0]),
    )
    return model, X.astype(random.choice(["f4", "f8"])), y, weights


def assert_same_outputs(model, X):
    on_cpu = variant(model, device="cpu")
    vars(on_cpu).update(vars(model), device="cpu")
    for method in ("predict", "predict_proba", "apply"):
        if hasattr(model, method):
            assert_array_equal(getattr(model, method)(X), getattr(on_cpu, method)(X), method)


@pytest.mark.parametrize("n_features", [1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 49, 63, 64, 65, 130])
def test_any_number_of_features(gpu, n_features):
    model, X, y, weights = random_case(gpu, 700, n_features, seed=n_features)
    assert_same_outputs(fit_like_cpu(model, X, y, weights), X)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 31, 33, 96, 97, 257, 513, 2048, 2049, 32_768, 32_769])
def test_any_number_of_rows(gpu, n_rows):
    model, X, y, weights = random_case(gpu, n_rows, 3, seed=3 * n_rows + n_rows % 2)
    assert_same_outputs(fit_like_cpu(model, X, y, weights), X[:300])


@pytest.mark.parametrize("seed", range(12))
def test_random_settings(gpu, seed):
    model, X, y, weights = random_case(gpu, 300 + 211 * seed, 1 + 5 * seed % 23, seed)
    assert_same_outputs(fit_like_cpu(model, X, y, weights), X)


def random_storage(random, X):
    """The table in some form, and the columns to mark as categories."""
    form = random.choice(["dense", "sparse", "categories"])
    if form == "sparse":
        return sparse.csr_array(X * (random.random(X.shape) < random.choice([0.1, 0.6]))), None
    if form == "dense":
        return X, None
    X = X.copy()
    X[:, 0], X[:, -1] = np.round(X[:, 0] * random.choice([2, 10])), np.round(X[:, -1] * 25)
    return X, [0, X.shape[1] - 1]


@pytest.mark.parametrize("seed", range(18))
def test_random_controls_and_storage(gpu, seed):
    model, X, y, weights = random_case(gpu, 300 + 37 * seed, 2 + 7 * seed % 37, seed)
    random = np.random.default_rng(seed)
    X, marks = random_storage(random, X)
    model.set_params(
        categorical_features=marks,
        subsample=random.choice([1.0, 0.7, 0.05]),
        colsample_bytree=random.choice([1.0, 0.5]),
        colsample_bynode=random.choice([1.0, 0.4]),
        thresholds=random.choice(["best", "random"]),
        early_stopping_rounds=random.choice([None, 1]),
        holdout=random.choice(["random", "last"]),
        random_state=seed,
    )
    if hasattr(model, "class_weight"):
        model.set_params(class_weight=random.choice([None, "balanced"]))
    eval_set = [(X[:90], y[:90])] * random.integers(2)
    assert_same_outputs(fit_like_cpu(model, X, y, weights, eval_set), X[:200])


def test_more_groups_than_a_warp_has_lanes(gpu):
    model = fit_like_cpu(gpu.regressor(n_estimators=1, max_depth=2, max_bin=8), *mixed(200, 530))
    assert 529 in model.forest_.feature


def test_many_classes(gpu):
    X, y = mixed(600, 2, n_classes=130)
    model = gpu.classifier(n_estimators=2, max_depth=1, min_child_weight=0)
    assert_same_outputs(fit_like_cpu(model, X, y), X[:50])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_sampled_edges_and_narrow_and_wide_rows(gpu, n_classes):
    gpu.skip_race_checks()
    X, y = mixed(70_000, 18, n_classes)
    weights = np.where(np.arange(len(y)) % 500, np.arange(len(y)) % 50 > 0, 1e6)
    model = (gpu.classifier if n_classes else gpu.regressor)(n_estimators=2, max_depth=4)
    fit_like_cpu(model.set_params(random_state=7), X, y, weights)
    resident = variant(model).fit(*map(gpu.array, (X, y, weights)))
    assert_same_forest(model, resident)


@pytest.mark.parametrize("max_depth", [16, 64])
def test_deep_trees(gpu, max_depth):
    x = np.arange(70.0)
    model = gpu.regressor(n_estimators=1, max_depth=max_depth, reg_lambda=0)
    fit_like_cpu(model, x[:, None], (-2) ** x)  # each split parts the last row from the others
    assert model.forest_.tree_starts[1] > 32
    assert_same_outputs(model, x[:, None])


@pytest.mark.parametrize("dtype", DTYPES)
def test_number_types_equal_float64(device, dtype):
    X, y = mixed(200, 3)
    X = X if "f" in dtype else np.nan_to_num(X * 20).clip(-100 * ("i" in dtype), 100)
    X, y = X.astype(dtype), np.abs(y * 5).astype(dtype)
    expected = device.regressor(n_estimators=1, max_depth=3).set_params(device="cpu")
    expected.fit(X.astype(float), y.astype(float))
    for place in (np.asarray, device.array):
        model = variant(expected, device=device.name).fit(place(X), place(y))
        assert_same_forest(expected, model)
        assert_array_equal(model.predict(X), expected.predict(X.astype(float)))


def test_denormal_features_and_targets_survive(device):
    X = (np.arange(40)[:, None] * 1e-44).astype(np.float32)
    model = device.regressor(n_estimators=1, max_depth=6, learning_rate=1, reg_lambda=0)
    fit_like_cpu(model, X, X[:, 0])
    assert_same_forest(model, variant(model).fit(device.array(X), device.array(X[:, 0])))
    np.testing.assert_allclose(model.predict(X), X[:, 0].astype(float), rtol=0, atol=1e-45)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(device, layout):
    X, y = mixed(300, 5)
    expected = device.regressor(n_estimators=1, max_depth=3).fit(X, y)
    for xp in {np, device.xp}:
        table, targets = LAYOUTS[layout](xp, X), LAYOUTS[layout](xp, y[:, None])[:, 0]
        model = variant(expected).fit(table, targets)
        assert_same_forest(expected, model)
        assert model.predict(table).tolist() == expected.predict(X).tolist()


@pytest.mark.parametrize("layout", HOST_LAYOUTS)
def test_host_forms(device, layout):
    X, y = mixed(300, 5)
    expected, form = device.regressor(n_estimators=1, max_depth=3).fit(X, y), HOST_LAYOUTS[layout]
    model = variant(expected).fit(form(X), form(y))
    assert_same_forest(expected, model)
    assert_array_equal(model.predict(form(X)), expected.predict(X))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dropping", [False, True])
def test_several_upload_chunks(gpu, monkeypatch, order, dropping):
    monkeypatch.setattr(cuda_module("transfer"), "CHUNK_BYTES", 8 * 9 * 150)
    X, y = mixed(1000, 9)
    X, weights = np.asarray(X, order=order), np.arange(1000) % 4 if dropping else None
    model = fit_like_cpu(gpu.regressor(n_estimators=1, max_depth=3), X, y, weights)
    assert_same_outputs(model, X)


@pytest.mark.parametrize("room", [0, 3, 15])
def test_keys_and_scores_in_and_out_of_shared_memory(gpu, monkeypatch, room):
    monkeypatch.setattr(cuda_module("predict"), "MOST_KEY_WORDS", room)
    monkeypatch.setattr(cuda_module("predict"), "MOST_SHARED_SCORES", room)
    X, y = mixed(300, 6, n_classes=4)
    X[:, 0] = (y + np.arange(300) % 3) % 5
    model = GBMClassifier(n_estimators=3, max_depth=4, categorical_features=[0], device="cpu")
    assert_same_outputs(model.fit(X, y).set_params(device=gpu.name), X)


@pytest.mark.parametrize("room", [1, 48])
def test_float32_rows_on_and_beside_thresholds(gpu, monkeypatch, room):
    monkeypatch.setattr(cuda_module("predict"), "MOST_KEY_WORDS", room)
    X, y = mixed(300, 4)
    model = GBMRegressor(n_estimators=12, max_depth=3, device="cpu").fit(X, y)
    limits, random = np.finfo(np.float32), np.random.default_rng(0)
    edges = [0, 5e-324, 1e-45, 2.1e-45, 1e-40, limits.tiny, 0.1, 1, limits.max, 1e39, np.inf]
    edges, thresholds = np.r_[edges, np.negative(edges)], model.forest_.threshold
    model.forest_ = replace(model.forest_, threshold=random.choice(edges, len(thresholds)))
    with np.errstate(over="ignore"):
        exact = random.choice(np.r_[edges, np.nan], (200, 4)).astype(np.float32)
        rows = np.vstack([exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf)])
    assert rows.dtype == np.float32
    assert_same_outputs(model.set_params(device=gpu.name), rows)
    assert_same_outputs(model.fit(X, np.ones(300)), rows[:9])  # trees with no split


def test_trees_fetched_in_several_batches(device, monkeypatch):
    X, y = mixed(200, 2, n_classes=3)
    expected = device.classifier(n_estimators=7, max_depth=2).fit(X, y)
    monkeypatch.setattr(history, "BATCH_ROUNDS", 3)
    assert_same_forest(expected, variant(expected).fit(X, y))


@pytest.mark.parametrize(("multiprocessors", "seed"), [(1, 1), (132, 2)])
def test_card_size_and_thread_order(multiprocessors, seed):
    with emulated_gpu(multiprocessors=multiprocessors, seed=seed) as gpu:
        fit_like_cpu(gpu.classifier(n_estimators=1, max_depth=4), *mixed(5000, 17, n_classes=3))


def test_forests_that_differ_in_one_bit_are_unequal(cpu):
    forest = cpu.regressor(n_estimators=1).fit(*mixed(50, 2)).forest_
    assert forest == replace(forest)
    assert forest != replace(forest, value=np.nextafter(forest.value, 1))
