"""A user's objective, on arrays or compiled, against the built-in ones and known optima."""

import math
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.base import clone

from gpugbm import GBMClassifier, GBMRanker, GBMRegressor, load, scalar_objective
from gpugbm.maths import portable
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import base, mixed

SHORT = {"n_estimators": 2, "max_depth": 2}
SHIFT = 0.0


def squared(y, score):
    return score - y, 1.0


@scalar_objective
def scalar_squared(y, score):
    return score - y, 1


def logistic(y, score):
    chance = special.expit(score)
    return chance - y, chance * (1 - chance)


@scalar_objective
def scalar_logistic(y, score):
    chance = 1 / (1 + math.exp(-score))
    return chance - y, chance * (1 - chance)


def softmax(y, scores):
    chances = special.softmax(scores, axis=1)
    return chances - np.eye(scores.shape[1])[y], 2 * chances * (1 - chances)


def poisson(y, score):
    return np.exp(score) - y, np.exp(score)


def pseudo_huber(y, score):
    root = np.sqrt(1 + (score - y) ** 2)
    return (score - y) / root, 1 / root**3


def linex(y, score):
    return np.expm1(score - y), np.exp(score - y)


def guarded(y, score):
    assert y > 0
    return score - y, 1.0


def marked(function):
    return scalar_objective(lambda y, score: function(y, score))


def start_of(objective, y, **labels):
    model = GBMRegressor(objective=objective, device="cpu", n_estimators=1)
    return model.fit(np.zeros((len(y), 1)), y, **labels).forest_.base_scores


@pytest.mark.parametrize("objective", [squared, scalar_squared])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_squared_error_equals_the_built_in_one(device, objective, n_targets):
    X, y = base(60)
    y = y if n_targets == 1 else np.column_stack([y, 100 - 3 * X[:, 1]])
    labels = {"sample_weight": np.arange(60) % 4, "offset": X[:, 2]}
    model = fit_like_cpu(
        device.regressor(objective=objective, subsample=0.8, **SHORT), X, y, **labels
    )
    expected = variant(model, objective="squared_error", device="cpu").fit(X, y, **labels)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)


def test_the_array_form_gets_the_devices_arrays_and_may_spoil_them(device):
    (X, y), seen = base(30), []

    def objective(y, score):
        seen.append((type(y), type(score), y.shape, score.shape))
        score -= y
        y[...] = 1.0
        return score, y

    model = device.regressor(objective=objective, **SHORT).fit(X, y)
    assert set(seen) == {(device.xp.ndarray, device.xp.ndarray, (30,), (30,))}
    assert_same_forest(model, variant(model, objective=squared).fit(X, y))


