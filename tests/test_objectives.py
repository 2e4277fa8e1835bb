"""Each objective against calculus and independent answers, and offsets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

from gpugbm import GBMRegressor, load
from gpugbm.objectives import BINARY_LOG_LOSS, MULTICLASS_LOG_LOSS, OF_QUANTITIES
from gpugbm.objectives.objective import Place, empty_summary
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import base, mixed, targets_for

LEVELS = [0.1, 0.5, 0.8]
SETTINGS = {
    "squared_error": {},
    "absolute_error": {},
    "huber": {"huber_delta": 0.7},
    "quantile": {"quantile": LEVELS},
    "poisson": {},
    "gamma": {},
    "tweedie": {"tweedie_variance_power": 1.3},
    "normal": {},
    "cross_entropy": {},
}
STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}
each_objective = pytest.mark.parametrize("name", SETTINGS)


def settings(name):
    return {"objective": name, **SETTINGS[name]}


def half_deviance(power):
    return lambda s, t: metrics.mean_tweedie_deviance([t], np.exp(s), power=power) / 2


def pinball(scores, target, levels):
    return np.maximum((target - scores) * levels, (scores - target) * (1 - np.array(levels))).sum()


def logistic(scores, target):
    return np.logaddexp(0, scores[0]) - target * scores[0]


# What each gradient is the slope of, and the factor on its hessian if that is the true one.
LOSSES = {
    "squared_error": (lambda s, t: (s[0] - t) ** 2 / 2, 1),
    "absolute_error": (lambda s, t: abs(s[0] - t) / 2, None),
    "huber": (lambda s, t: special.huber(0.7, s[0] - t), None),
    "quantile": (lambda s, t: pinball(s, t, LEVELS), None),
    "poisson": (half_deviance(1), None),
    "gamma": (half_deviance(2), None),
    "tweedie": (half_deviance(1.3), None),
    "normal": (lambda s, t: -stats.norm.logpdf(t, s[0], np.exp(s[1])), None),
    "cross_entropy": (logistic, 1),
    "binary": (logistic, 1),
    "multiclass": (lambda s, t: special.logsumexp(s) - s[int(t)], 2),
}


def case(name, n_rows):
    """An objective, and targets and weights for it."""
    random = np.random.default_rng(0)
    weights = random.lognormal(size=n_rows)
    if name in SETTINGS:
        objective = OF_QUANTITIES[name](GBMRegressor(**settings(name)))
        return objective, targets_for(name, random.normal(size=n_rows)), weights
    objective, n_classes = (BINARY_LOG_LOSS, 2) if name == "binary" else (MULTICLASS_LOG_LOSS, 4)
    return objective, 1.0 * (np.arange(n_rows) % n_classes), weights


def derivatives(objective, scores, target, constants):
    summary = empty_summary()
    for score in scores:
        summary = objective.summarise(summary, score)
    places = (Place(0, output, summary, constants) for output in range(len(scores)))
    return [objective.derivatives(scores[place.output], target, place) for place in places]


@pytest.mark.parametrize("name", LOSSES)
def test_derivatives_match_numerical_ones(name):
    (objective, targets, _), (loss, factor), step = case(name, 20), LOSSES[name], 1e-4
    n_outputs, constants = len(objective.start(targets, None)), objective.constants(targets, None)
    for target, scores in zip(
        targets, np.random.default_rng(1).normal(size=(20, n_outputs)), strict=True
    ):
        for output, (gradient, hessian) in enumerate(
            derivatives(objective, scores, target, constants)
        ):
            nudge = step * np.eye(n_outputs)[output]
            low, middle, high = (loss(scores + side * nudge, target) for side in (-1, 0, 1))
            if (name, output) == ("normal", 0):  # both are rescaled, and the step is Newton's
                gradient, hessian = gradient / hessian * np.exp(-2 * scores[1]), 1.0
            assert gradient == pytest.approx((high - low) / (2 * step), abs=1e-6, rel=1e-6)
            curvature = (high - 2 * middle + low) / step**2
            assert hessian == pytest.approx(factor * curvature, abs=1e-4) if factor else hessian > 0


@pytest.mark.parametrize("name", LOSSES)
def test_the_start_is_the_best_constant(name):
    (objective, targets, weights), loss = case(name, 51), LOSSES[name][0]
    start = np.array(objective.start(targets, weights))
    nudges = np.eye(len(start)) * (0.2 if name == "huber" else 1e-3)  # Huber's takes one step
    totals = [
        weights @ [loss(start + nudge, target) for target in targets]
        for nudge in (0, *nudges, *-nudges)
    ]
    assert np.argmin(totals) == 0


@each_objective
def test_both_devices_and_a_file_give_one_model(device, name, tmp_path):
    X, signal = mixed(150, 3)
    y, weights, offset = targets_for(name, signal), np.arange(150) % 4, np.sin(np.arange(150)) / 3
    model = device.regressor(**settings(name), n_estimators=2, max_depth=3, subsample=0.8)
    fit_like_cpu(model, X, y, weights, eval_set=[(X, y, None, offset)], offset=offset)
    model.save(tmp_path / "model")
    on_cpu = load(tmp_path / "model").set_params(device="cpu", objective="squared_error")
    on_cpu.set_params(**dict.fromkeys(SETTINGS[name]))
    assert_array_equal(on_cpu.predict(X, offset), model.predict(X, offset))


METRICS = {
    "absolute_error": metrics.mean_absolute_error,
    "huber": lambda y, p: special.huber(0.7, y - p).mean(),
    "quantile": lambda y, p: pinball(p, y[:, None], LEVELS) / p.size,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.3),
    "normal": lambda y, p: -stats.norm.logpdf(y, *p.T).mean(),
    "cross_entropy": lambda y, p: -(y * np.log(p) + (1 - y) * np.log1p(-p)).mean(),
}


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("n_estimators", [30, "auto"])
def test_it_learns_and_reports_its_loss(cpu, name, n_estimators):
    X, signal = base(1200)
    y, own = targets_for(name, signal / 3), "mae" if name == "absolute_error" else name
    model = cpu.regressor(**settings(name), n_estimators=n_estimators, eval_metric=["rmse", own])
    curves = model.fit(X[:600], y[:600], eval_set=[(X[600:], y[600:])]).evals_result_[
        "validation_0"
    ]
    predicted = model.predict(X[600:])
    assert curves[own][-1] == pytest.approx(METRICS[name](y[600:], predicted))
    assert curves[own][-1] < curves[own][0] - 0.1 * abs(curves[own][0])
    assert 1 - curves["rmse"][-1] ** 2 / y[600:].var() == pytest.approx(
        model.score(X[600:], y[600:])
    )
    if n_estimators == "auto":
        assert model.out_of_sample_.residuals.std() == pytest.approx(curves["rmse"][-1], rel=0.5)


@pytest.mark.parametrize("name", ["absolute_error", "poisson", "gamma"])
def test_it_is_as_good_as_scikit_learn(cpu, name):
    X, signal = base(8000)
    y, shared = targets_for(name, signal / 3), {"max_depth": 4, "learning_rate": 0.1}
    peer = HistGradientBoostingRegressor(
        loss=name, min_samples_leaf=1, l2_regularization=1, **shared
    )
    ours, theirs = (
        METRICS[name](y[4000:], model.fit(X[:4000], y[:4000]).predict(X[4000:]))
        for model in (cpu.regressor(objective=name, n_estimators=100, **shared), peer)
    )
    assert ours < 1.03 * theirs


@pytest.mark.parametrize("level", [0.05, 0.5, 0.77])
def test_a_leaf_is_its_rows_weighted_quantile(device, level):
    random, side = np.random.default_rng(0), np.arange(301) % 2
    y, weights = random.lognormal(size=301) + 50 * side, random.uniform(1, 5, 301)
    model = device.regressor(objective="quantile", quantile=level, **STUMP)
    expected = [
        np.quantile(y[side == k], level, weights=weights[side == k], method="inverted_cdf")
        for k in range(2)
    ]
    assert_allclose(model.fit(side[:, None], y, weights).predict([[0], [1]]), expected)


def test_a_huber_leaf_steps_from_its_median(device):
    side = np.arange(102) % 2
    y = np.random.default_rng(0).lognormal(size=102) + 50 * side
    model = device.regressor(objective="huber", huber_delta=2.0, **STUMP).fit(side[:, None], y)
    medians = [np.median(y[side == k]) for k in range(2)]
    expected = [mid + np.clip(y[side == k] - mid, -2, 2).mean() for k, mid in enumerate(medians)]
    assert_allclose(model.predict([[0], [1]]), expected)


def test_quantiles_cover_and_never_cross(cpu):
    (X, y), (X_new, y_new) = base(3000), base(3000, seed=1)
    model = cpu.regressor(objective="quantile", quantile=[0.1, 0.5, 0.9]).fit(X, y)
    assert_allclose(
        (y_new[:, None] <= model.predict(X_new)).mean(axis=0), [0.1, 0.5, 0.9], atol=0.07
    )
    close = model.set_params(quantile=[0.49, 0.5, 0.51], n_estimators=50).fit(X, y)
    assert (np.diff(close.predict(3 * X_new)) >= 0).all()


def test_normal_finds_the_spread(cpu):
    X, random = base(6000)[0], np.random.default_rng(1)
    y = X[:, 0] + np.where(X[:, 1] > 0, 2, 0.5) * random.normal(size=6000)
    predicted = cpu.regressor(objective="normal").fit(X, y).predict([[0.5, -1, 0, 0], [0, 1, 0, 0]])
    assert_allclose(predicted, [[0.5, 0.5], [0, 2]], atol=0.25)


@pytest.mark.parametrize("name", ["absolute_error", "quantile", "gamma", "normal"])
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**80])
def test_the_unit_of_y_does_not_matter(cpu, name, unit):
    X, signal = base(500)
    y, model = targets_for(name, signal), cpu.regressor(**settings(name), n_estimators=10)
    assert_allclose(variant(model).fit(X, y * unit).predict(X) / unit, model.fit(X, y).predict(X))


@each_objective
@pytest.mark.parametrize("n_estimators", [300, "auto"])
def test_constant_and_exactly_fitted_targets_stay_finite(cpu, name, n_estimators):
    X = np.arange(60.0)[:, None] % 3
    for y in (np.full(60, 0.5), X[:, 0] / 2 + 1e-3 * (name == "gamma")):
        predicted = cpu.regressor(**settings(name), n_estimators=n_estimators).fit(X, y).predict(X)
        assert_allclose(predicted.reshape(60, -1)[:, 0], y, atol=0.1)


def test_an_offset_is_log_exposure(cpu):
    random, kind = np.random.default_rng(0), np.arange(4000)[:, None] % 2
    exposure = random.uniform(100, 5000, 4000)
    claims = random.poisson(exposure * np.where(kind[:, 0], 3e-3, 1e-3))
    model = cpu.regressor(objective="poisson", n_estimators=100)
    model.fit(kind, claims, offset=np.log(exposure))
    assert np.exp(model.forest_.base_scores[0]) == pytest.approx(claims.sum() / exposure.sum())
    rates = [claims[k::2].sum() / exposure[k::2].sum() for k in range(2)]
    assert_allclose(model.predict([[0], [1]]), rates, rtol=1e-3)
    assert_allclose(model.predict([[0], [1]], np.log([10, 10])), 10 * model.predict([[0], [1]]))


@pytest.mark.parametrize("name", ["squared_error", "absolute_error", "quantile"])
def test_an_offset_shifts_the_target(cpu, name):
    (X, y), offset = base(301), np.random.default_rng(1).normal(100, 5, 301)
    model = cpu.regressor(**settings(name), n_estimators=1, max_depth=2)
    shifted = variant(model).fit(X, y + offset, offset=offset)
    assert_allclose(shifted.predict(X), model.fit(X, y).predict(X), atol=1e-6)
    assert_array_equal([*shifted.staged_predict(X, offset)][-1], shifted.predict(X, offset))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_offsets_continue_another_classifier(cpu, n_classes):
    X, y = mixed(600, 4, n_classes)
    first = cpu.classifier(n_estimators=10).fit(X, y)
    offset = first.decision_function(X)
    second = cpu.classifier(n_estimators=10).fit(X, y, offset=offset)
    losses = [
        metrics.log_loss(y, p) for p in (first.predict_proba(X), second.predict_proba(X, offset))
    ]
    assert losses[1] < 0.85 * losses[0]


@pytest.mark.parametrize("name", ["absolute_error", "huber"])
@pytest.mark.parametrize("n_estimators", [100, "auto"])
def test_robust_losses_ignore_outliers(cpu, name, n_estimators):
    (X, y), (X_new, y_new) = base(3000), base(seed=1)
    y[::100] = 9999
    errors = (
        cpu.regressor(objective=name, n_estimators=n_estimators).fit(X, y).predict(X_new) - y_new
    )
    assert np.abs(errors).mean() < 0.45 and np.abs(errors).max() < 10


def test_a_quantile_is_found_beside_a_large_effect(cpu):
    (X, y), (X_new, y_new) = base(3000), base(seed=1)
    X[:, 3], X_new[:, 3] = X[:, 3] > 0, X_new[:, 3] > 0
    model = cpu.regressor(objective="quantile", quantile=0.9)
    with_effect, without = (
        metrics.mean_pinball_loss(
            y_new + size * X_new[:, 3], model.fit(X, y + size * X[:, 3]).predict(X_new), alpha=0.9
        )
        for size in (1000, 0)
    )
    assert with_effect < 2 * without


@pytest.mark.parametrize("n_estimators", [100, "auto"])
@pytest.mark.parametrize(("unit", "outlier"), [(1e-4, 0), (1, 1e5)])
def test_counts_in_small_units_or_with_an_outlier(cpu, n_estimators, unit, outlier):
    (X, signal), (X_new, new_signal) = base(3000), base(seed=1)
    y = unit * targets_for("poisson", signal / 3)
    y[0] += outlier
    predicted = (
        cpu.regressor(objective="poisson", n_estimators=n_estimators).fit(X, y).predict(X_new)
    )
    assert np.median(np.abs(np.log(predicted / unit) - new_signal / 3)) < 0.25


@pytest.mark.parametrize("name", ["squared_error", "poisson"])
def test_target_statistics_allow_for_the_offset(device, name):
    random = np.random.default_rng(0)
    codes, offset = random.integers(600, size=6000), random.normal(0, 2, 6000)
    X, effect = codes[:, None].astype(float), np.sin(codes)
    y = random.poisson(np.exp(effect + offset)) if name == "poisson" else effect + offset
    model = device.regressor(objective=name, n_estimators=2, max_depth=2, categorical_features=[0])
    encoding = fit_like_cpu(model, X, y, offset=offset).schema_.encodings[0]
    effects = np.sin(np.array(encoding.levels, float))
    assert np.corrcoef(encoding.statistics[0, 1:], effects)[0, 1] > 0.9


def test_an_eval_set_needs_an_offset_if_the_fit_has_one():
    with pytest.raises(ValueError, match=r"eval_set\[0\]: the fit has an offset"):
        GBMRegressor().fit(*base(9), eval_set=[base(9)], offset=1.0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_both_devices_give_one_classifier_with_offsets(device, n_classes):
    X, y = mixed(90, 3, n_classes)
    offset = np.random.default_rng(0).normal(size=(90, n_classes if n_classes > 2 else 1))
    model = fit_like_cpu(device.classifier(n_estimators=2, max_depth=2), X, y, offset=offset)
    probabilities = model.predict_proba(X, offset)
    assert_array_equal(model.set_params(device="cpu").predict_proba(X, offset), probabilities)


def test_rows_of_weight_zero_drop_their_offsets(cpu):
    (X, y), kept = base(90), np.arange(90) % 3 > 0
    model = cpu.regressor(n_estimators=2).fit(X, y, kept, offset=X[:, 1])
    assert_same_forest(model, variant(model).fit(X[kept], y[kept], offset=X[kept, 1]))


@pytest.mark.parametrize(
    ("parameters", "y", "offset", "message"),
    [
        ({"objective": "poisson"}, [1, -1, 2], None, "-1.0 at row 1.*at least 0"),
        ({"objective": "poisson"}, [0, 0, 0], None, "every y is 0"),
        ({"objective": "gamma"}, [1, 2, 0], None, "0.0 at row 2.*above 0"),
        ({"objective": "cross_entropy"}, [0, 1.5, 1], None, "1.5 at row 1.*from 0 to 1"),
        ({"quantile": 0.9}, [1, 2, 3], None, 'quantile is for objective="quantile"'),
        ({"objective": "quantile", "quantile": [0.9, 0.1]}, [1, 2, 3], None, "increasing"),
        ({"eval_metric": "poisson"}, [1, 2, 3], None, "not one of rmse, mae"),
        ({}, [1, 2, 3], [0, -np.inf, 0], "offset contains -inf at row 1"),
        ({}, [1, 2, 3], [0, 0], r"offset must have the shape \(3,\)"),
    ],
)
def test_refusals(parameters, y, offset, message):
    with pytest.raises(ValueError, match=message):
        GBMRegressor(n_estimators=1, **parameters).fit(np.eye(3), y, offset=offset)
