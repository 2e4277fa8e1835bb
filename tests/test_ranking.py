"""GBMRanker, its two objectives and its metrics, against loops over pairs and over orders."""

import pickle
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import average_precision_score, ndcg_score

from gpugbm import GBMRanker, GBMRegressor, load
from gpugbm.objectives.ranking import RANKING, lambdamart, pairwise
from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.together import derivatives_of, measured, slopes

each_objective = pytest.mark.parametrize("objective", ["lambdamart", "pairwise"])


def searches(n_rows=900, n_queries=45, seed=0):
    random = np.random.default_rng(seed)
    X, qid = random.normal(size=(n_rows, 3)), random.integers(n_queries, size=n_rows)
    return X, np.clip(np.round(1 + X[:, 0] + 0.4 * random.normal(size=n_rows)), 0, 4), qid


def scored_queries(sizes):
    """Scores and (relevance, query), with the queries' rows mixed together."""
    random = np.random.default_rng(1)
    qid = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    grades = random.integers(4, size=len(qid))
    return random.normal(size=len(qid)), np.column_stack([grades, qid]).astype(float)


def queries_of(targets):
    return [np.flatnonzero(targets[:, 1] == query) for query in np.unique(targets[:, 1])]


def pair_weights(objective, scores, grades, depth=None):
    """[i, j] weighs row i's lead over a worse row j, in one query.

    Every constant factor of the two objectives is here.
    """
    n_rows, ranks = len(scores), (-scores).argsort().argsort()
    gains, discounts = 2**grades - 1, 1 / np.log2(2 + np.arange(n_rows))
    ideal, weights = (np.sort(gains)[::-1] * discounts)[:depth].sum(), np.zeros((n_rows, n_rows))
    for i, j in np.argwhere(grades[:, None] > grades):
        if min(ranks[i], ranks[j]) < depth:
            swap = (gains[i] - gains[j]) * abs(discounts[ranks[i]] - discounts[ranks[j]]) / ideal
            weights[i, j] = (1 if objective == "pairwise" else swap) / (
                0.01 + abs(scores[i] - scores[j])
            )
    pull = 2 * (weights * expit(scores - scores[:, None])).sum()
    return weights * (np.log2(1 + pull) / pull if pull else 1)


def pair_derivatives(weights, scores):
    """The gradient is numerical, of the logistic loss with the pairs' weights held still."""
    gradient = slopes(lambda s: (weights * np.logaddexp(0, s - s[:, None])).sum(), scores)
    chances = expit(scores - scores[:, None])
    return gradient, ((weights + weights.T) * chances * (1 - chances)).sum(axis=1)


@pytest.mark.parametrize("sizes", [[1, 2, 7, 1, 12, 5], [14], [1, 1, 1]], ids=str)
@pytest.mark.parametrize(
    ("name", "depth"),
    [("lambdamart", 32), ("lambdamart", 3), ("lambdamart", 1), ("pairwise", 13), ("pairwise", 2)],
)
def test_derivatives_match_a_loop_over_pairs(device, name, depth, sizes):
    scores, targets = scored_queries(sizes)
    members = np.stack([scores, 5 - 3 * scores])
    objective = (lambdamart if name == "lambdamart" else pairwise)(depth)
    found = np.array(derivatives_of(device, objective, members, targets))
    for member, own in enumerate(members):
        for rows in queries_of(targets):
            weights = pair_weights(name, own[rows], targets[rows, 0], depth)
            assert_allclose(found[:, member, rows], pair_derivatives(weights, own[rows]), atol=1e-8)


@pytest.mark.parametrize("objective", [lambdamart(8), pairwise(8)], ids=lambda one: one.name)
@pytest.mark.parametrize("spread", [0, 1e-12, 100, 1e6])
def test_tied_and_distant_scores_pull_the_right_way(cpu, objective, spread):
    scores, targets = scored_queries([3000, 5])
    gradient, hessian = derivatives_of(cpu, objective, spread * scores, targets)
    assert np.isfinite(hessian).all() and (hessian >= 0).all() and gradient.any()
    assert (gradient[targets[:, 0] == 3] <= 0).all() and (gradient[targets[:, 0] == 0] >= 0).all()
    assert_allclose(np.bincount(targets[:, 1].astype(int), gradient), 0, atol=1e-8)


