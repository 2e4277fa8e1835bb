"""Columns of many categories are learnt, and never leak a row's own target."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbm.tables import statistics
from gpugbm.tables.statistics import Supervision
from tests.checks import assert_same_forest, fit_at_full_size, fit_like_cpu, variant
from tests.data import base


def levels(n_levels, rows_each, seed=0):
    """A column of names, and a value for each row that its name alone sets."""
    random = np.random.default_rng(seed)
    codes = random.permutation(np.arange(n_levels).repeat(rows_each))
    return pd.DataFrame({"x": [f"L{code}" for code in codes]}), random.normal(size=n_levels)[codes]


def test_a_thousand_levels_of_thirty_rows(device):
    X, y = levels(1000, 30)
    model = fit_at_full_size(device, device.regressor(n_estimators=100), X[:24_000], y[:24_000])
    assert model.score(X[24_000:], y[24_000:]) >= 0.95


@pytest.mark.parametrize("n_classes", [2, 3, statistics.MOST_CLASSES + 4])
def test_classes_set_by_the_level(cpu, n_classes):
    X, y = levels(240, 30)
    y = y.argsort().argsort() * n_classes // len(y)
    assert cpu.classifier(n_estimators=30).fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) > 0.95


def target_statistics(codes, n_codes, rows):
    """Added up in two pieces."""
    evidence = statistics.Evidence(rows)
    sums = evidence.empty_sums(n_codes)
    for some in (slice(0, 150), slice(150, None)):
        evidence.add([(sums, codes[some])], some)
    table, training = evidence.statistics(sums)
    return table, training[:, codes, rows.folds]


def test_a_rows_statistic_is_from_the_other_folds(monkeypatch):
    monkeypatch.setattr(statistics.Evidence, "_shrinkage", lambda *arguments: 3.0)
    random = np.random.default_rng(0)
    codes, folds = random.integers(0, 70, 400), random.integers(0, 5, 400).astype(np.uint8)
    y, weights = random.normal(size=400), random.uniform(0.5, 2, 400)
    [table], [training] = target_statistics(codes, 70, Supervision(y, weights, folds, 0))

    def shrunk_mean(rows):
        return (
            weights[rows] @ (y[rows] - np.average(y, weights=weights)) / (weights[rows].sum() + 3)
        )

    others = (codes == codes[:, None]) & (folds != folds[:, None])
    assert_allclose(training, [shrunk_mean(rows) for rows in others], atol=1e-12)
    assert_allclose(table, [shrunk_mean(codes == code) for code in range(70)], atol=1e-12)


def test_a_rows_own_target_hardly_moves_its_statistic():
    """Only through the mean of all rows and the shrinkage, which every row shares."""
    codes, folds = np.arange(5000) % 499, (np.arange(5000) % 5).astype(np.uint8)
    y = np.sin(codes) + np.random.default_rng(0).normal(size=5000)
    before, after = (
        target_statistics(codes, 499, Supervision(targets, np.ones(5000), folds, 0))[1][0]
        for targets in (y, y + 3 * (np.arange(5000) == 0))
    )
    assert abs(after[0] - before[0]) < 0.005
    assert after[499] - before[499] > 0.2


USELESS = {
    "unique IDs": lambda random, n: [f"id{k}" for k in random.permutation(n)],
    "IDs in pairs": lambda random, n: [f"id{k // 2}" for k in random.permutation(n)],
    "free text": lambda random, n: [f"note {k}" for k in random.zipf(1.15, n)],
    "noise": lambda random, n: [f"L{k}" for k in random.integers(0, 500, n)],
}


@pytest.mark.parametrize("kind", USELESS)
@pytest.mark.parametrize("classify", [False, True])
def test_a_useless_column_does_not_hurt(cpu, kind, classify):
    X, y = base(8000)
    plain, y = pd.DataFrame(X), y > 0 if classify else y
    extended = plain.assign(extra=USELESS[kind](np.random.default_rng(1), len(y)))

    def held_out_loss(table):
        model = (cpu.classifier if classify else cpu.regressor)(n_estimators=60)
        model.fit(table[:4000], y[:4000], eval_set=[(table[4000:], y[4000:])])
        [losses] = model.evals_result_["validation_0"].values()
        return losses[-1]

    assert held_out_loss(extended) < 1.01 * held_out_loss(plain)


def test_the_container_and_the_order_of_categories_do_not_matter(device):
    X, y = levels(100, 8)
    model = fit_like_cpu(device.regressor(n_estimators=2, max_depth=3), X, y)
    backwards = sorted(set(X.x), reverse=True)
    for table in (
        X.astype(pd.CategoricalDtype(["unused", *backwards])),
        pl.DataFrame({"x": pl.Series(X.x.tolist(), dtype=pl.Enum(backwards))}),
        X.to_numpy(str),
    ):
        assert_same_forest(model, variant(model, device="cpu").fit(table, y))
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.predict(X))


def test_an_unseen_level_is_missing(cpu):
    X, y = levels(100, 20)
    X.loc[:99, "x"], y[:100] = None, 9
    model = cpu.regressor(n_estimators=60).fit(X, y)
    assert_allclose(model.predict(pd.DataFrame({"x": ["new", None]})), 9, atol=0.1)


def test_rows_of_weight_zero_are_dropped(cpu):
    X, y = levels(100, 20)
    kept = np.arange(len(y)) % 3 > 0
    model = cpu.regressor(n_estimators=3).fit(X, np.where(kept, y, 1e9), kept)
    assert_same_forest(model, variant(model).fit(X[kept], y[kept]))


def test_the_holdout_is_not_flattered(cpu):
    """Its rows' targets reach the training rows' statistics, which must not pay off."""
    X, signal = levels(3000, 5)
    y = signal + np.random.default_rng(1).normal(size=len(signal))
    model = cpu.regressor(n_estimators=200, early_stopping_rounds=20, validation_fraction=0.3)
    best_possible = np.sqrt(1 + 1 / 5)
    assert min(model.fit(X, y).evals_result_["holdout"]["rmse"]) > best_possible


@pytest.mark.parametrize("n_levels", [63, 130])
def test_levels_that_only_interact_are_learnt(device, n_levels):
    X, effects = levels(n_levels, 60)
    X["size"] = np.random.default_rng(1).normal(size=len(X))
    y, cut = np.sign(effects) * X["size"], 45 * n_levels
    model = fit_at_full_size(device, device.regressor(n_estimators=100), X[:cut], y[:cut])
    assert model.score(X[cut:], y[cut:]) > 0.7
