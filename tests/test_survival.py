"""Cox's model and accelerated failure times, against calculus, SciPy and loops over rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from gpugbm import GBMRegressor, load
from gpugbm.backends.protocol import in_order
from gpugbm.devices import on_host
from gpugbm.maths.scans import CHUNK, running_sum_steps
from gpugbm.objectives.aft import KINDS, accelerated_failure_time
from gpugbm.objectives.cox import COX
from gpugbm.objectives.objective import Place, empty_summary
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.together import derivatives_of, measured, slopes

NOISE = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
each_objective = pytest.mark.parametrize("objective", ["cox", "aft"])
each_distribution = pytest.mark.parametrize("distribution", NOISE)


def patients(n_rows=600, seed=0):
    """X, times with many ties, and events."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    lifetime, followed = random.exponential(np.exp(X[:, 0])), random.uniform(0, 4, n_rows)
    return X, np.ceil(8 * np.minimum(lifetime, followed)) / 8, lifetime <= followed


def bounds(times, events):
    return np.column_stack([times, np.where(events, times, np.inf)])


def all_kinds(times):
    """In turn: exact, censored on the right, on the left, and within an interval."""
    return times[:, None] * np.resize([[1, 1], [1, np.inf], [0, 1], [1, 2]], (len(times), 2))


def cox_loss(scores, times, events, weights):
    at_risk = (times >= times[:, None]) @ (weights * np.exp(scores))
    deaths = events & (weights > 0)
    return weights[deaths] @ (np.log(at_risk[deaths]) - scores[deaths])


def aft_loss(distribution, scale, score, lower, upper):
    noise = NOISE[distribution]
    with np.errstate(all="ignore"):
        low, high = (np.log([lower, upper]) - score) / scale
        if lower == upper:
            return np.log(scale * lower) - noise.logpdf(low)
        near, far = noise.logsf([low, high]) if low > 0 else noise.logcdf([high, low])
        return -near - np.log(-np.expm1(far - near))


@pytest.mark.parametrize("length", [1, CHUNK, CHUNK + 1, 3 * CHUNK - 1])
def test_running_sums(device, length):
    values = np.random.default_rng(0).integers(1000, size=(2, length)).astype(float)
    with device.backend() as backend:
        sums = device.array(values.copy())
        in_order(running_sum_steps(backend, sums))()
        assert_array_equal(on_host(sums), values.cumsum(axis=1))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_members", [1, 3])
def test_cox_derivatives_match_numerical_ones(device, weighted, n_members):
    (X, times, events), random = patients(40), np.random.default_rng(1)
    weights = random.lognormal(size=40) if weighted else None
    folds = random.integers(5, size=40).astype(np.uint8) if n_members > 1 else None
    scores = X.T[:n_members].copy()
    found = derivatives_of(device, COX, scores, bounds(times, events), weights, folds)
    for member, (own, gradient, hessian) in enumerate(zip(scores, *found, strict=True)):
        used = np.ones(40) * (1 if weights is None else weights) * (folds != member)

        def loss(scores, used=used):
            return cox_loss(scores, times, events, used)

        assert_allclose(used * gradient, slopes(loss, own), atol=1e-7)
        bends = [(loss(own + d) - 2 * loss(own) + loss(own - d)) / 1e-6 for d in 1e-3 * np.eye(40)]
        assert (used * hessian >= np.array(bends) - 1e-6).all()
        assert_allclose(hessian, gradient + events, atol=1e-12)


@pytest.mark.parametrize("n_rows", [CHUNK + 9, CHUNK**2 + CHUNK + 9])
def test_cox_gradients_are_martingale_residuals_over_many_rows(cpu, n_rows):
    X, times, events = patients(n_rows)
    scores, weights, day = X[:, 0].copy(), np.exp(X[:, 1]), np.unique(times, return_inverse=True)[1]
    at_risk = np.bincount(day, weights * np.exp(scores))[::-1].cumsum()[::-1]
    expected = np.exp(scores) * (np.bincount(day, weights * events) / at_risk).cumsum()[day]
    found = derivatives_of(cpu, COX, scores, bounds(times, events), weights)
    assert_allclose(found, [expected - events, expected], rtol=1e-9, atol=1e-9)


