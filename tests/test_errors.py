"""Bad parameters and input are refused with the cause and the first bad row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpugbm import GBMClassifier, GBMRegressor

X = np.arange(20.0).reshape(10, 2)
Y = np.arange(10.0) % 2

BAD_PARAMETERS = {
    "n_estimators": [0, 1.5, True, "many"],
    "learning_rate": [0, -1, np.nan, np.inf, "0.1"],
    "max_depth": [-1, 65, 2.0],
    "max_leaves": [-1, 1, 2.0],
    "min_samples_leaf": [0, 0.1],
    "sampling_method": ["goss"],
    "multi_strategy": ["vector", None],
    "max_bin": [1, 4097],
    "reg_lambda": [-1, np.nan],
    "min_child_weight": [-1, np.inf],
    "reg_alpha": [-1, None],
    "gamma": [-1, np.inf],
    "max_delta_step": [-1],
    "monotone_constraints": ["(1,0)", [2], {"a": 0.5}],
    "interaction_constraints": [[0, 1], [[0.5]]],
    "objective": ["poisson", None],
    "subsample": [0, 1.1, np.nan],
    "colsample_bytree": [0, 2, "auto"],
    "colsample_bynode": [-0.5, 2, "sqrt"],
    "thresholds": ["all", 1],
    "categorical_features": ["city", 0, [[0]]],
    "early_stopping_rounds": [0, 2.5, True],
    "eval_metric": [[], 1, ["rmse", None]],
    "validation_fraction": [0, 1, "half"],
    "holdout": ["first", None],
    "callbacks": [print, [1]],
    "class_weight": ["equal", {0: -1}, {0: np.nan}, [1, 2]],
    "device": ["gpu", "cuda:", "cuda:-1", "cpu\n", 0],
    "n_jobs": [0, 1.0, 10**6],
    "random_state": [-1, 2**63, "seed"],
}


def spoiled(values, bad):
    """`bad` at rows 3 and 7."""
    values = values.copy()
    values[[3, 7]] = bad
    return values


@pytest.mark.parametrize("name", GBMClassifier().get_params())
def test_bad_parameters(name):
    for value in BAD_PARAMETERS[name]:
        with pytest.raises(ValueError, match=f"^{name} must be ") as raised:
            GBMClassifier(**{"n_estimators": 1, name: value}).fit(X, Y)
        assert str(raised.value).endswith(f"not {value!r}")


def test_numpy_scalars_are_good_parameters():
    plain = {"n_estimators": 2, "max_depth": 8, "max_bin": 100, "n_jobs": 2, "random_state": 3}
    narrow = {name: np.uint8(value) for name, value in plain.items()}
    assert GBMRegressor(**narrow).fit(X, Y).forest_ == GBMRegressor(**plain).fit(X, Y).forest_


BAD_INPUT = {
    "y contains NaN at row 3": (X, spoiled(Y, np.nan)),
    "y contains -inf at row 3": (X, spoiled(Y, -np.inf)),
    "sample_weight contains -1.0 at row 3: .*negative": (X, Y, spoiled(Y, -1)),
    "sample_weight contains NaN at row 3": (X, Y, spoiled(Y, np.nan)),
    "sample_weight contains inf at row 3": (X, Y, spoiled(Y, np.inf)),
    r"sample_weight contains 1e\+200 at row 3": (X, Y, spoiled(Y + 1, 1e200)),
    "every sample_weight is zero": (X, Y, 0 * Y),
    "X has no rows": (X[:0], Y[:0]),
    "X has 10 rows and y has 9": (X, Y[:9]),
    "X has 10 rows and sample_weight has 9": (X, Y, Y[:9]),
    "y should be a 1d array": (X, X[:, :, None]),
    "sample_weight should be a 1d array": (X, Y, X),
    r"2D array|\(rows, features\)": (Y, Y),
    r"0 feature|\(rows, features\)": (X[:, :0], Y),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input(device, message):
    for model in (device.regressor(n_estimators=1), device.classifier(n_estimators=1)):
        for place in (np.asarray, device.array):
            with pytest.raises(ValueError, match=message):
                model.fit(*map(place, BAD_INPUT[message]))


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (GBMRegressor, spoiled(Y, 1e200), r"1e\+200 at row 3: every value must lie within"),
        (GBMRegressor, spoiled(Y.astype(object), "many"), "many at row 3: it must hold numbers"),
        (GBMRegressor, spoiled(Y.astype(object), None), "None at row 3"),
        (GBMRegressor, np.ma.array(Y, mask=spoiled(0 * Y, 1)), "NaN at row 3"),
        (GBMRegressor, None, "requires y"),
        (GBMClassifier, spoiled(Y, 0.5), "continuous. y contains 0.5 at row 3"),
        (GBMClassifier, spoiled(Y.astype(object), None), "None at row 3: every row needs a label"),
        (GBMClassifier, spoiled(Y.astype(object), pd.NA), "<NA> at row 3"),
        (GBMClassifier, spoiled(Y.astype(object), "a"), "one sortable type"),
        (GBMClassifier, ["a"] * 10, "only one class, a"),
    ],
)
def test_bad_targets(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator(n_estimators=1).fit(X, y)


def test_another_number_of_features_at_prediction(device):
    model = device.regressor(n_estimators=1, max_depth=1).fit(X, Y)
    with pytest.raises(ValueError, match=r"X has 1 features, but .* 2 features"):
        model.predict(device.array(X[:, :1]))


def test_a_diverging_fit_says_what_to_change(device):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        device.regressor(n_estimators=4, max_depth=1, learning_rate=1e200).fit(X, Y)


def interrupt(_):
    raise KeyboardInterrupt


def test_a_failed_or_interrupted_fit_leaves_the_estimator_as_it_was(device):
    fitted = device.classifier(n_estimators=2, max_depth=1, min_child_weight=0).fit(X, Y)
    expected = fitted.predict_proba(X)
    for model in (fitted, device.classifier(n_estimators=2, max_depth=1)):
        before = dict(vars(model.set_params(callbacks=[interrupt])))
        with pytest.raises(ValueError, match="one class"):
            model.fit(X[:, :1], 0 * Y)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[:, :1], np.arange(10) % 3)
        assert vars(model).keys() == before.keys()
        assert all(value is before[name] for name, value in vars(model).items())
    assert_array_equal(fitted.predict_proba(X), expected)
