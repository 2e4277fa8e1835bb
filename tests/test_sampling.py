"""Sampling of rows, features and thresholds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from gpugbm.forest import LEAF
from gpugbm.maths.hashing import shuffled
from tests.checks import fit_like_cpu, variant
from tests.data import base, mixed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X = np.random.default_rng(0).normal(size=(500, 10))
Y = X.sum(axis=1)
CONTROLS = [
    {"subsample": 0.5},
    {"colsample_bytree": 0.5},
    {"colsample_bynode": 0.5},
    {"thresholds": "random"},
]


def _shuffle_by_seed(_, seed, out):
    for index in range(len(out[seed])):
        out[seed, index] = shuffled(seed, index, len(out[seed]))


def permutations(device, n_seeds, count):
    return device.each(_shuffle_by_seed, n_seeds, np.zeros((n_seeds, count), np.int64))[0]


@pytest.mark.parametrize("count", [1, 2, 3, 31, 32, 33, 300])
def test_shuffled_is_a_permutation(device, cpu, private_cache, count):
    orders = permutations(device, 40, count)
    assert (np.sort(orders) == np.arange(count)).all()
    assert_array_equal(orders, permutations(cpu, 40, count))


@pytest.mark.parametrize("count", [2, 3, 4, 7, 10, 16, 28, 100])
def test_shuffled_is_uniform(cpu, private_cache, count):
    orders, half = permutations(cpu, 20_000, count), count // 2
    for places in orders.T:
        assert stats.chisquare(np.bincount(places, minlength=count)).pvalue > 1e-6
    chosen = (orders < half) * 1.0
    together = (chosen.T @ chosen / len(orders))[np.triu_indices(count, 1)]
    assert_allclose(together, half * (half - 1) / (count * (count - 1)), atol=0.05)


def features_by_tree(forest):
    return [set(tree) - {LEAF} for tree in np.split(forest.feature, forest.tree_starts[1:-1])]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("share", "count"), [(0.01, 1), (0.3, 3), (0.5, 5)])
def test_a_tree_uses_its_share_of_the_features(cpu, form, share, count):
    model = cpu.regressor(n_estimators=80, learning_rate=0.01, colsample_bytree=share)
    for by_node in (1.0, 0.5):
        used = features_by_tree(model.set_params(colsample_bynode=by_node).fit(form(X), Y).forest_)
        assert max(map(len, used)) == np.median(list(map(len, used))) == count
        assert len(set.union(*used)) == 10


@pytest.mark.parametrize("name", ["colsample_bytree", "colsample_bynode"])
def test_the_best_feature_is_offered_as_often_as_the_share(cpu, name):
    model = cpu.regressor(n_estimators=1000, max_depth=1, learning_rate=1e-6, **{name: 0.3})
    forest = model.fit(X, X[:, 4]).forest_
    assert np.mean(forest.feature[forest.tree_starts[:-1]] == 4) == pytest.approx(0.3, abs=0.05)


def test_each_node_draws_its_own_features(cpu):
    forest = cpu.regressor(n_estimators=5, colsample_bynode=0.1).fit(X, Y).forest_
    assert min(map(len, features_by_tree(forest))) > 6


@pytest.mark.parametrize("n_rows", [2000, 70_000])
def test_each_round_draws_its_share_of_the_rows(device, n_rows):
    device.skip_race_checks()
    model = device.regressor(n_estimators=3, max_depth=1, subsample=0.3)
    forest = fit_like_cpu(model, *base(n_rows)).forest_
    drawn = forest.cover[forest.tree_starts[:-1]]
    assert_allclose(drawn, 0.3 * n_rows, atol=4 * np.sqrt(0.21 * n_rows))
    assert len(set(drawn)) > 1


def test_rows_that_sit_out_still_get_the_trees_scores(cpu):
    x = np.arange(400) % 2
    model = cpu.regressor(n_estimators=4, learning_rate=0.5, reg_lambda=0, subsample=0.3)
    assert_allclose(model.fit(x[:, None], 32 * x).predict([[0], [1]]), [1, 31])


@pytest.mark.parametrize("reg_lambda", [0, 1])
def test_a_round_with_no_rows_adds_nothing(device, reg_lambda):
    model = device.regressor(n_estimators=2, max_depth=2, subsample=1e-12, reg_lambda=reg_lambda)
    assert_allclose(fit_like_cpu(model, X, Y).predict(X), Y.mean())


def test_random_thresholds_cover_the_range(cpu):
    x = np.arange(200) % 10
    model = cpu.regressor(n_estimators=450, max_depth=1, learning_rate=1e-6, thresholds="random")
    forest = model.fit(x[:, None], x).forest_
    values, counts = np.unique(forest.threshold[forest.tree_starts[:-1]], return_counts=True)
    assert_array_equal(values, np.arange(9) + 0.5)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_random_thresholds_tell_missing_from_present(cpu):
    x = np.where(np.arange(100) % 2, 1.0, np.nan)[:, None]
    model = cpu.classifier(n_estimators=5, thresholds="random").fit(x, y := np.isnan(x[:, 0]))
    assert model.score(x, y) == 1


@pytest.mark.parametrize("control", CONTROLS, ids=str)
def test_the_seed_decides(device, control):
    model = fit_like_cpu(device.regressor(n_estimators=2, max_depth=3, **control), X, Y)
    same, other = (variant(model, device="cpu", random_state=seed).fit(X, Y) for seed in (0, 1))
    assert model.forest_ == same.forest_ != other.forest_


@pytest.mark.parametrize("control", CONTROLS, ids=str)
def test_sampled_models_learn(cpu, control):
    assert cpu.regressor(n_estimators=200, **control).fit(*base()).score(*base(seed=1)) > 0.96


@pytest.mark.parametrize("share", [0.1, 0.6])
def test_gradient_based_sampling_keeps_large_rows_and_is_unbiased(device, share):
    X = np.arange(20_000.0)[:, None] % 2
    y = np.random.default_rng(0).normal(size=20_000) + X[:, 0]
    y[:4] = 1000, 300, -600, 900
    model = device.regressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0)
    model.set_params(subsample=share, sampling_method="gradient_based")
    device.skip_race_checks()
    fit_like_cpu(model, X, y)
    assert model.predict([[0], [1]]) == pytest.approx([y[::2].mean(), y[1::2].mean()], abs=0.07)
    assert model.forest_.cover[0] == pytest.approx(20_000, rel=0.1)
    # No leaf can have more than half of the rows that were drawn.
    for factor, n_nodes in [(0.4, 3), (0.6, 1)]:
        model.set_params(device="cpu", min_samples_leaf=round(factor * share * 20_000))
        assert len(model.fit(X, y).forest_.left) == n_nodes


def test_gradient_based_sampling_loses_less_than_uniform(cpu):
    X, y = mixed(12_000, 5)
    model = cpu.classifier(n_estimators=100, subsample=0.1, eval_metric="logloss")
    rows, watched = (X[:8000], y[:8000] > 2.5), [(X[8000:], y[8000:] > 2.5)]
    sifted, uniform = (
        model.set_params(sampling_method=method).fit(*rows, eval_set=watched).evals_result_
        for method in ("gradient_based", "uniform")
    )
    assert min(sifted["validation_0"]["logloss"]) < min(uniform["validation_0"]["logloss"])


@pytest.mark.parametrize("name", ["absolute_error", "huber"])
def test_sampled_rows_do_not_make_robust_leaves_follow_outliers(cpu, name):
    X, y = base(4000)
    y[::50] = 1e5
    model = cpu.regressor(objective=name, n_estimators=100, subsample=0.1)
    assert model.set_params(sampling_method="gradient_based").fit(X, y).predict(X).max() < 30