@pytest.mark.parametrize(
    ("objective", "kind"),
    [
        (logistic, 2),
        (scalar_logistic, 2),
        (softmax, 3),
        (logistic, "labels"),
        (scalar_logistic, "labels"),
    ],
)
def test_log_loss_equals_the_built_in_one(objective, kind):
    X, y = mixed(300, 3, 4 if kind == "labels" else kind)
    y = np.column_stack([y % 2, y // 2, y == 3]) if kind == "labels" else np.array(list("cba"))[y]
    expected = GBMClassifier(device="cpu", n_estimators=5, max_depth=2, early_stopping_rounds=5)
    model = variant(expected.fit(X, y), objective=objective).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize("objective", [squared, scalar_squared])
def test_a_ranker_gives_it_the_relevance(device, objective):
    X, y = mixed(60, 2, 4)
    settings = SHORT | {"objective": objective, "reg_lambda": 1.0, "min_child_weight": 1.0}
    model = GBMRanker(device=device.name, learning_rate=1.0, **settings)
    fit_like_cpu(model, X, y - y.mean() + 1.5, qid=np.arange(60) % 5)
    assert model.forest_.base_scores == [0]
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.7
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.1)


def test_every_portable_function_is_the_same_on_both_devices(gpu):
    @scalar_objective
    def objective(y, score):
        miss, total = score - y, 0.0
        for power in range(1, 3):
            total += math.log1p(abs(miss) * power) + np.log(math.e + miss**2) / math.pi
        total += np.minimum(math.sqrt(math.fabs(miss)), math.inf) + np.maximum(miss, 0)
        total += max(np.expm1(min(miss, 1.0)), 0.0) + np.exp(-np.abs(miss))
        return np.sign(miss) * total + math.tanh(miss), 1.0 if miss > 0 else 2

    fit_like_cpu(gpu.regressor(objective=objective, **SHORT), *base(20))


@pytest.mark.parametrize("form", [poisson, marked(poisson)], ids=["array", "scalar"])
@pytest.mark.parametrize("mean", [1e-6, 3, 1e6, 1e15, 1e30])
def test_poisson_starts_from_the_log_of_the_rate(form, mean):
    y, weights, exposure = np.random.default_rng(0).lognormal(size=(3, 50))
    start = start_of(form, mean * y, sample_weight=weights, offset=np.log(exposure))
    assert start == pytest.approx([np.log(mean * (weights @ y) / (weights @ exposure))], abs=1e-5)


@pytest.mark.parametrize("form", [lambda function: function, marked], ids=["array", "scalar"])
@pytest.mark.parametrize("function", [squared, pseudo_huber, linex])
@pytest.mark.parametrize("centre", [0, -2000, 1e9, -1e12])
def test_the_start_balances_the_gradients(form, function, centre):
    y = np.random.default_rng(0).exponential(3, 50)
    best = optimize.brentq(lambda score: function(y, score)[0].sum(), -50, 50)
    assert start_of(form(function), centre + y) - centre == pytest.approx([best], abs=1e-3)


def test_each_target_has_its_own_start():
    y = np.random.default_rng(0).normal([0, 1e9, -5], size=(50, 3))
    assert_allclose(start_of(squared, y), y.mean(axis=0), rtol=0, atol=1e-5)


def test_a_loss_with_no_best_constant_starts_from_zero():
    assert start_of(lambda y, score: (y, 1.0), np.arange(5.0)) == [0]


def test_the_next_fit_sees_changed_numbers(monkeypatch):
    def helper(score):
        return score - SHIFT

    @scalar_objective
    def objective(y, score):
        return helper(score) - y * factor, 1.0

    for shift, factor in [(0.0, 1.0), (np.float32(5), 1.0), (5.0, 3), (0.0, 1.0)]:
        monkeypatch.setitem(globals(), "SHIFT", shift)
        assert start_of(objective, np.arange(5.0)) == pytest.approx([shift + 2 * factor])


def test_a_scalar_objective_may_have_defaults():
    for centre in (1.0, 4.0):
        objective = scalar_objective(lambda y, score, centre=centre: (score - y - centre, 1.0))
        assert start_of(objective, np.zeros(3)) == pytest.approx([centre])


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "sqrt", "tanh", "sign"])
def test_portable_functions_match_numpy(name):
    sizes = [0.0, 5e-324, 1e-310, 1.0, 705.0, 720.0, 1.7e308, np.inf, np.nan]
    sizes += [*np.geomspace(1e-300, 1e300, 201), *np.geomspace(1e-18, 700, 500)]
    points = np.concatenate([sizes, np.negative(sizes)])
    with np.errstate(all="ignore"):
        found = [getattr(portable, name)(point) for point in points.tolist()]
        assert_allclose(found, getattr(np, name)(points), rtol=2e-15, atol=1e-322)


@pytest.mark.parametrize("objective", [squared, scalar_squared])
def test_the_default_fit_then_saving_and_cloning(objective, tmp_path):
    X, y = base(300)
    model = GBMRegressor(objective=objective, eval_metric="rmse", device="cpu").fit(X, y)
    assert model.score(*base(seed=1)) > 0.9
    assert clone(model).objective is objective
    assert_same_forest(model, pickle.loads(pickle.dumps(model)))
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.objective == "custom"
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="function"):
        loaded.fit(X, y)
    assert loaded.set_params(objective=objective, n_estimators=1).fit(X, y).forest_.n_rounds == 1


