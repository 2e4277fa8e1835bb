"""Several targets or labels, with a tree for each and with vector leaves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from gpugbm import GBMClassifier, GBMRegressor, load
from tests.checks import fit_like_cpu, variant
from tests.data import mixed, targets_for

VECTOR, APART = "multi_output_tree", "one_output_per_tree"


def related(n_rows, n_outputs, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    Y = np.sin(1.5 * X[:, :3]) @ np.random.default_rng(9).normal(size=(3, n_outputs))
    return X, Y + 0.3 * random.normal(size=Y.shape)


@pytest.mark.parametrize(
    "name", ["squared_error", "absolute_error", "huber", "poisson", "gamma", "cross_entropy"]
)
def test_a_tree_for_each_target_is_a_model_for_each(cpu, name):
    X, signals = related(300, 3)
    Y = np.column_stack([targets_for(name, signal) for signal in signals.T])
    model = cpu.regressor(objective=name, n_estimators=5, reg_lambda=1, min_child_weight=5)
    alone = np.column_stack([variant(model).fit(X, y).predict(X) for y in Y.T])
    assert_array_equal(model.fit(X, Y).predict(X), alone)


@pytest.mark.parametrize(
    ("name", "centre"), [("squared_error", np.mean), ("absolute_error", np.median)]
)
def test_a_vector_leaf_has_each_outputs_own_value(device, name, centre):
    X, Y = related(200, 11)
    model = device.regressor(
        objective=name, n_estimators=1, max_depth=2, learning_rate=1, reg_lambda=0
    )
    leaves, predicted = fit_like_cpu(model, X, Y).apply(X)[:, 0], model.predict(X)
    assert model.forest_.n_trees == 1 and len(set(leaves)) > 2
    for leaf in set(leaves):
        assert_allclose(predicted[leaves == leaf][0], centre(Y[leaves == leaf], axis=0), atol=1e-9)


def test_vector_leaves_gain_on_related_outputs(cpu):
    (X, Y), new = related(1500, 30), related(1500, 30, seed=1)
    shared, apart = (
        cpu.regressor(n_estimators=100, multi_strategy=one).fit(X, Y).score(*new)
        for one in (VECTOR, APART)
    )
    assert shared > apart > 0.8


def test_no_outputs_unit_matters(cpu):
    (X, Y), units = related(400, 6), 2.0 ** np.array([30, 0, -20, 0, 5, 0])
    model = cpu.regressor(n_estimators=20)
    assert_allclose(variant(model).fit(X, Y * units).predict(X) / units, model.fit(X, Y).predict(X))


def test_a_constant_output_and_a_label_that_no_row_has(cpu):
    X, Y = related(400, 6)
    Y[:, 2] = -7
    assert_allclose(cpu.regressor(n_estimators=20).fit(X, Y).predict(X)[:, 2], -7)
    model = cpu.classifier(n_estimators=50).fit(X, Y > 0)
    assert model.predict_proba(X)[:, 2].max() < 1e-6 and (model.predict(X) == (Y > 0)).mean() > 0.9


@pytest.mark.parametrize("strategy", [VECTOR, APART])
def test_labels_and_their_metrics(device, strategy):
    (X, Y), names = related(150, 3), ["logloss", "error", "auc", "average_precision"]
    Y, model = (
        pd.DataFrame(Y > 0.5),
        device.classifier(n_estimators=3, max_depth=2, eval_metric=names),
    )
    fit_like_cpu(model.set_params(multi_strategy=strategy), X, Y, eval_set=[(X, Y)])
    chances = model.predict_proba(X)
    expected = [
        metrics.log_loss(Y.to_numpy().ravel(), chances.ravel()),
        metrics.hamming_loss(Y, model.predict(X)),
        metrics.roc_auc_score(Y, chances),
        metrics.average_precision_score(Y, chances),
    ]
    assert [model.evals_result_["validation_0"][name][-1] for name in names] == pytest.approx(
        expected
    )
    assert_array_equal([*model.staged_predict_proba(X)][-1], chances)


@pytest.mark.parametrize("n_estimators", [100, "auto"])
def test_classes_may_share_trees(cpu, n_estimators):
    X, y = mixed(3000, 4, 5)
    model = cpu.classifier(n_estimators=n_estimators, early_stopping_rounds=10)
    shared, apart = (
        metrics.log_loss(
            y[2000:],
            model.set_params(multi_strategy=one).fit(X[:2000], y[:2000]).predict_proba(X[2000:]),
        )
        for one in (VECTOR, APART)
    )
    assert shared < 1.03 * apart


@pytest.mark.parametrize("name", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("strategy", ["auto", VECTOR])
def test_every_output_is_monotone(cpu, name, strategy):
    X, Y = related(500, 6)
    model = cpu.regressor(
        objective=name, n_estimators=30, monotone_constraints={0: 1}, multi_strategy=strategy
    )
    grid = np.repeat(X[:20], 50, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 3, 50), 20)
    steps = np.diff(model.fit(X, Y).predict(grid).reshape(20, 50, 6), axis=1)
    assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize("n_outputs", [2, 12])
def test_the_default_fit_with_a_column_of_many_levels(cpu, n_outputs, tmp_path):
    random, (X, Y) = np.random.default_rng(0), related(3000, n_outputs)
    codes = random.integers(100, size=3000)
    table = pd.DataFrame(X, columns=list("abcde")).assign(shop=[f"s{code}" for code in codes])
    Y += random.normal(size=(100, 1))[codes] * random.normal(size=n_outputs)
    model = cpu.regressor().fit(table[:2000], Y[:2000], eval_set=[(table[2000:], Y[2000:])])
    errors = model.predict(table[2000:]) - Y[2000:]
    assert errors.std() == pytest.approx(model.evals_result_["validation_0"]["rmse"][-1], rel=0.01)
    assert errors.std() < 0.45 and model.out_of_sample_.residuals.std() < 0.6
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(table), model.predict(table))


@pytest.mark.parametrize(
    ("model", "Y", "message"),
    [
        (GBMRegressor(), [[1, 2], [3, np.nan]], r"y\[:, 1\] contains NaN at row 1"),
        (GBMRegressor(objective="normal"), np.eye(2), "y must be 1-D"),
        (GBMRegressor(objective="quantile", quantile=[0.1, 0.2]), np.eye(2), "y must be 1-D"),
        (GBMRegressor(), np.zeros((2, 2, 2)), "shape"),
        (GBMRegressor(), np.zeros((2, 9000)), "9,000 columns, and the limit"),
        (GBMClassifier(), [[0, 1], [2, 0]], r"y\[:, 0\] contains 2.0 at row 1.*0 or 1"),
        (GBMClassifier(class_weight="balanced"), np.eye(2), "class_weight has no meaning"),
    ],
)
def test_refusals(model, Y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(2), Y)


def test_an_eval_set_needs_as_many_targets():
    with pytest.raises(ValueError, match=r"eval_set\[0\]: y has 1 column"):
        GBMRegressor().fit(np.eye(2), np.eye(2), eval_set=[(np.eye(2), [0, 1])])


@pytest.mark.parametrize("n_outputs", [2, 6])
def test_a_noisy_target_in_large_units_does_not_stop_the_others(cpu, n_outputs):
    (X, Y), (X_new, Y_new) = related(2000, n_outputs), related(2000, n_outputs, seed=1)
    Y[:, 0] = 2e4 * np.random.default_rng(5).normal(size=2000)
    assert (cpu.regressor().fit(X, Y).predict(X_new) - Y_new)[:, 1:].std() < 0.37


@pytest.mark.parametrize("outlier", [1e3, 1e9])
def test_an_outlier_takes_no_targets_say_away(cpu, outlier):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 5))
    Y = np.sin(2 * X) + 0.1 * random.normal(size=X.shape)
    Y[5, 0] = outlier
    errors = np.median(
        abs(cpu.regressor(n_estimators=100).fit(X, Y).predict(X) - np.sin(2 * X)), axis=0
    )
    assert errors[1:].max() < 0.08 and (outlier > 1e3 or errors[0] < 0.2)


def test_named_targets_in_another_order_are_refused():
    X, Y = np.eye(3), pd.DataFrame(np.eye(3), columns=list("abc"))
    model = GBMRegressor(n_estimators=1).fit(X, Y)
    for y, keywords in [
        (Y, {"eval_set": [(X, Y[list("bac")])]}),
        (Y[list("bac")], {"init_model": model}),
    ]:
        with pytest.raises(ValueError, match="in the model's order: a, b, c"):
            variant(model).fit(X, y, **keywords)
