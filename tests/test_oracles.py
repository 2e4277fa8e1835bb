"""Models against independent answers: a naive grower, scikit-learn, XGBoost and calculus."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor

from tests.checks import fit_at_full_size
from tests.data import mixed
from tests.naive import NaiveBooster, multiclass_log_loss

# Rounding decides between equal splits whose sides are swapped, so the oracle needs data with none.
TIE_FREE_SEED = 2
SETTINGS = {
    "defaults": {},
    "no penalty": {"reg_lambda": 0.0, "min_child_weight": 6.1, "learning_rate": 0.5},
    "heavy penalty": {"reg_lambda": 30.0, "min_child_weight": 0.0, "learning_rate": 1.0},
}


def few_valued(n_rows, n_classes, seed=0):
    X, y = mixed(n_rows, 4, n_classes, seed)
    return np.round(2 * X) / 2, y


def uneven_weights(n_rows):
    random = np.random.default_rng(1)
    return 7 * random.lognormal(size=n_rows) * (random.random(n_rows) > 0.1)


def raw_scores(model, X):
    return getattr(model, "decision_function", model.predict)(X).reshape(len(X), -1)


@cache
def naive_case(n_classes, weighted, setting):
    data = (*few_valued(400, n_classes, TIE_FREE_SEED), uneven_weights(400) if weighted else None)
    parameters = {"n_estimators": 3, "max_depth": 3, **SETTINGS[setting]}
    return data, parameters, NaiveBooster(**parameters).fit(*data, n_classes)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_scores_match_the_naive_grower(device, n_classes, weighted, setting):
    data, parameters, naive = naive_case(n_classes, weighted, setting)
    model = (device.classifier if n_classes else device.regressor)(**parameters).fit(*data)
    unseen = mixed(300, 4, seed=5)[0] * 1.5
    unseen[::9, 1] = unseen[::11, 3] = np.nan  # never missing in training
    for X in (data[0], unseen):
        assert_allclose(raw_scores(model, X), naive.scores(X), rtol=0, atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_nodes_match_the_naive_grower(device, n_classes):
    data, parameters, naive = naive_case(n_classes, True, "defaults")
    forest = (device.classifier if n_classes else device.regressor)(**parameters).fit(*data).forest_
    nodes = [node for tree in naive.trees for node in tree.breadth_first()]
    for name in ("feature", "threshold", "missing_left"):
        assert_array_equal(getattr(forest, name), [getattr(node, name) for node in nodes], name)
    for name in ("value", "gain", "cover"):
        assert_allclose(getattr(forest, name), [getattr(node, name) for node in nodes], 1e-8)


def test_missing_values_learn_either_direction(device):
    x = np.array([0.0, 1.0, np.nan]).repeat([30, 20, 10])[:, None]
    model = device.regressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0)
    for targets in ([0, 1, 0], [0, 1, 1], [0, 0, 1]):
        y = np.repeat(targets, [30, 20, 10])
        assert_allclose(model.fit(x, y).predict(x), y, atol=1e-12)


def test_narrow_gradients_match_the_naive_grower(device):
    X, y = few_valued(33_000, 0)
    X, parameters = X[:, [0, 3]], {"n_estimators": 2, "max_depth": 2}
    model = device.regressor(**parameters).fit(X, y)
    naive = NaiveBooster(**parameters).fit(X, y, None, 0)
    assert_allclose(raw_scores(model, X[:2000]), naive.scores(X[:2000]), rtol=0, atol=1e-9)


@cache
def stump_case(n_rows):
    random = np.random.default_rng(n_rows)
    X = random.integers(0, [255, 40, 2], (n_rows, 3)) / 4
    y = np.sin(X[:, 0] / 10) + X[:, 1] / 5 + X[:, 2] + 0.3 * random.normal(size=n_rows)
    peer = GradientBoostingRegressor(n_estimators=25, learning_rate=0.3, max_depth=1).fit(X, y)
    return X, y, np.mean((peer.predict(X) - y) ** 2)


@pytest.mark.parametrize("n_rows", [1000, 33_000, 70_000])
def test_stumps_match_scikit_learn(device, n_rows):
    X, y, expected = stump_case(n_rows)
    model = device.regressor(n_estimators=25, learning_rate=0.3, max_depth=1, reg_lambda=0)
    model = model.fit(X, y) if n_rows == 1000 else fit_at_full_size(device, model, X, y)
    assert np.mean((model.predict(X) - y) ** 2) == pytest.approx(expected, rel=1e-9)


def test_square_root_example(device):
    x = np.linspace(0, 1, 10_001)
    model = device.regressor(n_estimators=2, learning_rate=1, max_depth=1, reg_lambda=0)
    forest = model.fit(x[:, None], np.sqrt(x)).forest_
    assert_allclose(forest.base_scores, [0.667], atol=0.005)
    assert_allclose(forest.threshold[[0, 3]], [0.382, 0.107], atol=0.005)
    assert_allclose(forest.value[[1, 2, 4, 5]], [-0.254, 0.157, -0.193, 0.023], atol=0.005)


def test_integer_weights_equal_repeated_rows_without_regularisation(device):
    X, y = few_valued(300, 0)
    counts = np.random.default_rng(0).integers(0, 5, len(y))
    parameters = {"n_estimators": 4, "max_depth": 3, "reg_lambda": 0, "min_child_weight": 0}
    weighted = device.regressor(**parameters).fit(X, y, counts)
    repeated = device.regressor(**parameters).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X), rtol=0, atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_scores_match_xgboost(cpu, n_classes):
    xgboost = pytest.importorskip("xgboost", reason="XGBoost comes with the `peers` extra")
    X, y = few_valued(5000, n_classes)
    parameters = {"n_estimators": 10, "max_depth": 3, "learning_rate": 0.3, "n_jobs": 1}
    model = (cpu.classifier if n_classes else cpu.regressor)(**parameters).fit(X, y)
    start = np.tile(model.forest_.base_scores, (len(X), 1))
    peer = (xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor)(**parameters)
    if n_classes > 2:  # from version 3.5, XGBoost's own softmax has |gradient| for a hessian
        members = np.eye(n_classes)[y]
        peer.set_params(objective=lambda _, scores: multiclass_log_loss(scores, members))
    expected = peer.fit(X, y, base_margin=start).predict(X, output_margin=True, base_margin=start)
    assert_allclose(raw_scores(model, X), expected.reshape(len(X), -1), rtol=0, atol=1e-4)
