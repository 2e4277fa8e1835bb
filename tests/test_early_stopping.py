"""Early stopping, its holdout, and callbacks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import base, mixed, raw_table

OVERFITTING = {"n_estimators": 100, "learning_rate": 1, "max_depth": 3, "early_stopping_rounds": 2}
ONE_STUMP = {"n_estimators": 1, "max_depth": 1, "early_stopping_rounds": 1}


@pytest.mark.parametrize(
    ("n_classes", "metric", "best"),
    [(0, "rmse", np.argmin), (0, r2_score, np.argmax), (2, "auc", np.argmax), (3, None, np.argmin)],
)
def test_the_best_round_is_kept(device, n_classes, metric, best):
    data, (X, y) = mixed(150, 3, n_classes), mixed(150, 3, n_classes, seed=1)
    model = (device.classifier if n_classes else device.regressor)(**OVERFITTING)
    fit_like_cpu(model.set_params(eval_metric=metric), *data, eval_set=[data, (X, y)])
    [values] = model.evals_result_["validation_1"].values()
    assert model.best_iteration_ == best(values) == len(values) - 3
    plain = variant(model, n_estimators=len(values) - 2, early_stopping_rounds=None, device="cpu")
    assert_same_forest(model, plain.fit(*data))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), plain.predict(X))
    assert len(list(model.staged_predict(X))) == len(values) - 2


def scripted(*values):
    remaining = iter(values)
    return lambda y, predicted: next(remaining)


@pytest.mark.parametrize(
    ("values", "best"),
    [([3, 2, 2, 2], 1), ([3, 4, 1, 4, 4], 2), ([np.nan, 5, np.nan, 6], 1), ([5, 4, 3, 2, 1, 2], 4)],
)
def test_the_last_metric_decides_and_ties_go_to_the_earlier_round(cpu, values, best):
    model = cpu.regressor(n_estimators=6, early_stopping_rounds=2)
    model.set_params(eval_metric=["rmse", scripted(*values)]).fit(*base(50), eval_set=[base(50)])
    assert_array_equal(model.evals_result_["validation_0"]["<lambda>"], values)
    assert model.best_iteration_ == best


def held_out(model, X, y, **keywords):
    """The rows that a metric is shown, known by their weights."""
    weights, shown = 1.0 + np.arange(len(y)), []

    def spy(y, predicted, sample_weight):
        shown.append(np.rint(sample_weight * np.median(weights)).astype(int) - 1)
        return 0

    fit_like_cpu(model.set_params(eval_metric=spy), X, y, weights, **keywords)
    assert_array_equal(shown[0], shown[-1])
    return shown[0]


def test_the_holdout_is_scored_and_not_trained_on(device):
    (X, y), weights, shown = mixed(300, 3), np.arange(300) % 3, set()

    def spy(y, predicted, sample_weight):
        shown.update(y)
        return 0

    model = device.regressor(**OVERFITTING, validation_fraction=0.25, eval_metric=[spy, "rmse"])
    fit_like_cpu(model, X, y, weights)
    rows = np.isin(y, list(shown))
    assert rows.sum() == np.count_nonzero(weights[rows]) == 50
    error = root_mean_squared_error(y[rows], model.predict(X[rows]), sample_weight=weights[rows])
    assert min(model.evals_result_["holdout"]["rmse"]) == pytest.approx(error)
    assert model.forest_.cover[0] == pytest.approx(weights[~rows].sum() / 1.5)


def test_the_holdout_has_each_class_in_proportion(device):
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [400, 80, 20]))
    rows = held_out(device.classifier(**ONE_STUMP), base(500)[0], y)
    assert np.bincount(y[rows]).tolist() == [40, 8, 2]


def test_the_seed_moves_the_holdout(cpu):
    first, second = (held_out(cpu.regressor(**ONE_STUMP, random_state=s), *base()) for s in (0, 1))
    assert len(np.intersect1d(first, second)) < 50
    assert np.bincount(first // 500).min() > 25


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize(
    "names", [np.arange(40) * 7, np.arange(40).astype(str)], ids=["int", "str"]
)
def test_groups_are_never_split(device, n_classes, names):
    groups = np.random.default_rng(0).choice(names, 400)
    model = (device.classifier if n_classes else device.regressor)(**ONE_STUMP)
    rows = held_out(model, *mixed(400, 2, n_classes), groups=groups)
    assert len(set(groups[rows])) == 4
    assert_array_equal(rows, np.flatnonzero(np.isin(groups, groups[rows])))


def test_the_last_rows_or_groups(device):
    model, data = device.classifier(**ONE_STUMP, holdout="last"), mixed(100, 2, n_classes=2)
    assert_array_equal(held_out(model, *data), np.arange(90, 100))
    groups = np.append(9 - np.arange(99) // 10, 7)
    assert_array_equal(held_out(model, *data, groups=groups), [*range(20, 30), 99])


@pytest.mark.parametrize("holdout", ["random", "last"])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 9])
def test_a_handful_of_rows(device, n_rows, holdout):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) % 2
    for kind in (device.regressor, device.classifier)[:n_rows]:
        model = fit_like_cpu(kind(**ONE_STUMP | {"n_estimators": 2}, holdout=holdout), X, y)
        assert_allclose(model.predict(X), 0.5, atol=0.5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row_is_trained_on(cpu, n_classes):
    X, y = base(60)[0], np.append(np.arange(59) % (n_classes - 1), 9)
    for seed in range(8):
        model = cpu.classifier(**ONE_STUMP, validation_fraction=0.5, random_state=seed)
        assert 59 not in held_out(model, X, y)
        assert model.predict_proba(X).shape == (60, n_classes)


@pytest.mark.parametrize("keywords", [{"holdout": "last"}, {}], ids=["last", "groups"])
def test_a_class_that_only_the_holdout_has(cpu, keywords):
    X, y = base(100)[0], np.append(np.arange(99) % 2, 2)
    for seed in range(8):
        model = cpu.classifier(**OVERFITTING, **keywords, random_state=seed)
        model.set_params(validation_fraction=0.5).fit(X, y, groups=np.arange(100) // 5)
        assert model.predict_proba(X).min() > 0
        assert np.isfinite(model.evals_result_["holdout"]["logloss"]).all()


def test_inside_a_pipeline_and_cross_validation(cpu):
    model = cpu.regressor(n_estimators=1000, learning_rate=0.3, early_stopping_rounds=5)
    pipeline = make_pipeline(StandardScaler(), model)
    assert cross_val_score(pipeline, *base(), cv=3, error_score="raise").min() > 0.95
    assert 5 < pipeline.fit(*base())[-1].best_iteration_ < 200
    columns, y = raw_table(2000)
    assert cross_val_score(model, pd.DataFrame(columns), y, cv=3, error_score="raise").min() > 0.9


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.zeros(10), "groups has only one value"),
        (np.arange(9), "X has 10 rows and groups has 9"),
        ([None, *"abcabcabc"], "groups contains None at row 0"),
    ],
)
def test_bad_groups(device, groups, message):
    with pytest.raises(ValueError, match=message):
        device.regressor(**ONE_STUMP).fit(*base(10), groups=groups)


def test_callbacks_see_each_round_and_can_stop_the_fit(device):
    seen, data = [], base(100)
    callbacks = [lambda round_: round_.iteration == 2, seen.append]
    model = device.regressor(n_estimators=9, max_depth=1, callbacks=callbacks)
    errors = model.fit(*data, eval_set=[data]).evals_result_["validation_0"]["rmse"]
    assert seen == [(k, {"validation_0": {"rmse": errors[k]}}, "plain") for k in range(3)]
    assert_same_forest(model, device.regressor(n_estimators=3, max_depth=1).fit(*data))
    assert model.best_iteration_ == 2


def test_a_callback_that_stops_the_fit_keeps_the_best_round(cpu):
    model = cpu.regressor(n_estimators=9, early_stopping_rounds=5, eval_metric=scripted(2, 1, 3))
    model.set_params(callbacks=[lambda round_: round_.iteration == 2]).fit(*base(100))
    assert model.forest_.n_rounds == 2
