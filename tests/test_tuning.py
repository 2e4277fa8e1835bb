"""A Dataset against the arrays that it stands for, and cv against a separate fit on each fold."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection

from gpugbm import Dataset, GBMClassifier, GBMRanker, GBMRegressor, cv
from gpugbm.fitting import preparation
from tests.checks import assert_same_forest, variant
from tests.data import base, mixed

SHORT = {"n_estimators": 3, "max_depth": 2}
PENALTIES = {"reg_lambda": 1.0, "min_child_weight": 1.0}


def shops(n_rows=1500, seed=0):
    """A table whose text column has so many levels that it gets target statistics."""
    random = np.random.default_rng(seed)
    shop, size = random.integers(300, size=n_rows), random.normal(size=n_rows)
    X = pd.DataFrame({"shop": [f"s{one}" for one in shop], "size": size, "till": shop % 7})
    return X, np.digitize(2 * np.sin(shop) + size + random.normal(size=n_rows), [0, 2])


def coarse(n_rows=200):
    """Every fold has all of these values, so a fit on it alone has the same bins."""
    X, y = base(n_rows)
    return X.round().clip(-1, 1), y


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(1) or function(*given))
    return calls


def held_out(model, X, folds, **labels):
    """The rows that each fold is judged on, which y here names."""
    seen = []

    def spy(y, predicted, sample_weight=None):
        seen.append(y.astype(int))
        return 0.0

    model = variant(model, n_estimators=1, eval_metric=spy)
    cv(model, X, **{"y": np.arange(len(X))} | labels, folds=folds)
    return seen


CHANGES = [
    {"learning_rate": 0.5, "subsample": 0.7},
    {"max_bin": 4},
    {"random_state": 3},
    {"categorical_features": ["shop", "till"]},
    {"monotone_constraints": {"size": -1}},
    {"interaction_constraints": []},
    {"early_stopping_rounds": 2},
    {"early_stopping_rounds": 2, "validation_fraction": 0.4},
    {"early_stopping_rounds": 2, "holdout": "last"},
]
REGRESSOR, CLASSIFIER = GBMRegressor(device="cpu", **SHORT), GBMClassifier(device="cpu", **SHORT)
MODELS = [
    *(variant(REGRESSOR, **change) for change in CHANGES),
    variant(REGRESSOR, objective="poisson"),
    variant(REGRESSOR, objective="quantile", quantile=0.2),
    variant(REGRESSOR, objective="quantile", quantile=0.9),
    variant(REGRESSOR, objective="cox"),
    CLASSIFIER,
    variant(CLASSIFIER, class_weight="balanced"),
    variant(CLASSIFIER, class_weight={0: 0, 1: 1, 2: 5}),
]


@pytest.mark.parametrize("kind", ["statistics", "numbers", "weights", "offset", "groups"])
def test_a_dataset_gives_the_arrays_model_whatever_came_before(kind):
    X, y = shops()
    X = X.assign(shop=X["till"] % 3) if kind == "numbers" else X
    labels = {
        "weights": {"sample_weight": np.arange(len(y)) % 4},
        "offset": {"offset": X["size"] / 9},
        "groups": {"groups": X["till"]},
    }.get(kind, {})
    models = [one for one in MODELS if kind != "offset" or isinstance(one, GBMRegressor)]
    expected = [variant(model).fit(X, y, **labels) for model in models]
    assert bool(expected[0].schema_.target_features()) == (kind != "numbers")
    data, turns = Dataset(X, y, **labels), np.arange(len(models))
    for turn in [*turns, *np.column_stack([turns, 0 * turns]).ravel()]:
        model = variant(models[turn]).fit(data)
        assert_same_forest(expected[turn], model)
        assert model.evals_result_ == expected[turn].evals_result_
        assert_array_equal(model.predict(X[:50]), expected[turn].predict(X[:50]))
        assert_array_equal(model.feature_names_in_, X.columns)


def test_watched_datasets_follow_the_training_bins():
    tables = [shops(seed=seed) for seed in range(2)]
    sets = [Dataset(*table) for table in tables]
    for model in [*MODELS[:4], MODELS[0], CLASSIFIER]:
        for own in (0, 1, 1):
            expected = variant(model).fit(*tables[own], eval_set=tables)
            assert (
                variant(model).fit(sets[own], eval_set=sets).evals_result_ == expected.evals_result_
            )


def test_a_watched_dataset_follows_the_training_classes():
    X, y = mixed(200, 2, 3)
    rest = X[y > 0], y[y > 0]
    watched = Dataset(*rest)
    for training in [(X, y), rest, (X, y)]:
        expected = variant(CLASSIFIER).fit(*training, eval_set=[rest]).evals_result_
        assert variant(CLASSIFIER).fit(*training, eval_set=[watched]).evals_result_ == expected


def test_sparse_tables_default_fits_and_continued_fits():
    X, y = coarse(100)
    X = sparse.csr_array(X)
    data, first = Dataset(X, y), variant(REGRESSOR, max_bin=2).fit(X[:50], y[:50])
    for model, earlier in [(REGRESSOR, None), (REGRESSOR, first), (GBMRegressor(), None)]:
        expected = variant(model).fit(X, y, init_model=earlier)
        assert_same_forest(expected, variant(model).fit(data, init_model=earlier))


def test_threads_may_share_a_dataset():
    X, y = shops()
    data, models = Dataset(X, y), [variant(model, n_jobs=1) for model in MODELS]
    with ThreadPoolExecutor(3) as pool:
        fitted = list(pool.map(lambda model: variant(model).fit(data), models))
    for model, found in zip(models, fitted, strict=True):
        assert_same_forest(model.fit(X, y), found)


def test_a_used_dataset_can_be_sent_to_another_process():
    for X, y in (base(100), shops()):
        model = variant(REGRESSOR).fit(data := Dataset(X, y))
        assert_same_forest(model, variant(model).fit(pickle.loads(pickle.dumps(data))))


def test_a_search_bins_once(monkeypatch):
    own, watched = (counted(monkeypatch, preparation, name) for name in ("bin_table", "bin_like"))
    data, other = Dataset(*shops()), Dataset(*shops(seed=1))
    for depth in (1, 2, 3):
        variant(REGRESSOR, max_depth=depth, reg_lambda=depth).fit(data, eval_set=[other])
    assert (len(own), len(watched)) == (1, 1)
    for depth in (1, 2, 3):
        cv(variant(REGRESSOR, max_depth=depth), data, folds=3)
    assert len(own) == 1 + 3


def test_a_dataset_is_uploaded_once_and_may_change_device(emulated):
    (X, y), counts = base(1000), []
    data, model = Dataset(X, y, 1 + y * y), emulated.regressor(n_estimators=1, max_depth=1)
    for rate in (0.1, 0.2):
        emulated.emulator.reset_counts()
        model.set_params(learning_rate=rate).fit(data)
        counts.append(replace(emulated.emulator.counts))
    assert counts[0].upload_bytes > X.nbytes and counts[1].upload_bytes < len(y)
    assert counts[1].launches < counts[0].launches
    for name in ("cpu", "cuda"):
        assert_same_forest(model, variant(model, device=name).fit(data))


def fold_cases():
    (X, y), rows = coarse(), np.arange(200)
    classes, size = np.digitize(y, [-1, 1]), np.exp(y / 3)
    return {
        "squares": (REGRESSOR, y, {}),
        "weights": (REGRESSOR, y, {"sample_weight": np.resize([1, 1, 0, 1, 2.5, 1, 1], 200)}),
        "offset": (
            variant(REGRESSOR, objective="poisson", **PENALTIES),
            size,
            {"offset": X[:, 2] / 2},
        ),
        "quantile": (variant(REGRESSOR, objective="absolute_error", min_child_weight=5), y, {}),
        "targets": (REGRESSOR, np.column_stack([y, size]), {}),
        "binary": (variant(CLASSIFIER, eval_metric=["auc", "logloss"]), y > 0, {}),
        "classes": (CLASSIFIER, classes, {}),
        "labels": (CLASSIFIER, np.column_stack([y > 0, size > 2]), {}),
        "cox": (variant(REGRESSOR, objective="cox"), np.column_stack([size, rows % 4 > 0]), {}),
        "aft": (variant(REGRESSOR, objective="aft"), np.column_stack([size, rows % 4 > 0]), {}),
        "custom": (variant(REGRESSOR, objective=lambda y, s: (s - y, 1), eval_metric="mae"), y, {}),
    }


@pytest.mark.parametrize("name", fold_cases())
def test_cv_equals_a_fit_on_each_fold(name):
    X, (model, y, labels) = coarse()[0], fold_cases()[name]
    splits = [(np.arange(119), np.arange(130, 200)), (np.arange(61, 200), np.arange(61))]
    result = cv(model, X, y, folds=splits, **labels)
    assert not hasattr(model, "forest_")
    for fold, split in enumerate(splits):
        train, test = (
            Dataset(X[rows], y[rows], **{key: one[rows] for key, one in labels.items()})
            for rows in split
        )
        [history] = variant(model).fit(train, eval_set=[test]).evals_result_.values()
        assert history.keys() == result.scores.keys()
        for metric, values in history.items():
            assert_allclose(result.scores[metric][:, fold], values, rtol=1e-5)
    assert cv(model, X, y, folds=3, **labels).scores[metric].shape == (3, 3)


def test_cv_of_a_ranker_equals_a_fit_on_each_fold():
    """Offsets part the scores, whose ties would be broken by the rows' positions."""
    (X, y), qid, model = coarse(), np.arange(200) % 20, GBMRanker(device="cpu", **SHORT)
    columns = (
        X,
        np.digitize(y, [-1, 1]),
        np.ones(200),
        np.random.default_rng(1).normal(size=200) / 9,
    )
    whole, train, test = (
        Dataset(*(one[rows] for one in columns), qid=qid[rows])
        for rows in (qid >= 0, qid < 14, qid >= 14)
    )
    result = cv(model, whole, folds=[(qid < 14, qid >= 14)])
    [history] = model.fit(train, eval_set=[test]).evals_result_.values()
    assert_allclose(result.scores["ndcg@10"][:, 0], history["ndcg@10"])