def test_the_cox_loss_equals_xgboosts(cpu):
    xgboost, (X, times, events) = pytest.importorskip("xgboost"), patients()
    scores = X[:, 0].copy()
    rows = xgboost.DMatrix(X, np.where(events, times, -times), base_margin=scores, nthread=1)
    report = xgboost.train({"objective": "survival:cox", "nthread": 1}, rows, 0).eval(rows)
    found = measured(cpu, "cox", COX, scores, bounds(times, events))
    assert found == pytest.approx(float(report.rpartition(":")[2]), rel=1e-5)


@each_distribution
@pytest.mark.parametrize("scale", [0.3, 2.0])
@pytest.mark.parametrize(
    "ends", [(3, 3), (3, np.inf), (0, 3), (3, 5), (3, 3.01), (0, np.inf)], ids=str
)
def test_aft_derivatives_match_numerical_ones(distribution, scale, ends):
    objective, step = accelerated_failure_time(distribution, scale), 2e-3
    constants = np.array([scale, KINDS[distribution], ends[1]])
    for z in (-35, -20, -8, -2, -0.3, 0.4, 2, 8, 20, 27, 35):
        score = np.log(3) - z * scale
        below, at, above = (
            aft_loss(distribution, scale, score + move * scale, *ends) for move in (-step, 0, step)
        )
        loss = objective.loss(np.array([[score]]), 0, ends[0], constants)
        found = objective.derivatives(score, ends[0], Place(0, 0, empty_summary(), constants))
        assert loss == pytest.approx(at, rel=1e-8, abs=1e-8), z
        assert found[0] * scale == pytest.approx((above - below) / 2 / step, 1e-5, 1e-5), z
        assert found[1] * scale**2 == pytest.approx(
            (above - 2 * at + below) / step**2, 1e-3, 1e-4
        ), z


@each_distribution
@pytest.mark.parametrize("ends", [(3, 3), (3, np.inf), (0, 3), (3, 5)], ids=str)
def test_aft_pulls_the_right_way_from_any_distance(distribution, ends):
    objective = accelerated_failure_time(distribution, 0.05)
    place = Place(0, 0, empty_summary(), np.array([0.05, KINDS[distribution], ends[1]]))
    for score in (-200.0, -20.0, -2.0, 5.0, 20.0, 200.0):
        gradient, hessian = objective.derivatives(score, ends[0], place)
        is_wrong = not ends[0] <= np.exp(score) <= ends[1]
        assert 0 < hessian < np.inf
        assert gradient * np.sign(score) > 19 if is_wrong else abs(gradient) < 1e-9, score


