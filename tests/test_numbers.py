"""Units, offsets, outliers, sentinels and skewed weights cost no accuracy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, r2_score

from gpugbm import GBMRegressor
from tests.checks import assert_same_forest, fit_at_full_size, variant
from tests.data import base

# With exact edges and fine gradients; with sampled edges and narrow gradients.
either_size = pytest.mark.parametrize("n_rows", [2000, 70_000])
X_TEST, Y_TEST = base(seed=1)


def regression(device, X, y, weights=None, n_estimators=100, **parameters):
    model = device.regressor(n_estimators=n_estimators, **parameters)
    return fit_at_full_size(device, model, X, y, weights)


@pytest.fixture(scope="module")
def plain_r2():
    fit = GBMRegressor(n_estimators=100, device="cpu").fit
    return {n_rows: fit(*base(n_rows)).score(X_TEST, Y_TEST) for n_rows in (2000, 70_000)}


def test_the_base_data_is_learnt(plain_r2):
    assert min(plain_r2.values()) > 0.975


@pytest.mark.parametrize("dtype", [np.float64, np.int64, "M8[s]"])
def test_timestamps_a_second_apart(device, dtype):
    k = np.arange(600) % 60
    X = (1_760_000_000 + k).astype(dtype)[:, None]
    assert device.classifier(n_estimators=3, max_depth=2).fit(X, k >= 30).score(X, k >= 30) == 1


@either_size
def test_infinities_and_nan_are_told_from_finite_values(device, n_rows):
    x, y = np.random.default_rng(0).normal(size=n_rows), np.zeros(n_rows)
    for start, (value, target) in enumerate([(np.inf, 5), (-np.inf, -5), (np.nan, 9)]):
        x[start::20], y[start::20] = value, target
    model, finite = regression(device, x[:, None], y), x[np.isfinite(x)]
    probes = np.array([np.inf, -np.inf, np.nan, 0, finite.max(), finite.min()])
    assert_allclose(model.predict(probes[:, None]), [5, -5, 9, 0, 0, 0], atol=0.1)


@either_size
@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e30, 0), (1e-90, 0), (1, 1e12)])
def test_units_and_offsets_of_y(device, plain_r2, n_rows, unit, offset):
    X, y = base(n_rows)
    predicted = regression(device, X, y * unit + offset).predict(X_TEST)
    assert r2_score(Y_TEST, (predicted - offset) / unit) == pytest.approx(
        plain_r2[n_rows], abs=1e-3
    )


@either_size
def test_units_and_offsets_of_x(device, plain_r2, n_rows):
    (X, y), units, offsets = base(n_rows), [1e-300, 1e307, 1e-3, 1], [0, 0, 1.76e9, 0]
    model = regression(device, X * units + offsets, y)
    score = model.score(X_TEST * units + offsets, Y_TEST)
    assert score == pytest.approx(plain_r2[n_rows], abs=1e-3)


@pytest.mark.parametrize("weight", [1 / 2000, 1e-8, 1e200])
def test_equal_weights_are_no_weights(device, weight):
    (X, y), model = base(), device.regressor(n_estimators=2, max_depth=3)
    assert_same_forest(variant(model).fit(X, y), model.fit(X, y, np.full(len(y), weight)))


@either_size
@pytest.mark.parametrize("weight", [1e7, 1e12])
def test_one_huge_weight(device, n_rows, weight):
    x, weights = np.arange(n_rows) % 2, np.ones(n_rows)
    weights[3] = weight
    model = regression(device, x[:, None], 10.0 * x, weights)
    assert_allclose(model.predict([[0], [1]]), [0, 10], atol=0.1)


@either_size
@pytest.mark.parametrize("weight", [1e7, 1e12])
def test_one_huge_weight_does_not_starve_the_rest(device, plain_r2, n_rows, weight):
    (X, y), weights = base(n_rows), np.ones(n_rows)
    weights[3] = weight
    assert regression(device, X, y, weights).score(X_TEST, Y_TEST) > plain_r2[n_rows] - 0.01


def test_rows_of_weight_zero_are_dropped(device):
    X, y = base(4000)
    kept = np.random.default_rng(0).permutation(4000) < 2000
    X[~kept], y[~kept] = X[~kept] * 100, 1e9
    model = device.regressor(n_estimators=2, max_depth=4)
    assert_same_forest(variant(model).fit(X[kept], y[kept]), model.fit(X, y, kept * 1.0))


def test_rare_positives(device):
    def draw(n_rows, seed):
        random = np.random.default_rng(seed)
        X = random.normal(size=(n_rows, 4))
        return X, random.random(n_rows) < 1.95e-4 * np.exp(1.5 * X[:, 0])

    (X, y), (X_test, y_test) = draw(50_000, 0), draw(100_000, 1)
    model = fit_at_full_size(device, device.classifier(n_estimators=100), X, y)
    constant = log_loss(y_test, np.full(len(y_test), y.mean()))
    assert 20 < y.sum() < 40
    assert log_loss(y_test, model.predict_proba(X_test)) < 1.1 * constant


@pytest.mark.parametrize(("n_rows", "n_flagged"), [(20_000, 40), (70_000, 40), (70_000, 700)])
def test_flagged_outliers(device, n_rows, n_flagged):
    X, y = base(n_rows)
    X[:, 3] = np.arange(n_rows) < n_flagged
    y[:n_flagged] = 1e6
    model = regression(device, X, y, n_estimators=200)
    assert model.score(X[n_flagged:], y[n_flagged:]) >= 0.97


@pytest.mark.parametrize("n_rows", [20_000, 70_000])
def test_flagged_outliers_of_both_signs(device, n_rows):
    X, y = base(n_rows)
    X[:, 3] = 0
    X[::200, 3], X[1::200, 3] = 1, -1
    ordinary = X[:, 3] == 0
    model = regression(device, X, np.where(ordinary, y, 1e6 * X[:, 3]))
    assert model.score(X[ordinary], y[ordinary]) >= 0.97


def test_rare_flags_in_two_million_rows(device):
    n_rows = 2_000_000 if device.kind != "emulator" else 200_000
    X, y = np.zeros((n_rows, 4), np.float32), np.zeros(n_rows)
    rows = np.random.default_rng(0).choice(n_rows, (4, 25), replace=False)
    X[rows, np.arange(4)[:, None]], y[rows] = 1, 100
    model = regression(device, X, y, n_estimators=4, learning_rate=1, max_depth=4)
    assert_allclose(model.predict(np.eye(5, 4)), [100, 100, 100, 100, 0], atol=0.1)


@pytest.mark.parametrize("n_rows", [50_000, 150_000])
def test_a_mostly_zero_column(device, n_rows):
    random = np.random.default_rng(0)
    x = random.uniform(0, 100, n_rows) * (random.random(n_rows) < 0.01)
    model = regression(device, x[:, None], np.sin(x / 5))
    assert model.score(x[x > 0, None], np.sin(x[x > 0] / 5)) >= 0.99


@pytest.mark.parametrize("n_rows", [2000, 200_000])
@pytest.mark.parametrize("rare", [-999.0, 1e30, np.inf, -np.inf])
def test_a_rare_extreme_is_told_from_its_neighbours(device, n_rows, rare):
    """On the larger data, two rows in three are not in the sample that places the edges."""
    x = np.random.default_rng(0).normal(size=n_rows)
    probes = np.array([rare, x[1:].min(), x[1:].max()])
    x[0] = rare
    parameters = {"n_estimators": 2, "learning_rate": 1, "reg_lambda": 0, "max_depth": 2}
    model = regression(device, x[:, None], 100.0 * (x == rare), **parameters)
    assert_allclose(model.predict(probes[:, None]), [100, 0, 0], atol=0.1)


@either_size
def test_a_sentinel_in_every_column(device, plain_r2, n_rows):
    X, y = base(n_rows)
    X[np.random.default_rng(0).random(X.shape) < 0.002] = -999
    assert regression(device, X, y).score(X_TEST, Y_TEST) > plain_r2[n_rows] - 0.005


@pytest.mark.parametrize("n_rows", [20_000, 70_000])
def test_heavy_rows_in_a_narrow_range_get_bins(device, n_rows):
    x = np.random.default_rng(0).uniform(0, 200, n_rows)
    heavy, y = np.abs(x - 100) < 0.5, np.sin(12 * x)
    model = regression(device, x[:, None], y, np.where(heavy, 1e6, 1))
    assert model.score(x[heavy, None], y[heavy]) >= 0.98


@either_size
def test_light_rows_are_learnt_beside_heavy_ones(device, n_rows):
    X, y = base(n_rows)
    X[:, 3] = heavy = np.arange(n_rows) % 10 == 0
    model = regression(device, X, np.where(heavy, 0, y), np.where(heavy, 1e9, 1))
    assert model.score(X[~heavy], y[~heavy]) >= 0.97


def test_a_constant_target_gives_no_splits(device):
    X, _ = base(300)
    model = device.regressor(n_estimators=2).fit(X, np.full(300, 0.1))
    assert_array_equal(model.predict(X), 0.1)
    assert_array_equal(model.feature_importances_, 0)


def test_separable_classes_stay_finite_without_a_penalty(device):
    X, y = np.arange(30.0)[:, None], np.arange(30) // 10
    parameters = {"learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0, "max_depth": 2}
    model = fit_at_full_size(device, device.classifier(n_estimators=300, **parameters), X, y)
    assert_allclose(model.predict_proba(X), np.eye(3)[y], atol=1e-6)