@pytest.mark.parametrize("n_dropped", [0, 9])
@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(3, shuffle=True, random_state=1),
        model_selection.ShuffleSplit(2, train_size=0.5, test_size=0.3, random_state=0),
        model_selection.TimeSeriesSplit(3, gap=4),
        model_selection.PredefinedSplit(np.arange(60) % 4 - 1),
        model_selection.LeaveOneGroupOut(),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_a_splitter_chooses_among_the_rows_of_x(splitter, n_dropped):
    X, weights = base(60)[0], np.ones(60)
    weights[np.random.default_rng(0).permutation(60)[:n_dropped]] = 0
    groups = np.arange(60) % 3 if "Group" in str(splitter) else None
    expected = [test for _, test in splitter.split(X, None, groups)]
    found = held_out(REGRESSOR, X, splitter, sample_weight=weights, groups=groups)
    assert [set(rows) for rows in found] == [set(rows[weights[rows] > 0]) for rows in expected]


@pytest.mark.parametrize("kind", ["rows", "groups", "queries", "copies"])
def test_numbered_folds_hold_each_row_out_once_with_its_like(kind):
    X, units = base(480)[0], np.arange(480) % (480 if kind == "rows" else 120)
    labels = {"groups": {"groups": units.astype(str)}, "queries": {"qid": units}}.get(kind, {})
    model = GBMRanker(objective="pairwise") if kind == "queries" else REGRESSOR
    X = X[units] if kind == "copies" else X
    found = held_out(model, X, 4, **labels)
    assert_array_equal(np.sort(np.concatenate(found)), np.arange(480))
    assert sum(len(set(units[rows])) for rows in found) == len(set(units))
    assert_array_equal(held_out(model, X, 4, **labels)[0], found[0])
    assert set(held_out(variant(model, random_state=5), X, 4, **labels)[0]) != set(found[0])