@each_distribution
@pytest.mark.parametrize("scale", [0.2, 1.5])
def test_aft_starts_from_the_likeliest_constant(distribution, scale):
    X, times, _ = patients(40)
    y, weights = all_kinds(1000 * times), np.exp(X[:, 1])
    model = GBMRegressor(objective="aft", device="cpu", n_estimators=1)
    model.set_params(aft_loss_distribution=distribution, aft_loss_distribution_scale=scale)
    best = optimize.minimize_scalar(
        lambda score: weights @ [aft_loss(distribution, scale, score, *ends) for ends in y], (6, 7)
    )
    assert model.fit(X, y, weights).forest_.base_scores == pytest.approx([best.x], abs=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_losses_match_naive_ones(device, weighted):
    X, times, events = patients(60)
    scores, weights = X[:, 0].copy(), np.exp(X[:, 1] * weighted)
    given, y = weights if weighted else None, all_kinds(times)
    expected = cox_loss(scores, times, events, weights) / (weights @ events)
    found = measured(device, "cox", COX, scores, bounds(times, events), given)
    assert found == pytest.approx(expected)
    for name in NOISE:
        losses = [aft_loss(name, 0.7, score, *ends) for score, ends in zip(scores, y, strict=True)]
        found = measured(device, "aft", accelerated_failure_time(name, 0.7), scores, y, given)
        assert found == pytest.approx(np.average(losses, weights=weights))


@each_objective
def test_concordance_matches_a_loop_over_pairs(device, objective):
    X, times, events = patients(70)
    scores, weights = X[:, 0].round(), np.exp(X[:, 1])
    y = bounds(times, events) if objective == "cox" else all_kinds(times)
    lateness, agreed, total = -scores if objective == "cox" else scores, 0, 0
    for i, j in np.ndindex(70, 70):
        if y[i, 1] < y[j, 0] or y[i, 1] == y[j, 0] < y[j, 1]:
            total += weights[i] * weights[j]
            agreed += weights[i] * weights[j] * (1 + np.sign(lateness[j] - lateness[i])) / 2
    loss = COX if objective == "cox" else accelerated_failure_time("normal", 1.0)
    assert measured(device, "concordance", loss, scores, y, weights) == pytest.approx(
        agreed / total
    )


@each_objective
def test_every_form_of_y_gives_one_model(objective):
    X, times, events = patients(200)
    model = GBMRegressor(objective=objective, device="cpu", n_estimators=3)
    score = model.fit(X, bounds(times, events)).score(X, bounds(times, events))
    for y in (
        np.column_stack([times, events]),
        np.column_stack([events, times]).astype(np.float32),
        list(zip(times.tolist(), events.tolist(), strict=True)),
        pd.DataFrame({"time": times, "event": events}),
        pd.DataFrame({"event": events, "time": times}).convert_dtypes(),
        np.array(list(zip(events, times, strict=True)), [("event", "?"), ("time", "f8")]),
    ):
        assert_same_forest(model, variant(model).fit(X, y))
        assert model.score(X, y) == score
    for y in (bounds(times, True), np.column_stack([times, np.ones(200)])):
        assert_same_forest(variant(model).fit(X, times), model.fit(X, y))


@each_objective
def test_a_weight_is_as_many_copies(objective):
    X, times, events = patients(200)
    X, y, copies = X.round(), bounds(times, events), np.resize([1, 1, 0, 3, 1], 200)
    model = GBMRegressor(objective=objective, device="cpu", n_estimators=5, max_depth=2)
    expected = variant(model).fit(X.repeat(copies, 0), y.repeat(copies, 0)).predict(X)
    assert_allclose(model.fit(X, y, copies).predict(X), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{"objective": "cox"}, *({"objective": "aft", "aft_loss_distribution": n} for n in NOISE)],
    ids=lambda settings: "-".join(settings.values()),
)
def test_devices_agree(gpu, settings):
    X, times, events = patients(CHUNK + 200 if settings["objective"] == "cox" else 80)
    y = np.column_stack([times, events]) if settings["objective"] == "cox" else all_kinds(times)
    model = gpu.regressor(n_estimators=2, max_depth=2, early_stopping_rounds=2, **settings)
    model.set_params(eval_metric=["concordance", settings["objective"]])
    weights = np.arange(len(y)) % 9
    fit_like_cpu(model, X, y, weights)
    assert_same_forest(model, variant(model).fit(*map(gpu.array, (X, y, weights))))


@each_objective
def test_the_default_fit_finds_the_risk_and_survives_saving(objective, tmp_path):
    (X, *y), (new_X, *new_y) = patients(400), patients(seed=1)
    model = GBMRegressor(objective=objective, device="cpu").fit(X, bounds(*y))
    assert model.score(new_X, bounds(*new_y)) > 0.7
    slope = np.polyfit(new_X[:, 0], np.log(model.predict(new_X)), 1)[0]
    assert slope == pytest.approx(-1 if objective == "cox" else 1, abs=0.35)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))
    assert load(tmp_path / "model").score(X, bounds(*y)) == model.score(X, bounds(*y))


