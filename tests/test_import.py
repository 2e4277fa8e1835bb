"""Other libraries' models and parameter names. Each library is the oracle for its own models."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from gpugbm import GBMClassifier, GBMRegressor, from_lightgbm, from_sklearn, from_xgboost, load
from gpugbm.formats.imports import assembly
from gpugbm.params.peers import OUR_NAMES

RNG = np.random.default_rng(0)
N = 1200
NUMBERS = RNG.normal(size=(N, 3)) * (RNG.random((N, 3)) > 0.2)
FEW, MANY = RNG.integers(0, 5, N), RNG.integers(0, 150, N)
Y = np.sin(3 * NUMBERS).sum(axis=1) + 2 * (NUMBERS[:, 0] == 0) + np.sin(2 * FEW) + np.sin(MANY)
FRAME = pd.DataFrame(NUMBERS, columns=["a", "b", "c"]).assign(
    few=pd.Categorical.from_codes(FEW, [30, 4, 100, -1, 7]),
    many=pd.Categorical([f"é{code}" for code in MANY]),
)
FRAME = FRAME.mask(RNG.random(FRAME.shape) < 0.05)
CODED = np.column_stack([NUMBERS, FEW, MANY])
POSITIVE, TWO, THREE = np.exp(Y / 2), (Y > 0).astype(int), np.digitize(Y, [-1, 1])
SEVERAL = np.column_stack([Y, NUMBERS[:, :2]])
WORDS = np.array(["low", "mid", "high"])


@pytest.fixture
def xgboost():
    return pytest.importorskip("xgboost")


@pytest.fixture
def lightgbm():
    return pytest.importorskip("lightgbm")


@pytest.fixture
def check(tmp_path):
    def check(ours, theirs, X):
        ours.save(tmp_path / "model.gbm")
        ours = load(tmp_path / "model.gbm")
        if hasattr(theirs, "predict_proba") and hasattr(ours, "classes_"):
            assert_array_equal(ours.predict(X), theirs.predict(X))
        found, expected = (getattr(one, "predict_proba", one.predict)(X) for one in (ours, theirs))
        assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
        forest = ours.forest_
        splits = np.flatnonzero(forest.left >= 0)
        firsts = np.repeat(forest.tree_starts[:-1], np.diff(forest.tree_starts)) + forest.left
        below = forest.cover[firsts[splits]] + forest.cover[firsts[splits] + 1]
        assert (forest.cover > 0).all()
        assert_allclose(below, forest.cover[splits], rtol=1e-4)
        return ours

    return check


def near_thresholds(model):
    """Rows of values on and beside each threshold, in both precisions."""
    cuts = model.forest_.threshold
    cuts = np.r_[cuts[np.abs(cuts) < 1e30], 1e-35, -1e-35]
    cuts = [cuts, cuts.astype(np.float32)]
    beside = [np.nextafter(one, one.dtype.type(end)) for one in cuts for end in (-np.inf, np.inf)]
    values = np.concatenate([*cuts, *beside, np.full(20, np.nan), np.zeros(20)])
    return np.random.default_rng(1).choice(values, (20_000, 3))


def assert_same_leaves(ours, theirs):
    """The numbers differ, but they group the rows alike."""
    for one, other in zip(ours.T, theirs.T, strict=True):
        assert len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


XGBOOST = {"n_estimators": 5, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}
VECTORS = {"multi_strategy": "multi_output_tree"}


@pytest.mark.parametrize(
    ("kind", "parameters", "y"),
    [
        ("Regressor", {}, Y),
        ("Regressor", {"gamma": 1e9}, Y),
        ("Regressor", {"booster": "dart", "rate_drop": 0.5}, Y),
        ("Regressor", {}, SEVERAL),
        ("Regressor", VECTORS, SEVERAL),
        ("Regressor", {"objective": "reg:quantileerror", "quantile_alpha": 0.2}, Y),
        ("Regressor", {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5]}, Y),
        *[
            ("Regressor", {"objective": objective}, POSITIVE)
            for objective in [
                "reg:absoluteerror",
                "reg:pseudohubererror",
                "reg:squaredlogerror",
                "count:poisson",
                "reg:gamma",
                "reg:tweedie",
                "survival:cox",
            ]
        ],
        *[
            ("Regressor", {"objective": objective}, TWO)
            for objective in ("reg:logistic", "binary:logistic", "binary:logitraw")
        ],
        ("Classifier", {}, TWO),
        ("Classifier", {"num_parallel_tree": 2, "subsample": 0.7}, THREE),
        ("Classifier", VECTORS, THREE),
        ("Classifier", {}, SEVERAL > 0),
    ],
)
def test_xgboost(xgboost, check, kind, parameters, y):
    theirs = getattr(xgboost, f"XGB{kind}")(**XGBOOST | parameters).fit(FRAME, y)
    assert list(check(from_xgboost(theirs), theirs, FRAME).feature_names_in_) == list(FRAME)


def test_xgboost_leaves_gains_and_pruned_nodes(xgboost, check):
    theirs = xgboost.XGBRegressor(n_estimators=5, tree_method="exact", gamma=20, n_jobs=1)
    ours = from_xgboost(theirs.fit(NUMBERS, Y))
    rows = near_thresholds(ours)
    assert_same_leaves(check(ours, theirs, rows).apply(rows), theirs.apply(rows))
    gains = np.array([*theirs.get_booster().get_score(importance_type="total_gain").values()])
    assert_allclose(ours.feature_importances_, gains / gains.sum(), rtol=1e-5)


def test_xgboost_boosters_and_best_iteration(xgboost, check):
    theirs = xgboost.XGBRegressor(early_stopping_rounds=2, learning_rate=1, n_jobs=1)
    theirs.fit(NUMBERS[:600], Y[:600], eval_set=[(NUMBERS[600:], Y[600:])], verbose=False)
    assert check(from_xgboost(theirs), theirs, NUMBERS).best_iteration_ == theirs.best_iteration
    bounds = {"label_lower_bound": POSITIVE, "label_upper_bound": 2 * POSITIVE}
    data = xgboost.DMatrix(NUMBERS, TWO, qid=np.arange(N) // 10, **bounds)
    for objective in ("survival:aft", "rank:ndcg", "rank:pairwise"):
        booster = xgboost.train({"objective": objective, "nthread": 1}, data, 3)
        found = from_xgboost(booster).predict(NUMBERS)
        assert_allclose(found, booster.predict(data), rtol=1e-5, atol=1e-5)
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 2, "nthread": 1}, data, 3)
    assert_allclose(from_xgboost(booster).predict_proba(NUMBERS), booster.predict(data), atol=1e-5)


def test_xgboost_with_a_number_as_missing(xgboost, check):
    theirs = xgboost.XGBRegressor(**XGBOOST).fit(sparse.csr_matrix(NUMBERS), Y)
    check(from_xgboost(theirs, missing=0), theirs, sparse.csr_matrix(NUMBERS))
    marked = np.where(NUMBERS == 0, 0.1, NUMBERS)
    theirs = xgboost.XGBRegressor(**XGBOOST, missing=0.1).fit(marked, Y)
    check(from_xgboost(theirs), theirs, marked)


def test_xgboost_codes_need_their_categories(xgboost, check):
    theirs = xgboost.XGBRegressor(**XGBOOST, feature_types=list("qqqcc")).fit(CODED, Y)
    with pytest.raises(ValueError, match=r"categories=\{[34]: "):
        from_xgboost(theirs)
    check(from_xgboost(theirs, categories={3: range(5), 4: range(150)}), theirs, CODED)


@pytest.mark.parametrize(
    ("name", "value"), [("booster", "gblinear"), ("objective", "binary:hinge")]
)
def test_xgboost_refusals(xgboost, name, value):
    with pytest.raises(ValueError, match=value):
        from_xgboost(xgboost.XGBClassifier(n_estimators=1, **{name: value}).fit(NUMBERS, TWO))


LIGHTGBM = {"n_estimators": 5, "n_jobs": 1, "verbose": -1, "min_data_per_group": 2, "cat_smooth": 1}


@pytest.mark.parametrize(
    ("kind", "parameters", "y"),
    [
        ("Regressor", {"min_split_gain": 1e9}, Y),
        ("Regressor", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}, Y),
        ("Regressor", {"zero_as_missing": True}, Y),
        ("Regressor", {"use_missing": False}, Y),
        ("Regressor", {"objective": "cross_entropy"}, TWO),
        ("Regressor", {"objective": lambda y, score: (score - y, np.ones_like(y))}, Y),
        *[
            ("Regressor", {"objective": objective}, POSITIVE)
            for objective in [
                "l2",
                "l1",
                "huber",
                "fair",
                "mape",
                "quantile",
                "poisson",
                "gamma",
                "tweedie",
            ]
        ],
        ("Classifier", {"sigmoid": 0.7}, WORDS[TWO]),
        ("Classifier", {}, WORDS[THREE]),
        ("Classifier", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}, THREE),
    ],
)
def test_lightgbm(lightgbm, check, kind, parameters, y):
    theirs = getattr(lightgbm, f"LGBM{kind}")(**LIGHTGBM | parameters).fit(FRAME, y)
    unseen = FRAME.assign(many=FRAME["many"].cat.rename_categories({"é1": "new"}))
    check(from_lightgbm(theirs), theirs, unseen)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_lightgbm_leaves_and_covers(lightgbm, check, zero_as_missing):
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM, zero_as_missing=zero_as_missing).fit(NUMBERS, Y)
    rows = near_thresholds(from_lightgbm(theirs))
    ours = check(from_lightgbm(theirs), theirs, rows)
    if not zero_as_missing:
        assert_same_leaves(ours.apply(rows), theirs.predict(rows, pred_leaf=True))
    expected_value = theirs.predict(rows[:1], pred_contrib=True)[0, -1]
    assert ours.forest_.value @ ours.forest_.cover / N == pytest.approx(expected_value)


def test_lightgbm_codes_names_and_ordered_categories(lightgbm, check):
    ranker = lightgbm.LGBMRanker(**LIGHTGBM)
    ranker.fit(CODED, THREE, group=[10] * (N // 10), categorical_feature=[3, 4])
    check(from_lightgbm(ranker.booster_), ranker, CODED + [0, 0, 0, -1, 1] * TWO[:, None])
    X = FRAME.assign(few=FRAME["few"].cat.as_ordered()).rename(columns={"a": "a a"})
    theirs = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, Y)
    with pytest.raises(ValueError, match="categories="):
        from_lightgbm(theirs)
    levels = {name: X[name].cat.categories for name in ("few", "many")}
    check(from_lightgbm(theirs, feature_names=X.columns, categories=levels), theirs, X)


def test_lightgbm_best_iteration(lightgbm, check):
    data = lightgbm.Dataset(NUMBERS[:600], Y[:600])
    settings = {"learning_rate": 1, "early_stopping_round": 2, "verbose": -1, "num_threads": 1}
    watched = [data.create_valid(NUMBERS[600:], Y[600:])]
    theirs = lightgbm.train(settings, data, valid_sets=watched, keep_training_booster=True)
    assert check(from_lightgbm(theirs), theirs, NUMBERS).forest_.n_rounds == theirs.best_iteration


@pytest.mark.parametrize(
    "parameters",
    [
        {"linear_tree": True},
        {"reg_sqrt": True},
        {"zero_as_missing": True},
        {"objective": "cross_entropy_lambda"},
    ],
)
def test_lightgbm_refusals(lightgbm, parameters, monkeypatch):
    monkeypatch.setattr(assembly, "_MOST_COPIED_NODES", 10)
    with pytest.raises(ValueError, match=next(iter(parameters))):
        from_lightgbm(lightgbm.LGBMRegressor(**LIGHTGBM | parameters).fit(NUMBERS, TWO))


@pytest.mark.parametrize(
    ("theirs", "X", "y"),
    [
        (ensemble.HistGradientBoostingRegressor(max_iter=5), FRAME, Y),
        (ensemble.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), NUMBERS, POSITIVE),
        (
            ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.2, max_iter=2),
            CODED,
            Y,
        ),
        (ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features=[4]), CODED, TWO),
        (ensemble.HistGradientBoostingClassifier(max_iter=3), FRAME, WORDS[THREE]),
        (ensemble.GradientBoostingRegressor(n_estimators=5, loss="huber"), NUMBERS, Y),
        (ensemble.GradientBoostingRegressor(n_estimators=5, init="zero"), NUMBERS, Y),
        (ensemble.GradientBoostingClassifier(n_estimators=5, loss="exponential"), NUMBERS, TWO),
        (ensemble.GradientBoostingClassifier(n_estimators=3), NUMBERS, WORDS[THREE]),
        (ensemble.RandomForestRegressor(3), FRAME[["a", "b"]], SEVERAL),
        (ensemble.RandomForestClassifier(3), NUMBERS, WORDS[THREE]),
        (ensemble.ExtraTreesClassifier(3), NUMBERS, TWO),
        (DecisionTreeRegressor(), NUMBERS, np.ones(N)),
    ],
)
def test_sklearn(check, theirs, X, y):
    check(from_sklearn(theirs.set_params(random_state=0).fit(X, y)), theirs, X)


@pytest.mark.parametrize("kind", [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor])
def test_sklearn_leaves_follow_its_float32_cast(check, kind):
    theirs = kind(3, max_depth=5, random_state=0).fit(FRAME[["a", "b", "c"]].to_numpy(), Y)
    rows = near_thresholds(from_sklearn(theirs))
    assert_same_leaves(check(from_sklearn(theirs), theirs, rows).apply(rows), theirs.apply(rows))


def test_training_continues_from_an_imported_model():
    theirs = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(FRAME, Y)
    more = GBMRegressor(n_estimators=3).fit(FRAME, Y, init_model=from_sklearn(theirs))
    assert more.score(FRAME, Y) > theirs.score(FRAME, Y)


def test_refusals_of_other_things():
    for convert in (from_sklearn, from_xgboost, from_lightgbm):
        with pytest.raises(TypeError, match="Ridge"):
            convert(Ridge())
    with pytest.raises(NotFittedError):
        from_sklearn(DecisionTreeRegressor())
    with pytest.raises(ValueError, match="init=Ridge"):
        from_sklearn(ensemble.GradientBoostingRegressor(n_estimators=1, init=Ridge()).fit(CODED, Y))
    with pytest.raises(ValueError, match="several targets"):
        from_sklearn(ensemble.RandomForestClassifier(1).fit(CODED, SEVERAL > 0))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("num_leaves", "max_leaves"), ("iterations", "n_estimators"), ("verbose", "callbacks")],
)
def test_a_peers_parameter_is_answered_with_ours(theirs, ours):
    with pytest.raises(TypeError, match=f"{theirs} .* use {ours}"):
        GBMRegressor(**{theirs: 1})
    with pytest.raises(ValueError, match=f"{theirs} .* use {ours}"):
        GBMClassifier().set_params(**{theirs: 1})


def test_signatures_and_subclasses_are_untouched():
    class Own(GBMRegressor):
        def __init__(self, eta=0.1):
            self.eta = eta

    assert clone(Own(eta=0.3)).set_params(eta=0.2).eta == 0.2
    model = pickle.loads(pickle.dumps(clone(GBMRegressor(max_leaves=9))))
    assert model.get_params().keys() == inspect.signature(GBMRegressor).parameters.keys()
    with pytest.raises(TypeError, match="unexpected keyword argument 'nonsense'"):
        GBMRegressor(nonsense=1)


def test_the_table_in_the_docs_agrees_with_the_errors():
    page = (Path(__file__).parents[1] / "docs" / "migrating.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \|(.*)", page.split("\n## ")[1], re.MULTILINE)
    assert rows
    for ours, cells in rows:
        assert {OUR_NAMES.get(name, name) for name in re.findall(r"`(\w+)`", cells)} <= {ours}


@pytest.mark.parametrize("levels", [[False, True], pd.IntervalIndex.from_breaks([0, 1, 2])])
def test_categories_that_are_not_text_or_numbers(levels):
    X, y = pd.DataFrame({"c": pd.Categorical.from_codes([0, 1] * 50, levels)}), [0, 10] * 50
    theirs = ensemble.HistGradientBoostingRegressor(max_iter=5).fit(X, y)
    assert np.ptp(theirs.predict(X)) > 1
    for rows in (X, X[:2]):
        assert_allclose(from_sklearn(theirs).predict(rows), theirs.predict(rows))