def test_numbered_folds_keep_the_mix_of_classes_or_the_order_of_time():
    X, y = base(120)[0], np.repeat([0, 1, 2], [100, 16, 4])
    assert [np.bincount(one).tolist() for one in held_out(CLASSIFIER, X, 4, y=y)] == [
        [25, 4, 1]
    ] * 4
    expected = [test for _, test in model_selection.TimeSeriesSplit(3).split(X)]
    assert_array_equal(held_out(variant(REGRESSOR, holdout="last"), X, 3), expected)


def test_a_class_that_a_fold_never_trains_on_has_a_finite_loss():
    y = np.repeat([0, 1, 2], [30, 29, 1])
    result = cv(CLASSIFIER, base(60)[0], y, folds=model_selection.KFold(3))
    assert np.isfinite(result.scores["logloss"]).all()


@pytest.mark.parametrize(("metric", "best_of"), [("logloss", np.argmin), ("auc", np.argmax)])
def test_early_stopping_follows_the_mean_of_the_last_metric(metric, best_of):
    data = Dataset(*mixed(200, 4, 2))
    model = GBMClassifier(n_estimators=80, learning_rate=0.5, eval_metric=["error", metric])
    whole, stopped = cv(model, data), cv(variant(model, early_stopping_rounds=4), data)
    assert len(stopped.scores[metric]) == stopped.best_iteration + 5 < 80
    assert_array_equal(stopped.scores[metric], whole.scores[metric][: stopped.best_iteration + 5])
    for result in (whole, stopped):
        means = result.scores[metric].mean(axis=1)
        assert result.best_iteration == best_of(means)
        assert result.best_score == pytest.approx(means[result.best_iteration])