@each_objective
def test_the_default_fit_takes_a_single_event(objective):
    X, times, _ = patients(50)
    model = GBMRegressor(objective=objective, device="cpu")
    assert np.isfinite(model.fit(X, bounds(times, np.arange(50) == 7)).predict(X)).all()


def test_a_narrow_weibull_model_learns_from_widely_spread_times():
    X, times, events = patients()
    y = bounds(times * np.exp(2 * X[:, 0]), events)
    model = GBMRegressor(objective="aft", aft_loss_distribution="extreme", device="cpu")
    model.set_params(aft_loss_distribution_scale=0.2, n_estimators=200)
    assert model.fit(X, y).score(X, y) > 0.85


def test_a_metric_function_gets_bounds_and_predictions():
    (X, times, events), seen = patients(50), []
    y = np.column_stack([events, times])
    model = GBMRegressor(objective="cox", device="cpu", n_estimators=1)
    model.set_params(eval_metric=lambda *pair: seen.extend(pair) or 0).fit(X, y, eval_set=[(X, y)])
    assert_array_equal(seen[0], bounds(times, events))
    assert_allclose(seen[1], model.predict(X))


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, [2, -3, 4], "cannot be negative"),
        ({}, [2, np.nan, 4], "NaN at row 1"),
        ({}, [[2, 0], [3, 0], [4, 0]], "at least one event"),
        ({}, [[2, 1], [np.inf, 0], [4, 1]], "inf at row 1"),
        ({}, [[2, 1], [3, 2], [4, 1]], "just 0 and 1"),
        ({}, [[2, 2], [3, np.nan], [4, 4]], "NaN at row 1"),
        ({}, [[1, 0], [0, 1], [1, 1]], "two ways"),
        ({}, [[2, 3, 1]] * 3, "3 columns"),
        ({}, [[2, "dead"], [3, "alive"], [4, "dead"]], "must hold numbers"),
        ({"objective": "cox"}, [[2, 2], [3, 5], [4, 4]], 'use objective="aft"'),
        ({}, [2, 0, 4], "above 0"),
        ({"aft_loss_distribution": "weibull"}, [2, 3, 4], "extreme"),
        ({"aft_loss_distribution_scale": 0}, [2, 3, 4], "aft_loss_distribution_scale"),
        ({"eval_metric": "rmse"}, [2, 3, 4], "not one of aft, concordance"),
    ],
)
def test_refusals(settings, y, message):
    with pytest.raises(ValueError, match=message):
        GBMRegressor(**{"objective": "aft", "n_estimators": 1} | settings).fit(np.eye(3), y)


def test_columns_that_could_be_bounds_or_events_need_names(cpu):
    X, upper = np.arange(40.0)[:, None], np.linspace(1, 9, 40)
    lower, model = np.arange(40) % 2, cpu.regressor(objective="aft", n_estimators=3)
    with pytest.raises(ValueError, match="can be read in two ways"):
        model.fit(X, np.c_[lower, upper])
    as_bounds = model.fit(X, pd.DataFrame({"Upper": upper, "Lower": lower})).predict(X)
    assert_allclose(2 * as_bounds, model.fit(X, 2 * np.c_[lower, upper]).predict(X))
    as_events = model.fit(X, pd.DataFrame({"dead": lower == 1, "days": upper})).predict(X)
    assert_allclose(
        as_events, model.fit(X, pd.DataFrame({"status": lower, "time": upper})).predict(X)
    )
    for coded_from_one in (
        pd.DataFrame({"status": lower + 1, "time": upper + 2}),
        np.c_[lower + 1, upper + 2],
    ):
        with pytest.raises(ValueError, match=r"0 (or|and) 1"):
            model.fit(X, coded_from_one)
    assert_allclose(as_events, model.fit(X, np.c_[upper, lower]).predict(X))
