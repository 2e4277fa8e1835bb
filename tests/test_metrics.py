"""`eval_set`, and each metric against scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import mixed


def over_classes(score):
    def mean(y, probabilities, **weights):
        classes = [1] if probabilities.shape[1] == 2 else np.unique(y)
        return np.mean([score(y == k, probabilities[:, k], **weights) for k in classes])

    return mean


OF_QUANTITIES = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
OF_CLASSES = {
    "logloss": lambda y, p, **weights: metrics.log_loss(y, p, labels=range(p.shape[1]), **weights),
    "error": lambda y, p, **weights: metrics.zero_one_loss(y, p.argmax(axis=1), **weights),
    "auc": over_classes(metrics.roc_auc_score),
    "average_precision": over_classes(metrics.average_precision_score),
}


def estimator(device, n_classes, **parameters):
    """Shallow, so that many rows tie."""
    kind = device.classifier if n_classes else device.regressor
    return kind(n_estimators=2, max_depth=2, learning_rate=0.5, **parameters)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_each_metric_after_each_round(device, n_classes):
    oracles, (X, y) = OF_CLASSES if n_classes else OF_QUANTITIES, mixed(150, 3, n_classes, seed=1)
    weights = np.random.default_rng(0).lognormal(0, 2, 150) * (np.arange(150) % 7 > 0)
    eval_set = [(X, y, None), (X, y, weights), (X[y != 2], y[y != 2], None)]
    model = estimator(device, n_classes, eval_metric=list(oracles))
    fit_like_cpu(model, *mixed(300, 3, n_classes), eval_set=eval_set)
    assert list(model.evals_result_) == ["validation_0", "validation_1", "validation_2"]
    for (X, y, weights), results in zip(eval_set, model.evals_result_.values(), strict=True):
        stages = list((model.staged_predict_proba if n_classes else model.staged_predict)(X))
        for name, oracle in oracles.items():
            expected = [oracle(y, stage, sample_weight=weights) for stage in stages]
            assert_allclose(results[name], expected, rtol=1e-10, err_msg=name)


@pytest.mark.parametrize(("n_classes", "name"), [(0, "rmse"), (3, "logloss")])
def test_an_eval_set_does_not_change_the_model(device, n_classes, name):
    data, model = mixed(200, 3, n_classes), estimator(device, n_classes, subsample=0.7)
    plain = variant(model, device="cpu").fit(*data)
    model.fit(*data, eval_set=[tuple(map(device.array, mixed(500, 3, n_classes, seed=1)))])
    assert_same_forest(plain, model)
    assert list(model.evals_result_["validation_0"]) == [name]
    assert (model.best_iteration_, plain.evals_result_) == (1, {})


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_errors_in_any_unit(cpu, unit):
    X, y = mixed(200, 3)
    model = estimator(cpu, 0).fit(X, y * unit, eval_set=[(X, y * unit)])
    expected = metrics.root_mean_squared_error(y, model.predict(X) / unit)
    assert model.evals_result_["validation_0"]["rmse"][-1] / unit == pytest.approx(expected)


def test_the_labels_of_an_eval_set_are_matched_by_value(cpu):
    X, y = mixed(200, 3, n_classes=3)
    labels = np.array(["c", "a", "b"])[y]
    some = X[labels != "a"], labels[labels != "a"]
    model = estimator(cpu, 3, eval_metric="error").fit(X, labels, eval_set=iter([some]))
    assert model.evals_result_["validation_0"]["error"][-1] == pytest.approx(1 - model.score(*some))


@pytest.mark.parametrize(
    ("n_classes", "name", "function"),
    [
        (0, "mae", metrics.mean_absolute_error),
        (2, "auc", metrics.roc_auc_score),
        (3, "logloss", metrics.log_loss),
    ],
)
def test_scikit_learns_functions_work_on_any_device(device, n_classes, name, function):
    X, y = mixed(200, 3, n_classes)
    model = estimator(device, n_classes, eval_metric=[name, function])
    model.fit(X, y, eval_set=[(X, y), (X, y, np.arange(200) % 3)])
    for results in model.evals_result_.values():
        assert_allclose(results[function.__name__], results[name], rtol=1e-10)


def test_callables_of_one_name_are_kept_apart(cpu):
    X, y = mixed(200, 3)
    pinballs = [partial(metrics.mean_pinball_loss, alpha=alpha) for alpha in (0.1, 0.9)]
    model = estimator(cpu, 0, eval_metric=[lambda y, p: 1, lambda y, p: 2, *pinballs])
    results = model.fit(X, y, eval_set=[(X, y)]).evals_result_["validation_0"]
    assert list(results) == ["<lambda>", "<lambda>_2", "mean_pinball_loss", "mean_pinball_loss_2"]
    assert results["<lambda>_2"] == [2, 2]


def test_a_callable_may_overwrite_its_arguments(cpu):
    def vandal(y, predicted, **weights):
        for array in (y, predicted, *weights.values()):
            array[:] = 0
        return 0

    X, y = mixed(200, 3)
    expected, model = (
        estimator(cpu, 0, eval_metric=names).fit(X, y, eval_set=[(X, y, np.arange(200))])
        for names in ("rmse", [vandal, "rmse"])
    )
    assert model.evals_result_["validation_0"].pop("vandal") == [0, 0]
    assert model.evals_result_ == expected.evals_result_


X, Y = np.arange(20.0).reshape(10, 2), np.arange(10) % 2


@pytest.mark.parametrize(
    ("metric", "eval_set", "message"),
    [
        ("rmse", [(X, Y)], "'rmse' is not one of logloss, error, auc"),
        ("auc", [(X, 0 * Y)], "need two classes"),
        (lambda y, p: 0, [(X, Y, 1 + Y)], "must take sample_weight"),
        (None, (X, Y), r"eval_set must be a list of \(X, y\)"),
        (None, [(X,)], r"eval_set must be a list of \(X, y\)"),
        (None, 0.2, r"eval_set must be a list of \(X, y\)"),
        (None, [(X, Y), (X[:, :1], Y)], r"eval_set\[1\]: X has 1 features"),
        (None, [(X, Y[:9])], r"eval_set\[0\]: the lengths differ"),
        (None, [(X, Y + 1)], r"eval_set\[0\]: y contains 2, which is not a class"),
        (None, [(X, Y * np.nan)], r"eval_set\[0\]: y contains NaN at row 0"),
        (None, [(X, Y, -Y)], r"eval_set\[0\]: sample_weight contains -1.0 at row 1"),
    ],
)
def test_bad_metrics_and_eval_sets(device, metric, eval_set, message):
    with pytest.raises(ValueError, match=message):
        estimator(device, 2, eval_metric=metric).fit(X, Y, eval_set=eval_set)
