"""Best-first growth, unlimited depth, exact leaf sizes and fine bins."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from gpugbm.backends.cpu import grow
from gpugbm.forest import LEAF
from tests.checks import assert_same_forest, fit_at_full_size, fit_like_cpu, variant
from tests.data import base, mixed, raw_table
from tests.devices import cuda_module

ONE_TREE = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}


def few_valued(n_rows):
    X, y = base(n_rows)
    return np.round(8 * X), y, np.random.default_rng(1).uniform(0.2, 5, n_rows)


def smallest_leaf(model, X):
    return min(np.unique(tree, return_counts=True)[1].min() for tree in model.apply(X).T)


@pytest.mark.parametrize(
    ("max_leaves", "max_depth", "least"),
    [(2, 0, 1), (3, 0, 1), (11, 0, 1), (11, 4, 1), (40, 0, 4), (0, 4, 17), (0, 0, 9), (0, 3, 151)],
)
def test_a_tree_is_scikit_learns(device, max_leaves, max_depth, least):
    X, y, weights = few_valued(300)
    peer = DecisionTreeRegressor(
        max_leaf_nodes=max_leaves or None, max_depth=max_depth or None, min_samples_leaf=least
    )
    model = device.regressor(max_leaves=max_leaves, max_depth=max_depth, min_samples_leaf=least)
    for own in (weights, None):
        fit_like_cpu(model.set_params(**ONE_TREE), X, y, own)
        assert_allclose(model.predict(X), peer.fit(X, y, own).predict(X), atol=1e-9)


def test_max_leaves_alone_sets_no_depth(cpu):
    forest = cpu.regressor(n_estimators=2, max_leaves=200).fit(*base()).forest_
    assert_array_equal(np.diff(forest.tree_starts), [399, 399])


@pytest.mark.parametrize("max_leaves", [0, 75])
def test_a_chain_deeper_than_any_limit(device, max_leaves):
    X = np.eye(80)[:, :-1]  # a split parts one row from the rest
    model = device.regressor(max_depth=0, max_leaves=max_leaves, **ONE_TREE)
    device.skip_race_checks()
    forest = fit_like_cpu(model, sparse.csr_array(X), 1.1 ** -np.arange(80.0)).forest_
    assert (forest.left == LEAF).sum() == (max_leaves or 80)


def test_equal_gains_and_a_weak_root_give_one_model(gpu):
    X = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(float)
    y = 9 * (X[:, 0] != X[:, 1]) + 1e-3 * X[:, 0] + X[:, 2:].sum(axis=1)
    assert len(fit_like_cpu(gpu.regressor(max_leaves=23, **ONE_TREE), X, y).forest_.left) == 45


@pytest.mark.parametrize("size", [{"max_leaves": 50}, {"max_depth": 0}])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_threads_and_a_small_pool_change_nothing(cpu, monkeypatch, size, n_jobs):
    X, y = mixed(40_000, 10, 3)
    model = cpu.classifier(n_estimators=2, min_samples_leaf=30, n_jobs=1, **size).fit(X, y)
    assert_same_forest(model, variant(model, n_jobs=n_jobs).fit(X, y))
    monkeypatch.setattr(grow, "POOL_BYTES", 1)
    assert_same_forest(model, variant(model, n_jobs=n_jobs).fit(X, y))


def test_a_small_pool_on_the_gpu(gpu, monkeypatch):
    monkeypatch.setattr(cuda_module("grow"), "POOL_BYTES", 1)
    fit_like_cpu(
        gpu.classifier(n_estimators=1, max_leaves=8, min_samples_leaf=9), *mixed(200, 3, 3)
    )


def test_best_first_growth_does_not_wait_for_each_split(emulated):
    model, syncs = emulated.regressor(max_leaves=60), []
    emulated.skip_race_checks()
    for n_estimators in (1, 2):
        emulated.emulator.reset_counts()
        model.set_params(n_estimators=n_estimators).fit(*base(400))
        syncs.append(emulated.emulator.counts.syncs)
    assert syncs[1] - syncs[0] < 6


@pytest.mark.parametrize("thresholds", ["best", "random"])
@pytest.mark.parametrize("form", ["dense", "sparse", "raw"])
def test_no_leaf_is_small(device, form, thresholds):
    X, y = mixed(300, 35, 2)
    if form == "raw":
        columns, signal = raw_table(300)
        X, y = pd.DataFrame(columns).drop(columns="shop"), signal > np.quantile(signal, 0.9)
    X = sparse.csr_array(X) if form == "sparse" else X
    model = device.classifier(
        n_estimators=2, max_depth=4, min_child_weight=0, thresholds=thresholds
    )
    assert smallest_leaf(variant(model, device="cpu").fit(X, y), X) < 12
    device.skip_race_checks()
    assert 12 <= smallest_leaf(fit_like_cpu(model.set_params(min_samples_leaf=12), X, y), X) < 24


def test_no_leaf_is_small_where_rows_are_sure(device):
    X = mixed(33_000, 3)[0]
    settings = {"learning_rate": 1, "min_child_weight": 0, "reg_lambda": 1e-6, "max_depth": 4}
    model = device.classifier(n_estimators=40, min_samples_leaf=50, **settings)
    assert smallest_leaf(fit_at_full_size(device, model, X, X[:, 1] > 0), X) >= 50


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("max_bin", "n_values"), [(257, 257), (1000, 600), (4096, 4096)])
def test_each_value_has_a_bin(device, store, max_bin, n_values):
    random = np.random.default_rng(0)
    X = np.column_stack([random.permutation(n_values) for _ in range(6)]) - 7.0
    y = (X[:, 5] > n_values - 12) + 2.0 * (X[:, 0] > 248) + 0.01 * random.normal(size=n_values)
    model = device.regressor(max_bin=max_bin, max_depth=2, min_samples_leaf=2, **ONE_TREE)
    device.skip_race_checks()
    fit_like_cpu(model, store(X), y, 1 + np.arange(n_values) % 2, eval_set=[(store(X), y)])
    peer = DecisionTreeRegressor(max_depth=2, min_samples_leaf=2).fit(
        X, y, 1 + np.arange(n_values) % 2
    )
    assert_allclose(model.predict(X), peer.predict(X), atol=1e-9)
    rmse = np.sqrt(np.mean((peer.predict(X) - y) ** 2))
    assert model.evals_result_["validation_0"]["rmse"] == pytest.approx([rmse])


def test_fine_bins_on_large_data_with_categories_and_gaps(device):
    random = np.random.default_rng(0)
    X = np.column_stack([random.uniform(size=70_000), random.integers(5, size=70_000)])
    X[::50, 0] = np.nan
    y = np.nan_to_num(abs(X[:, 0] - 0.9) < 0.001) * 30 + X[:, 1] % 2
    model = device.regressor(
        n_estimators=30, learning_rate=0.5, max_depth=3, categorical_features=[1]
    )
    coarse = variant(model, device="cpu").fit(X, y).score(X, y)
    assert fit_at_full_size(device, model.set_params(max_bin=4096), X, y).score(X, y) > 0.9 > coarse