def test_a_saved_classifier_and_ranker_predict_without_the_function(tmp_path):
    X, y = mixed(100, 2, 3)
    for model, method in [
        (GBMClassifier(objective=softmax, **SHORT).fit(X, y), "predict_proba"),
        (GBMRanker(objective=squared, **SHORT).fit(X, y, qid=np.arange(100) % 4), "predict"),
    ]:
        model.save(tmp_path / "model")
        assert_array_equal(getattr(load(tmp_path / "model"), method)(X), getattr(model, method)(X))


def test_a_partial_gives_the_array_form_its_settings():
    objective = partial(lambda y, score, shift: (score - y - shift, 1), shift=3)
    assert start_of(objective, np.zeros(4)) == pytest.approx([3])


def test_a_negative_hessian_counts_as_zero():
    X, y = base(100)
    negative, zero = (
        GBMRegressor(objective=lambda y, s, low=low: (s - y, np.where(y > 0, 1, low)), **SHORT)
        for low in (-3, 0)
    )
    assert_same_forest(negative.fit(X, y), zero.fit(X, y))


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (lambda y, score: score - y, "must return a pair"),
        (lambda y, score: (score[:-1], 1.0), r"gradient has the shape \(19,\), not \(20,\)"),
        (lambda y, score: (score - y, y[:, None]), "hessian has the shape"),
        (lambda y, score: (score * math.nan, 1.0), "gradient is nan at training row 0"),
        (lambda y, score: (score - y, math.inf), "hessian is inf"),
        (lambda y, score: (score - y, 0.0), "no positive hessian"),
        (scalar_objective(lambda y, score: (math.log(-1 - y * y), 1.0)), "gradient is nan"),
        (scalar_objective(lambda y, score: (score - y, 1 / (y - y))), "hessian is inf"),
    ],
)
def test_bad_results_are_refused(device, objective, message):
    with pytest.raises(ValueError, match=message):
        device.regressor(objective=objective, **SHORT).fit(*base(20))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, score: (math.sin(score), 1.0), "it uses sin"),
        (lambda y, score: (np.where(y > score, -1, 1), 1.0), "it uses where"),
        (lambda y, score: (special.expit(score) - y, 1.0), "it uses special"),
        (lambda y, score: (score - SHORT["max_depth"], 1.0), "it uses SHORT"),
        (lambda y, score: (round(score), 1.0), "it uses round"),
        (lambda y, score: (abs(score - y) ** 0.3, 1.0), "pow"),
        (lambda y, score: score - y, "pair"),
        (lambda score: (score, 1.0), "argument"),
    ],
)
def test_what_cannot_be_compiled_is_named(function, cause):
    with pytest.raises(TypeError, match=f"(?s)<lambda> cannot be compiled: .*{cause}"):
        start_of(scalar_objective(function), np.arange(5.0))


def test_other_refusals():
    X, y = mixed(60, 2, 3)
    with pytest.raises(TypeError, match="plain Python function"):
        scalar_objective(partial(squared))
    with pytest.raises(TypeError, match="assert or raise"):
        start_of(marked(guarded), y)
    with pytest.raises(ValueError, match="over two classes"):
        GBMClassifier(objective=scalar_logistic, **SHORT).fit(X, y)
    for settings in ({}, {"n_estimators": 5, "early_stopping_rounds": 2}):
        with pytest.raises(ValueError, match="give eval_metric"):
            GBMRegressor(objective=squared, **settings).fit(X, y)
    with pytest.raises(ZeroDivisionError):
        GBMRegressor(objective=lambda y, score: 1 / 0, **SHORT).fit(X, y)
