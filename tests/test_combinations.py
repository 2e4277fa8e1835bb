"""Seeded combinations of objectives and parameters, on both devices, continued and from a file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpugbm import GBMClassifier, GBMRanker, GBMRegressor, load, scalar_objective
from gpugbm.params import QUANTITY_OBJECTIVES, RANKING_OBJECTIVES, SURVIVAL_OBJECTIVES
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import base, mixed, raw_table, targets_for

OPTIONS = [
    {"reg_alpha": 0.03},
    {"gamma": 0.001},
    {"max_delta_step": 1.5},
    {"monotone_constraints": {"adults [n]": 1, "member": -1}},
    {"interaction_constraints": [["adults [n]", "city"], ["city", "when", "member"]]},
    {"subsample": 0.7},
    {"subsample": 0.6, "sampling_method": "gradient_based"},
    {"colsample_bynode": 0.6},
    {"thresholds": "random"},
    {"max_leaves": 5},
    {"min_samples_leaf": 7},
    {"max_bin": 300},
    {"multi_strategy": "multi_output_tree"},
]
TASKS = [
    *(*QUANTITY_OBJECTIVES, *SURVIVAL_OBJECTIVES, *RANKING_OBJECTIVES),
    *("quantiles", "targets", "robust targets", "binary", "classes", "labels", "arrays", "scalars"),
]


def half_squares(y, score):
    return score - y, 1.0


@scalar_objective
def scalar_half_squares(y, score):
    return score - y, 1.0


def task_of(name, signal, random):
    """An estimator, its y, and further arguments of its fit."""
    grades = signal.argsort().argsort() * 3 // len(signal)
    several = signal[:, None] * random.normal(size=9) + random.normal(size=(len(signal), 9))
    if name in RANKING_OBJECTIVES:
        return GBMRanker(objective=name), grades, {"qid": random.integers(15, size=len(signal))}
    if name in SURVIVAL_OBJECTIVES:
        return (
            GBMRegressor(objective=name),
            np.c_[np.exp(signal), random.random(len(signal)) < 0.7],
            {},
        )
    if name in QUANTITY_OBJECTIVES:
        return GBMRegressor(objective=name), targets_for(name, signal), {}
    return *{
        "quantiles": (GBMRegressor(objective="quantile", quantile=[0.2, 0.7]), signal),
        "targets": (GBMRegressor(), several),
        "robust targets": (GBMRegressor(objective="huber"), several),
        "binary": (GBMClassifier(), grades > 0),
        "classes": (GBMClassifier(), grades),
        "labels": (GBMClassifier(), several > 0),
        "arrays": (GBMRegressor(objective=half_squares, eval_metric="rmse"), signal),
        "scalars": (GBMRegressor(objective=scalar_half_squares, eval_metric="rmse"), signal),
    }[name], {}


def drawn(seed):
    random, (columns, signal) = np.random.default_rng(seed), raw_table(120, seed)
    name = TASKS[seed % len(TASKS)]
    model, y, labels = task_of(name, signal / 5, random)
    for option in OPTIONS:
        model.set_params(**option if random.random() < 0.4 else {})
    if name == "classes":
        model.set_params(monotone_constraints=None)
    elif random.random() < 0.4:
        labels["offset"] = random.normal(size=120) / 5
    if random.random() < 0.5:
        labels["sample_weight"] = random.integers(3, size=120)
    return model.set_params(n_estimators=2, max_depth=3), pd.DataFrame(columns), y, labels


@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_any_combination_gives_one_model(device, seed, tmp_path):
    model, X, y, labels = drawn(seed)
    model.set_params(device=device.name, early_stopping_rounds=seed % 2 or None)
    fit_like_cpu(model, X, y, **labels).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_params() == model.get_params() | {"objective": model.objective_}
    assert_array_equal(loaded.set_params(device="cpu").predict(X), model.predict(X))


@pytest.mark.parametrize("seed", range(3 * len(TASKS)))
def test_rounds_and_more_rounds_equal_their_sum(cpu, seed, tmp_path):
    model, X, y, labels = drawn(seed)
    model.fit(X, y, **labels).save(tmp_path / "model")
    more = variant(model, n_estimators=3).fit(X, y, init_model=load(tmp_path / "model"), **labels)
    assert_same_forest(more, variant(model, n_estimators=5).fit(X, y, **labels))


@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_any_combination_has_a_default_fit(cpu, seed):
    model, X, y, labels = drawn(seed)
    predicted = model.set_params(n_estimators="auto").fit(X, y, **labels).predict(X)
    assert np.isfinite(predicted).all() and len(model.out_of_sample_.rows) > 20


def test_fifty_and_fifty_on_large_data_with_an_eval_set(cpu):
    X, y = mixed(40_000, 4, 2)
    model, watched = cpu.classifier(n_estimators=50, subsample=0.5), [(X[:99], y[:99])]
    first, whole = (
        variant(model).fit(X, y),
        variant(model, n_estimators=100).fit(X, y, eval_set=watched),
    )
    assert_same_forest(whole, model.fit(X, y, eval_set=watched, init_model=first))
    assert first.forest_.n_rounds == 50 and model.best_iteration_ == 99
    curves = (one.evals_result_["validation_0"]["logloss"][-50:] for one in (model, whole))
    assert_array_equal(*curves)


def test_a_gpu_continues_a_cpus_model(gpu):
    X, y = mixed(150, 3, 3)
    model = GBMClassifier(n_estimators=2, max_depth=2, subsample=0.7, device="cpu")
    whole = variant(model, n_estimators=4).fit(X, y)
    first = variant(model).fit(X, y)
    assert_same_forest(whole, model.set_params(device=gpu.name).fit(X, y, init_model=first))


def test_other_rows_may_lack_classes_and_categories(cpu):
    columns, signal = raw_table(600)
    X, y = pd.DataFrame(columns), np.array(["a", "b", "c"])[signal.argsort().argsort() // 200]
    first, later = cpu.classifier(n_estimators=10).fit(X, y), (y != "a") & (X["city"] != "Lima")
    model = variant(first).fit(X[later][X.columns[::-1]], y[later], init_model=first)
    assert_array_equal([*model.staged_predict_proba(X)][9], first.predict_proba(X))
    assert model.score(X[later], y[later]) > first.score(X[later], y[later])


def test_overlapping_rows_do_not_see_their_targets(cpu):
    random = np.random.default_rng(0)
    codes = random.integers(1000, size=(4000, 1))
    y = np.sin(codes[:, 0]) + random.normal(size=4000)
    first = cpu.regressor(n_estimators=2, categorical_features=[0]).fit(codes[:3000], y[:3000])
    forest = variant(first, n_estimators=20).fit(codes, y, init_model=first).forest_
    assert (
        0 in forest.feature[: forest.tree_starts[2]]
        and 0 not in forest.feature[forest.tree_starts[2] :]
    )


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (GBMRegressor(), "init_model needs n_estimators"),
        (GBMRegressor(n_estimators=1, objective="huber"), "objective 'squared_error'.*'huber'"),
        (GBMClassifier(n_estimators=1), "objective 'squared_error'.*'log_loss'"),
        (GBMRegressor(n_estimators=1, monotone_constraints={0: 1}), "other monotone_constraints"),
        (GBMRegressor(n_estimators=1, interaction_constraints=[]), "other interaction_constraints"),
        (GBMRegressor(n_estimators=1, categorical_features=[0]), "does not take as categories"),
        (GBMRegressor(n_estimators=1, sampling_method="gradient_based"), "subsample below 1"),
    ],
)
def test_refusals(later, message):
    first = GBMRegressor(n_estimators=1).fit(*base(30))
    with pytest.raises(ValueError, match=message):
        later.fit(*base(30), init_model=first)