def judged_order(name, grades, depth):
    if not grades.any():
        return 1.0
    if name == "map":
        hits = grades > 0
        precisions = hits * np.cumsum(hits) / np.arange(1, len(hits) + 1)
        return precisions[:depth].sum() / min(depth, hits.sum())
    discounts = 1 / np.log2(2 + np.arange(len(grades)))
    found, best = (((2**one - 1) * discounts)[:depth].sum() for one in (grades, -np.sort(-grades)))
    return found / best


@pytest.mark.parametrize("metric", ["ndcg", "ndcg@1", "ndcg@3", "map", "map@1", "map@3"])
def test_metrics_are_weighted_means_over_all_the_orders_of_ties(device, metric):
    scores, targets = scored_queries([1, 6, 2, 5, 6, 3, 4])
    scores, weights = np.round(scores), np.random.default_rng(2).lognormal(size=len(scores))
    targets[targets[:, 1] == 5, 0] = 0
    name, _, depth = metric.partition("@")
    values = []
    for rows in queries_of(targets):
        orders = np.array(list(permutations(rows)))
        orders = orders[(np.diff(scores[orders]) <= 0).all(axis=1)]
        values.append(np.mean([judged_order(name, targets[o, 0], int(depth or 9)) for o in orders]))
    weighted = np.average(values, weights=[weights[rows].mean() for rows in queries_of(targets)])
    assert measured(device, metric, RANKING, scores, targets) == pytest.approx(np.mean(values))
    assert measured(device, metric, RANKING, scores, targets, weights) == pytest.approx(weighted)


def test_metrics_match_scikit_learn(cpu):
    scores, targets = scored_queries([40, 700, 25])
    pairs = [(targets[rows, 0], scores[rows]) for rows in queries_of(targets)]
    for name, k in [("ndcg", None), ("ndcg@10", 10)]:
        expected = np.mean([ndcg_score([2**y - 1], [s.round(1)], k=k) for y, s in pairs])
        assert measured(cpu, name, RANKING, scores.round(1), targets) == pytest.approx(expected)
    expected = np.mean([average_precision_score(y > 0, s) for y, s in pairs])
    assert measured(cpu, "map", RANKING, scores, targets) == pytest.approx(expected)


@each_objective
def test_devices_agree(gpu, objective):
    X, y, qid = searches(90, 8)
    model = GBMRanker(objective=objective, device=gpu.name, n_estimators=2, max_depth=2)
    model.set_params(lambdarank_num_pair_per_sample=4, subsample=0.8, min_child_weight=0.01)
    model.set_params(eval_metric=["map", "ndcg@3"], early_stopping_rounds=2)
    fit_like_cpu(model, X, y, qid=qid, sample_weight=qid % 3)
    assert model.feature_importances_.any()
    X, y, on_device = map(gpu.array, (X, y, qid))
    assert_same_forest(model, variant(model).fit(X, y, qid=on_device, sample_weight=on_device % 3))


@each_objective
def test_the_default_fit_ranks_new_queries_and_survives_saving(objective, tmp_path):
    (X, y, qid), new = searches(400, 30), searches(seed=1)
    model = GBMRanker(objective=objective, device="cpu").fit(X, y, qid=qid)
    assert model.score(*new) > 0.9
    model.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is GBMRanker and copy.get_params() == model.get_params()
        assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.score(*new) == model.score(*new)


@pytest.mark.parametrize(
    "qid", [np.zeros(60), np.arange(60), np.arange(60) % 2], ids=["1", "60", "2"]
)
def test_the_default_fit_takes_any_number_of_queries(qid):
    X, y, _ = searches(60)
    assert GBMRanker(device="cpu").fit(X, y, qid=qid).score(X, y, qid) > 0.85


@each_objective
def test_only_the_grouping_of_qid_matters(objective):
    X, y, qid = searches()
    model = GBMRanker(objective=objective, device="cpu", n_estimators=5).fit(X, y, qid=qid)
    text = [f"query {one:03}" for one in qid]
    for names in (text, np.array(text, object), qid + 2**62, qid / 7 - 3):
        assert_same_forest(model, variant(model).fit(X, y, qid=names))
    order = np.argsort(qid, kind="stable")
    assert model.score(X[order], y[order], qid[order]) == model.score(X, y, qid)