def test_callbacks_see_the_means_and_may_stop_or_raise():
    data, seen = Dataset(*base(100)), []
    callbacks = [lambda this: this.iteration == 3, seen.append]
    result = cv(variant(REGRESSOR, n_estimators=9, callbacks=callbacks), data)
    assert [this.iteration for this in seen] == [0, 1, 2, 3]
    assert_allclose([this.metrics["cv"]["rmse"] for this in seen], result.scores["rmse"].mean(1))
    with pytest.raises(ZeroDivisionError):
        cv(variant(REGRESSOR, callbacks=[lambda this: 1 / 0]), data)
    assert_array_equal(cv(REGRESSOR, data).scores["rmse"], result.scores["rmse"][:3])


def test_noise_cannot_be_predicted_from_target_statistics():
    X, y = shops(3000)[0], np.random.default_rng(5).integers(2, size=3000)
    result = cv(variant(CLASSIFIER, n_estimators=20, eval_metric="auc"), X, y)
    assert abs(result.scores["auc"].mean(axis=1) - 0.5).max() < 0.04


@pytest.mark.parametrize("model", [REGRESSOR, CLASSIFIER], ids=["regressor", "classifier"])
def test_held_out_targets_do_not_sway_their_predictions(model):
    (X, y), is_test, seen = shops(), np.arange(1500) % 3 == 0, []
    model = variant(model, eval_metric=lambda y, predicted: seen.append(predicted) or 0.0)
    for targets in (y, np.where(is_test, 2 - y, y)):
        cv(model, X[["shop"]], targets, folds=[(~is_test, is_test)])
    assert_allclose(seen[:3], seen[3:], atol=1e-7)
    assert np.corrcoef(seen[2].reshape(500, -1)[:, -1], y[is_test])[0, 1] > 0.3


@pytest.mark.parametrize(
    "settings",
    [{}, {"objective": "gamma"}, {"objective": "aft", "aft_loss_distribution": "extreme"}],
)
def test_a_held_out_outlier_does_not_sway_the_start(settings):
    (X, y), seen = base(100), []
    model = variant(REGRESSOR, eval_metric=lambda y, p: seen.append(p) or 0.0, **settings)
    for first in (1.0, 1e15):
        cv(model, X, [first, *np.exp(y[1:] / 3)], folds=[(range(20, 100), range(20))])
    assert_allclose(seen[:3], seen[3:], rtol=1e-5)


