"""Conformal prediction intervals."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from gpugbm import GBMClassifier, GBMRegressor, load
from gpugbm.devices import on_host
from gpugbm.fitting import plan, spread
from gpugbm.formats.container import read_entries, write_entries
from tests.checks import ROOT, variant
from tests.test_cli_tables import as_text, column, refusal, shell, write  # noqa: F401

# ruff: noqa: F811 (the fixtures are imported)

RANDOM = np.random.default_rng(0)
ALL = RANDOM.normal(size=(6000, 4))
NOISE, MEAN = RANDOM.normal(size=len(ALL)), np.exp(ALL[:, 0] / 2)
Y = ALL[:, 0] + NOISE * np.where(ALL[:, 1] > 0, 2.0, 0.2)
OLD, NEW = slice(2000), slice(2000, None)
X, X_NEW = ALL[OLD], ALL[NEW]
QUICK = {"device": "cpu", "n_jobs": 1, "max_depth": 2}


@cache
def noisy_on_one_side():
    return GBMRegressor(**QUICK).fit(X, Y[OLD])


def plain(y=Y, **parameters):
    return GBMRegressor(n_estimators=20, **QUICK, **parameters).fit(X, y[OLD])


def covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def width(bounds):
    return (bounds[:, 1] - bounds[:, 0]).mean(axis=0)


@pytest.mark.parametrize(("coverage", "leeway"), [(0.5, 0.08), (0.9, 0.06), (0.98, 0.025)])
def test_a_default_fit_covers_quiet_and_noisy_rows_alike(coverage, leeway):
    bounds, noisy = noisy_on_one_side().predict_interval(X_NEW, coverage), X_NEW[:, 1] > 0
    assert bounds.shape == (len(X_NEW), 2)
    for part in noisy, ~noisy:
        assert covered(bounds, Y[NEW])[part].mean() == pytest.approx(coverage, abs=leeway)
    assert width(bounds[noisy]) > 4 * width(bounds[~noisy])


def test_even_noise_costs_no_width_and_skew_shows():
    model = GBMRegressor(**QUICK).fit(X, (ALL[:, 0] + np.exp(NOISE))[OLD])
    bounds, predicted = model.predict_interval(X_NEW), model.predict(X_NEW)
    assert width(bounds) < 1.05 * np.ptp(np.quantile(model.out_of_sample_.residuals, [0.05, 0.95]))
    assert (bounds[:, 1] - predicted).mean() > 1.5 * (predicted - bounds[:, 0]).mean()


def test_few_rows_take_the_exact_order_statistics():
    model = plain()
    for n_rows, rank in (19, 0), (38, 0), (39, 1):
        errors = np.sort(Y[NEW][:n_rows] - model.predict(X_NEW[:n_rows]))
        bounds = model.calibrate(X_NEW[:n_rows], Y[NEW][:n_rows]).predict_interval(X)
        assert_allclose(bounds, model.predict(X)[:, None] + errors[[rank, -1 - rank]], atol=1e-9)
    with pytest.raises(ValueError, match="needs at least 199 held-out rows, and there are 39:"):
        model.predict_interval(X, 0.99)
    model.calibrate(X_NEW[:39], Y[NEW][:39], np.r_[1000, np.ones(38)])
    with pytest.raises(ValueError, match=r"at least 19 .* by their weights count as 1:"):
        model.predict_interval(X)


def squared(y, score):
    return score - y, np.ones_like(y)


@pytest.mark.parametrize(
    ("parameters", "y", "ends"),
    [
        ({"objective": "poisson"}, RANDOM.poisson(MEAN), (0, np.inf)),
        ({"objective": "gamma"}, RANDOM.gamma(1, MEAN), (0, np.inf)),
        ({"objective": "tweedie"}, RANDOM.gamma(RANDOM.poisson(MEAN / 5)), (0, np.inf)),
        ({"objective": "cross_entropy"}, np.clip(0.5 + Y / 3, 0, 1), (0, 1)),
        ({"objective": "quantile", "quantile": [0.1, 0.5, 0.9]}, Y, None),
        ({"objective": "normal"}, Y, None),
        ({"objective": squared, "eval_metric": "rmse"}, Y, None),
    ],
    ids=["poisson", "gamma", "tweedie", "cross_entropy", "quantile", "normal", "custom"],
)
def test_each_objective_is_covered_within_its_domain(parameters, y, ends, tmp_path):
    model = GBMRegressor(validation_fraction=0.5, **QUICK, **parameters).fit(X, y[OLD])
    bounds, (lowest, highest) = model.predict_interval(X_NEW), ends or (-np.inf, np.inf)
    assert 0.87 < covered(bounds, y[NEW]).mean() < (0.99 if ends else 0.93)
    assert (np.diff(bounds) >= 0).all() and lowest <= bounds.min() and bounds.max() <= highest
    if (y == lowest).any():
        assert covered(bounds, y[NEW])[y[NEW] == lowest].mean() > 0.9
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_interval(X_NEW), bounds)


def test_offsets_weights_and_groups():
    offset, weights = 10 * ALL[:, 3] ** 2, RANDOM.choice([0, 1, 9], len(ALL))
    y = ALL[:, 0] + offset + NOISE * np.array([1000, 5, 1])[np.sign(weights) + (weights > 1)]
    model = GBMRegressor(**QUICK)
    model.fit(X, y[OLD], weights[OLD], offset=offset[OLD], groups=np.arange(len(X)) // 10)
    for _ in range(2):
        inside = covered(model.predict_interval(X_NEW, offset=offset[NEW]), y[NEW])
        assert np.average(inside, weights=weights[NEW]) == pytest.approx(0.9, abs=0.03)
        assert inside[weights[NEW] == 1].mean() < 0.6
        model.calibrate(X_NEW, y[NEW], weights[NEW], offset[NEW])


def test_many_levels_leak_nothing():
    levels = RANDOM.integers(1000, size=len(ALL))
    frame, y = pd.DataFrame({"id": levels.astype(str), "x": ALL[:, 0]}), NOISE + levels % 3
    model = GBMRegressor(**QUICK).fit(frame[OLD], y[OLD])
    assert model.schema_.target_features()
    assert not set(model.schema_.target_features()) & set(model.calibration_.spread.features)
    assert 0.88 < covered(model.predict_interval(frame[NEW]), y[NEW]).mean() < 0.94


def test_several_targets_each_have_their_own():
    y = np.column_stack([Y, 1000 * NOISE, np.full(len(Y), 0.1)])
    bounds = GBMRegressor(**QUICK).fit(X, y[OLD]).predict_interval(X_NEW)
    assert bounds.shape == (len(X_NEW), 2, 3)
    assert_allclose(covered(bounds, y[NEW]).mean(axis=0), [0.9, 0.9, 1], atol=0.025)
    assert_allclose(width(bounds)[1:], [3290, 0], rtol=0.1, atol=1e-14)


def test_ties_stay_inside():
    table, y = (ALL > 0).astype(float), (Y > 0) * 0.1
    model = GBMRegressor(n_estimators=3, **QUICK).fit(table[OLD], y[OLD])
    bounds = model.calibrate(table[-99:], y[-99:]).predict_interval(table[-99:])
    assert covered(bounds, y[-99:]).mean() >= 0.9


def test_a_sparse_table_and_a_deciding_eval_set():
    table = sparse.csr_array(np.where(ALL > 0, ALL, 0))
    model = GBMRegressor(**QUICK).fit(table[OLD], Y[OLD])
    assert_array_equal(model.predict_interval(table), model.predict_interval(table.toarray()))
    assert 0.87 < covered(model.predict_interval(table[NEW]), Y[NEW]).mean() < 0.93
    model.set_params(early_stopping_rounds=3).fit(X, Y[OLD], eval_set=[(X_NEW, Y[NEW])])
    assert covered(model.predict_interval(X_NEW), Y[NEW]).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("objective", ["squared_error", "poisson"])
def test_devices_and_threads_agree(device, monkeypatch, objective):
    monkeypatch.setattr(plan, "TRIAL_ROUNDS", 1)
    monkeypatch.setattr(plan, "REFIT_ROUNDS", 1)
    monkeypatch.setattr(plan, "PORTFOLIO", plan.PORTFOLIO[1:2])
    monkeypatch.setattr(spread, "LEAST_ROWS", 20)
    monkeypatch.setattr(spread, "SETTINGS", {"n_estimators": 2, "max_depth": 1})
    device.skip_race_checks()
    rows = X[:60, :2], np.abs(Y[:60]), np.arange(60.0) % 7
    model, there = device.regressor(objective=objective, max_depth=1), list(map(device.array, rows))
    expected = variant(model, device="cpu", n_jobs=3)
    for step in "fit", "calibrate":
        getattr(model, step)(*there), getattr(expected, step)(*rows)
        assert model.calibration_.spread.forest == expected.calibration_.spread.forest
        assert_array_equal(model.calibration_.ratios, expected.calibration_.ratios)
    bounds = model.predict_interval(there[0], 0.8)
    assert isinstance(bounds, device.xp.ndarray)
    assert_array_equal(on_host(bounds), expected.predict_interval(rows[0], 0.8))
    assert_array_equal(model.predict_interval(rows[0], 0.8), on_host(bounds))


def test_it_survives_pickle_and_not_another_fit():
    model = pickle.loads(pickle.dumps(noisy_on_one_side()))
    assert_array_equal(model.predict_interval(X), noisy_on_one_side().predict_interval(X))
    continued = variant(model, n_estimators=2).fit(X, Y[OLD], init_model=model)
    refitted = model.set_params(n_estimators=2).fit(X, Y[OLD])
    for uncalibrated in continued, refitted, load(ROOT / "tests/saved/version-1/regressor.gbm"):
        with pytest.raises(ValueError, match=r"call calibrate\(X, y\)"):
            uncalibrated.predict_interval(X)


def test_refusals():
    for coverage in 0, 1, 90, -0.1, np.nan, "0.9", None, True, [0.9]:
        with pytest.raises(ValueError, match="coverage must be a number between 0 and 1"):
            noisy_on_one_side().predict_interval(X, coverage)
    cox = plain(np.exp(Y), objective="cox")
    for model, error in (GBMRegressor(), NotFittedError), (cox, ValueError):
        with pytest.raises(error, match=r'not fitted|"cox" has no intervals'):
            model.predict_interval(X)
        with pytest.raises(error, match=r'not fitted|"cox" has no intervals'):
            model.calibrate(X, Y[OLD])


@pytest.mark.parametrize(
    ("keys", "change"),
    [
        (["ratios"], lambda ratios: ratios[:, ::-1]),
        (["ratios"], lambda ratios: ratios[:, :0]),
        (["ratios"], lambda ratios: ratios[[0, 0]]),
        (["weights"], lambda _: np.ones((1, 3))),
        (["spread", "features"], lambda features: features + 1),
        (["spread", "features"], lambda features: features[1:]),
        (["spread", "forest", "feature"], lambda features: features + 5),
        (["spread", "forest", "base_scores"], lambda scores: scores[[0] * 5]),
    ],
)
def test_a_damaged_calibration_is_refused(keys, change, tmp_path):
    noisy_on_one_side().save(path := tmp_path / "model")
    entries = copy.deepcopy(read_entries(path))
    holder = entries["calibration_"]
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = change(holder[keys[-1]])
    write_entries(path, entries)
    with pytest.raises(ValueError, match="is not a valid model"):
        load(path)


def test_the_shell(shell, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pa.table({"a": X[:150, 0], "b": X[:150, 1], "y": Y[:150], "z": NOISE[:150]})
    write(as_text(table))
    train = ["train", "data.csv", "--out=new.gbm", "--max-depth=2", "--n-jobs=1"]
    predict = ["predict", "new.gbm", "data.csv", "--interval"]
    assert "--interval" not in shell(*train, "--target=y,z")
    text, bounds = shell(*predict, "0.8"), load("new.gbm").predict_interval(table, 0.8)
    assert text.startswith("prediction_y,prediction_z,lower_y,lower_z,upper_y,upper_z\n")
    assert_array_equal(column(text, "upper_y"), bounds[:, 1, 0])
    shell(*train, "--target=y")
    assert shell(*predict, "0.8").startswith("prediction,lower,upper\n")
    assert "between 0 and 1" in refusal(*predict, "90")
    assert "needs at least 1,999" in refusal(*predict, "0.999")
    assert "For `predict --interval`" in shell(*train, "--target=y", "--n-estimators=2")
    assert "without --n-estimators" in refusal(*predict, "0.9")
    GBMClassifier(n_estimators=1).fit(table, Y[:150] > 0).save("new.gbm")
    assert "classification model" in refusal(*predict, "0.9")