def test_the_order_of_the_rows_does_not_change_the_derivatives(cpu):
    scores, targets = scored_queries([50, 3, 20])
    order = np.argsort(targets[:, 1])
    mixed = np.array(derivatives_of(cpu, lambdamart(8), scores, targets))
    ordered = derivatives_of(cpu, lambdamart(8), scores[order], targets[order])
    assert_allclose(mixed[:, order], ordered, atol=1e-12)


@each_objective
def test_what_a_whole_query_shares_is_not_learnt(objective):
    X, y, qid = searches()
    model = GBMRanker(objective=objective, device="cpu", n_estimators=1, max_depth=1)
    model.fit(np.column_stack([qid % 2, X]), y + 5 * (qid % 2), qid=qid)
    assert model.feature_importances_.argmax() == 1


def test_rows_of_no_weight_are_left_out():
    X, y, qid = searches()
    kept, model = (qid > 4) & (X[:, 1] < 1), GBMRanker(device="cpu", n_estimators=5)
    model.fit(X, y, qid=qid, sample_weight=kept)
    assert_same_forest(model, variant(model).fit(X[kept], y[kept], qid=qid[kept]))
    assert model.score(X, y, qid, kept) == model.score(X[kept], y[kept], qid[kept])


@pytest.mark.parametrize(
    ("settings", "joined"),
    [
        ({"n_estimators": 2}, 1),
        ({"n_estimators": 2}, 5),
        ({"holdout": "last"}, 1),
        ({"validation_fraction": 0.3}, 1),
    ],
)
def test_whole_queries_are_held_out(settings, joined):
    (X, y, queries), seen = searches(300), []

    def spy(y, predicted, qid):
        seen.append(qid)
        return 0.0

    model = GBMRanker(device="cpu", eval_metric=spy, early_stopping_rounds=1, **settings)
    model.fit(X, y, qid=queries, groups=queries // joined if joined > 1 else None)
    assert seen
    for held in seen:
        assert len(held) == np.isin(queries // joined, held // joined).sum() < len(y)


def test_the_history_is_the_score_of_each_stage(cpu):
    (X, y, qid), (new_X, new_y, new_qid) = searches(), searches(200, 9, seed=1)
    model = GBMRanker(device="cpu", n_estimators=4)
    model.fit(X, y, qid=qid, eval_set=[(new_X, new_y)], eval_qid=[new_qid])
    targets = np.column_stack([new_y, new_qid])
    stages = [measured(cpu, "ndcg@10", RANKING, s, targets) for s in model.staged_predict(new_X)]
    assert list(model.evals_result_.values()) == [{"ndcg@10": stages}]
    assert stages[-1] == model.score(new_X, new_y, new_qid)


X, Y, QID = searches(40, 4)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"qid": None}, "give qid"),
        ({}, {"qid": [10, 10, 20]}, "40 rows and qid has 3"),
        ({}, {"qid": np.where(QID, QID, np.nan)}, "qid contains NaN"),
        ({}, {"qid": ["a", None] * 20}, "qid contains None"),
        ({}, {"y": Y + 30}, "from 0 to 31"),
        ({"objective": "pairwise"}, {"y": Y - 1}, "at least 0"),
        ({}, {"y": np.column_stack([Y, Y])}, "one relevance for each row"),
        ({}, {"groups": np.arange(40) % 2}, "parts the rows of a query"),
        ({}, {"eval_set": [(X, Y)]}, r"eval_set\[0\].*eval_qid"),
        ({}, {"eval_set": [(X, Y)], "eval_qid": QID}, "eval_qid must be a list of 1"),
        ({"eval_metric": "ndcg@0"}, {}, "ndcg@0"),
        ({"eval_metric": "rmse"}, {}, "not one of ndcg"),
        ({"objective": "poisson"}, {}, "lambdamart"),
        ({"lambdarank_num_pair_per_sample": 0}, {}, "lambdarank_num_pair_per_sample"),
    ],
)
def test_refusals(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        GBMRanker(n_estimators=1, **settings).fit(X, **{"y": Y, "qid": QID} | arguments)


def test_a_regressor_has_no_ranking_metric():
    with pytest.raises(ValueError, match="'ndcg' is not one of"):
        GBMRegressor(n_estimators=1, eval_metric="ndcg").fit(X, Y)