def test_a_fold_may_train_on_counts_of_zero_alone():
    model, y = variant(REGRESSOR, objective="poisson"), np.repeat([3, 0], [5, 55])
    result = cv(model, base(60)[0], y, folds=model_selection.KFold(3))
    assert np.isfinite(result.scores["poisson"]).all()


def test_cv_of_a_dataset_is_that_of_the_arrays_whatever_came_before():
    X, y = shops()
    data = Dataset(X, y)
    for model in [*MODELS[:4], *MODELS[-7:]]:
        for own, folds in [(REGRESSOR, 2), (model, 2), (model, 3)]:
            found, expected = cv(own, data, folds=folds), cv(own, X, y, folds=folds)
            np.testing.assert_equal(found.scores, expected.scores)


@pytest.mark.parametrize("name", ["weights", "binary", "cox", "statistics"])
def test_cv_is_the_same_on_both_devices(gpu, name):
    gpu.skip_race_checks()
    X, y = shops(500)
    model, y, labels = fold_cases().get(name, (REGRESSOR, y, {}))
    data = Dataset(X if name == "statistics" else coarse()[0], y, **labels)
    found, expected = (
        cv(variant(model, n_estimators=2, max_depth=1, device=device), data, folds=2)
        for device in (gpu.name, "cpu")
    )
    np.testing.assert_equal(found._asdict(), expected._asdict())


X, Y = base(20)
ROWS = np.arange(20)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (GBMRegressor(), {}, "needs n_estimators"),
        (variant(REGRESSOR, validation_fraction=0.3, early_stopping_rounds=1), {}, "give folds"),
        (REGRESSOR, {"y": None}, "y is None"),
        (REGRESSOR, {"folds": 1}, "at least 2"),
        (REGRESSOR, {"folds": 21}, "21"),
        (REGRESSOR, {"folds": 2.5}, "a number, a splitter or a list"),
        (REGRESSOR, {"folds": []}, "empty"),
        (REGRESSOR, {"folds": ROWS % 2}, r"\(train, test\) positions"),
        (REGRESSOR, {"folds": [([0, 1], [20])]}, r"\(train, test\) positions"),
        (REGRESSOR, {"folds": [(ROWS, [3])]}, "trains on some of its test rows"),
        (REGRESSOR, {"folds": [(ROWS[1:], [0])], "sample_weight": ROWS}, "no test rows"),
        (variant(REGRESSOR, holdout="last"), {"groups": ROWS // 2}, "list of splits"),
        (REGRESSOR, {"qid": ROWS // 2}, "qid is for GBMRanker"),
        (GBMRanker(**SHORT), {"y": ROWS, "qid": ROWS % 2, "folds": [([0, 1], [2])]}, "parts"),
    ],
)
def test_cv_refusals(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        cv(model, X, **{"y": Y} | arguments)


def test_other_refusals():
    with pytest.raises(TypeError, match="gpugbm estimator"):
        cv({"max_depth": 3}, X, Y)
    with pytest.raises(ValueError, match="20 rows and y has 19"):
        Dataset(X, Y[1:])
    for name in ("y", "sample_weight", "groups", "offset"):
        with pytest.raises(ValueError, match=f"give {name} when you make it"):
            variant(REGRESSOR).fit(Dataset(X, Y), **{name: ROWS})


def test_a_dataset_brings_its_labels_to_predict_and_score(cpu):
    X, y = base(200)
    weights, offset = 1 + np.arange(200) % 3, X[:, 3]
    model = cpu.regressor(n_estimators=3).fit(data := Dataset(X, y, weights, offset))
    assert_array_equal(model.predict(data), model.predict(X, offset))
    assert model.score(data) == model.score(X, y, weights, offset)
