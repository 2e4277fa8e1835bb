"""The fit with no n_estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from gpugbm import load
from gpugbm.fitting import plan
from gpugbm.fitting.folds import Rows
from gpugbm.params import Parameters
from gpugbm.tables.sources import Source
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import base, mixed, raw_table


@pytest.fixture
def short(monkeypatch):
    """Few enough rounds for the emulator."""
    monkeypatch.setattr(plan, "TRIAL_ROUNDS", 2)
    monkeypatch.setattr(plan, "REFIT_ROUNDS", 4)
    monkeypatch.setattr(plan, "PORTFOLIO", [one | {"max_depth": 2} for one in plan.PORTFOLIO[1:3]])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_both_devices_choose_the_same_model(device, short, n_classes):
    X, y = mixed(60, 3, n_classes)
    model = fit_like_cpu((device.classifier if n_classes else device.regressor)(), X, y)
    on_cpu = variant(model, device="cpu").fit(X, y)
    assert model.recipe_ == on_cpu.recipe_
    assert_array_equal(model.out_of_sample_.scores, on_cpu.out_of_sample_.scores)


def test_it_repeats_at_any_thread_count(cpu):
    X, y = mixed(3000, 20, 2)
    model = cpu.classifier(n_jobs=1).fit(X, y)
    assert_same_forest(model, variant(model, n_jobs=3).fit(X, y))
    assert model.forest_ != variant(model, random_state=1).fit(X, y).forest_


@pytest.mark.parametrize("loader", [load_diabetes, load_breast_cancer, load_wine])
def test_it_beats_scikit_learns_defaults(cpu, loader):
    classify, losses = loader is not load_diabetes, np.zeros(2)
    peer = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    for seed in range(3):
        X, X_test, y, y_test = train_test_split(*loader(return_X_y=True), random_state=seed)
        for index, kind in enumerate([cpu.classifier if classify else cpu.regressor, peer]):
            model = kind().fit(X, y)
            predicted = (model.predict_proba if classify else model.predict)(X_test)
            losses[index] += (log_loss if classify else root_mean_squared_error)(y_test, predicted)
    assert losses[0] < losses[1]


def test_the_forest_is_the_blend_that_the_recipe_shows(cpu, tmp_path):
    columns, y = raw_table(600)
    model = cpu.regressor().fit(X := pd.DataFrame(columns), y)
    assert sum(part["share"] for part in model.recipe_) == pytest.approx(1)
    assert sum(part["n_estimators"] for part in model.recipe_) == model.forest_.n_rounds
    *_, last = model.staged_predict(X[:5])
    assert_array_equal(last, model.predict(X[:5]))
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").recipe_ == model.recipe_


def test_residuals_are_out_of_sample(cpu):
    X, y = base(4000)
    model = cpu.regressor().fit(X[:2000], y[:2000])
    kept = model.out_of_sample_
    assert_array_equal(kept.targets, y[kept.rows])
    fresh = y[2000:] - model.predict(X[2000:])
    assert 0.95 < kept.residuals.std() / fresh.std() < 1.15


def test_noise_is_not_learnt(cpu):
    X, y = base(2000)[0], np.random.default_rng(1).normal(size=2000)
    assert cpu.regressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > -0.02


def test_what_the_user_sets_holds(cpu):
    fixed = {"learning_rate": 0.07, "max_depth": 2, "reg_lambda": 5.0, "thresholds": "best"}
    model = cpu.regressor(**fixed, validation_fraction=0.3).fit(*base(500))
    assert all(fixed.items() <= part.items() for part in model.recipe_)
    assert np.diff(model.forest_.tree_starts).max() <= 7
    assert len(model.out_of_sample_.rows) == 150


def test_rows_in_time_order_are_judged_on_the_last(cpu):
    model = cpu.regressor(holdout="last").fit(*base(500))
    assert_array_equal(model.out_of_sample_.rows, np.arange(400, 500))


def test_groups_are_held_out_whole(cpu):
    """A row's near twins give its target away, unless they are held out with it."""
    X, y = base(150)[0].repeat(4, axis=0), np.random.default_rng(1).normal(size=150).repeat(4)
    X = np.column_stack([X, np.arange(600) % 4])
    leaky, grouped = (cpu.regressor().fit(X, y, groups=one) for one in (None, np.arange(600) // 4))
    assert (
        leaky.out_of_sample_.residuals.std() < 0.5 < 0.85 < grouped.out_of_sample_.residuals.std()
    )


@pytest.mark.parametrize("n_rows", [1, 2, 4, 19, 20, 21, 40])
def test_a_handful_of_rows(cpu, n_rows):
    X = np.arange(n_rows)[:, None]
    y = 2 * X[:, 0] >= n_rows
    assert_allclose(cpu.regressor().fit(X, y).predict(X[[0, -1]]), y[[0, -1]], atol=0.2)
    if n_rows > 1:
        assert_array_equal(cpu.classifier().fit(X, y).predict(X[[0, -1]]), [False, True])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row(cpu, n_classes):
    X, y = base(200)[0], np.append(np.arange(199) % (n_classes - 1), 9)
    probabilities = cpu.classifier().fit(X, y).predict_proba(X)
    assert probabilities.shape == (200, n_classes)
    assert 0 < np.median(probabilities[:, -1]) < 0.02


def test_an_eval_set_is_only_measured(cpu):
    (X, y), (X_val, y_val) = base(300), base(100, seed=1)
    model = cpu.regressor().fit(X, y, eval_set=[(X_val, y_val)])
    assert_same_forest(model, variant(model).fit(X, y))
    curve = model.evals_result_["validation_0"]["rmse"]
    assert len(curve) == model.forest_.n_rounds
    assert curve[-1] == pytest.approx(root_mean_squared_error(y_val, model.predict(X_val)))


def test_early_stopping_on_an_eval_set_keeps_its_best_round(cpu):
    (X, y), (X_val, y_val) = base(300), base(100, seed=1)
    model = cpu.regressor(early_stopping_rounds=5).fit(X, y, eval_set=[(X_val, y_val)])
    curve = model.evals_result_["validation_0"]["rmse"]
    assert model.best_iteration_ == np.argmin(curve)
    assert min(curve) == pytest.approx(root_mean_squared_error(y_val, model.predict(X_val)))


@pytest.mark.parametrize("phase", [0.02, 0.3, 0.95])
def test_a_callback_stops_the_whole_fit(cpu, phase):
    (X, y), seen = base(400), []
    cpu.regressor(callbacks=[seen.append]).fit(X, y)
    last, seen = int(phase * len(seen)), []
    model = cpu.regressor(callbacks=[seen.append, lambda this: this.iteration == last]).fit(X, y)
    assert [this.iteration for this in seen] == list(range(last + 1))
    assert model.score(*base(400, seed=1)) > 0.85


def test_a_huge_table_keeps_its_one_trial(cpu, monkeypatch):
    monkeypatch.setattr(plan, "TRIALS_WORK", 0)
    monkeypatch.setattr(plan, "REFIT_WORK", 0)
    monkeypatch.setattr(plan, "HELD_OUT_ROWS", 20)
    model = cpu.regressor().fit(*base(5000))
    assert [part["n_estimators"] for part in model.recipe_] == [model.forest_.n_rounds]
    assert len(model.out_of_sample_.rows) == 100
    assert model.score(*base(seed=1)) > 0.97


@pytest.mark.parametrize("n_outputs", [1, 30])
def test_larger_tables_try_less(n_outputs):
    def plan_for(n_rows):
        source, rows = Source(n_rows, 30, None, None, None), Rows(n_rows, None, None, False, 0)
        return plan.make_plan(
            Parameters(), rows, source, plan.Loss(n_outputs, n_outputs, False, 1.0)
        )

    plans = [plan_for(30 * 10**power) for power in range(8)]
    models = [len(one.trials) * one.n_members for one in plans]
    assert models == sorted(models, reverse=True)
    assert (models[0], models[-1], plans[-1].refit_rounds) == (30, 1, 0)


@pytest.mark.parametrize("n_flagged", [1, 2, 3])
def test_a_few_outliers_do_not_stop_the_trials(cpu, n_flagged):
    (X, y), flags = base(), np.arange(2000) % 701 == 5
    flags &= np.cumsum(flags) <= n_flagged
    model = cpu.regressor().fit(np.column_stack([X, flags]), np.where(flags, 1e6, y))
    X_new, y_new = base(seed=1)
    assert model.score(np.column_stack([X_new, np.zeros(2000)]), y_new) > 0.97


@pytest.mark.parametrize("row", range(4))
def test_one_huge_weight_does_not_stop_the_trials(cpu, row):
    weights = np.where(np.arange(2000) == row, 1e7, 1)
    assert cpu.regressor().fit(*base(), weights).score(*base(seed=1)) > 0.97


def test_infinities_in_a_small_table(cpu):
    x = np.concatenate([np.linspace(-1, 1, 100), np.repeat([np.inf, -np.inf, np.nan], 25)])
    y = np.repeat([0, 5, -5, 9], [100, 25, 25, 25])
    assert_allclose(cpu.regressor().fit(x[:, None], y).predict(x[:, None]), y, atol=0.1)


def test_a_shift_in_the_last_rows_does_not_stop_the_trials(cpu):
    X, y = base(2400)
    X, y = np.column_stack([X, np.arange(2400)]), y + 10 * (np.arange(2400) >= 1600)
    assert cpu.regressor(holdout="last").fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.9


def test_copies_of_a_row_are_held_out_together(device, request):
    if device.kind == "emulator":
        request.getfixturevalue("short")
    X, y = base(300)[0].repeat(3, axis=0), np.random.default_rng(1).integers(2, size=300).repeat(3)
    model = fit_like_cpu(device.classifier(), X, y)
    assert log_loss(np.arange(300) % 2, model.predict_proba(base(300, seed=1)[0])) < 0.71


def test_repeated_categories_are_not_copies(cpu):
    codes = np.random.default_rng(0).permutation(np.arange(300).repeat(20))
    X, y = pd.DataFrame({"a": codes.astype(str), "b": (codes * 7).astype(str)}), np.sin(codes)
    assert cpu.regressor().fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) > 0.95


def test_callbacks_can_read_every_set_in_every_phase(cpu):
    seen, (X, y) = [], base(200)
    model = cpu.regressor(callbacks=[seen.append]).fit(X, y, eval_set=[base(50, seed=1)])
    assert_same_forest(model, cpu.regressor().fit(X, y))
    assert all(this.metrics["validation_0"]["rmse"] > 0 for this in seen)
    judged = {(this.phase, this.metrics["holdout"]["rmse"] > 0) for this in seen}
    assert judged == {("trial", True), ("refit", False)}


def test_a_holdout_too_small_for_a_row_is_refused(cpu):
    with pytest.raises(ValueError, match="holds none of these rows out"):
        cpu.classifier(validation_fraction=0.001).fit(*mixed(400, 3, 2))
