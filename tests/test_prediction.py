"""The CPU's ways of predicting, for many rows, some and a few, against a plain walk."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from gpugbm.forest import LEAF
from tests.data import mixed, raw_table
from tests.test_combinations import TASKS, drawn


def walked(forest, X):
    leaves = np.zeros((len(X), forest.n_trees), int)
    for _ in range(200):
        nodes = forest.tree_starts[:-1] + leaves
        values = np.take_along_axis(X, np.maximum(forest.feature[nodes], 0), axis=1)
        left = np.where(
            np.isnan(values), forest.missing_left[nodes], values <= forest.threshold[nodes]
        )
        leaves = np.where(forest.left[nodes] == LEAF, leaves, forest.left[nodes] + ~left)
    return leaves


@pytest.mark.parametrize(
    "shape",
    [{"max_depth": 1}, {"max_depth": 7}, {"max_depth": 12, "max_bin": 3000}, {"max_leaves": 300}],
)
def test_rows_on_and_beside_thresholds(cpu, shape):
    X, y = mixed(4000, 5)
    X[:, 3] = 1.76e18 + 256 * np.round(300 * y)  # only their last bits differ
    X[::7, 4], X[::11, 4] = np.inf, -np.inf
    model = cpu.regressor(n_estimators=12, n_jobs=2, **shape).fit(X, y + np.sin(9 * X[:, 1]))
    forest, random = model.forest_, np.random.default_rng(0)
    specials = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e308, -1e308, 5e-324]
    pools = (np.r_[forest.threshold[forest.feature == column], specials] for column in range(5))
    exact = np.column_stack([random.choice(pool, 700) for pool in pools])
    with np.errstate(over="ignore"):
        rows = np.vstack([exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf)])
    assert_array_equal(model.apply(rows), walked(forest, rows))
    assert_array_equal(model.apply(rows[:30]), walked(forest, rows[:30]))
    assert_array_equal(model.predict(rows[:3]), model.predict(rows)[:3])


def test_only_missing_values_go_right_of_a_full_plane(cpu):
    x = np.r_[np.arange(255.0), np.nan][:, None]
    model = cpu.regressor(n_estimators=1, max_depth=0, reg_lambda=0).fit(x, np.arange(256.0) ** 2)
    assert np.isinf(model.forest_.threshold).any()
    assert_array_equal(model.apply(x), walked(model.forest_, x))
    model.forest_ = replace(model.forest_, missing_left=~model.forest_.missing_left)
    assert_array_equal(model.apply(x), walked(model.forest_, x))


@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_a_few_rows_get_what_many_do(seed):
    model, X, y, labels = drawn(seed)
    X = X.drop(columns="when").assign(when=np.arange(120) % 7)
    X.loc[5, "city"] = "Atlantis"
    model.set_params(categorical_features=["when"]).fit(X, y, **labels)
    predict = getattr(model, "predict_proba", model.predict)
    for table in (
        X,
        X[X.columns[::-1]].assign(other="x"),
        X.astype({"city": "category"}),
        pl.from_pandas(X),
    ):
        for first, stop in [(0, 1), (1, 2), (2, 7), (0, 40)]:
            assert_array_equal(predict(table[first:stop]), predict(X)[first:stop])


def test_a_wrong_row_is_refused_as_many_are(cpu):
    columns, y = raw_table(100)
    X = pd.DataFrame(columns).drop(columns="when")
    model, row = cpu.regressor(n_estimators=2).fit(X, y), X[9:10]
    for wrong, message in [
        (row.assign(city=3.5), "held text in training"),
        (row.assign(member="yes"), "held numbers in training"),
        (row.drop(columns="shop"), "lacks columns"),
        (pd.concat([row, row[["city"]]], axis=1), "unique|2 times"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(wrong)


def test_threads_share_a_model_and_it_still_pickles(cpu):
    X, y = mixed(400, 4, 3)
    model = cpu.classifier(n_estimators=30).fit(X, y)
    with ThreadPoolExecutor(8) as threads:
        rows = list(threads.map(lambda row: model.predict_proba(row[None])[0], np.tile(X, (5, 1))))
    assert_array_equal(rows, np.tile(pickle.loads(pickle.dumps(model)).predict_proba(X), (5, 1)))


@pytest.mark.parametrize("max_depth", [3, 11])
def test_sets_of_any_size(cpu, max_depth):
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(n, size=3000) for n in (2, 9, 62, 200, 200)])
    y = sum(random.normal(size=200)[column] for column in X.T)
    model = cpu.regressor(n_estimators=8, max_depth=max_depth, categorical_features=[0, 1, 2, 3])
    walked_in_blocks = np.vstack([model.fit(X, y).apply(X[:60]), model.apply(X[-60:])])
    assert_array_equal(model.apply(X)[np.r_[:60, -60:0]], walked_in_blocks)
    assert_array_equal(model.predict(X), [*model.staged_predict(X)][-1])


def test_a_row_may_have_any_other_columns(cpu):
    X, y = mixed(50, 2)
    model = cpu.regressor(n_estimators=2).fit(table := pl.DataFrame(X, ["a", "b"]), y)
    wider = table.with_columns(z=pl.Series([2**62] * 50).cast(pl.Datetime("ms")))
    assert_array_equal(model.predict(wider[:1]), model.predict(table)[:1])
