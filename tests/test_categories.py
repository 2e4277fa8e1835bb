"""Categories of modest cardinality, which are split into sets."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpugbm.backends.cpu import grow
from gpugbm.maths.categories import DISCOUNT, MAX_SET_LEVELS
from tests.checks import assert_same_forest, fit_like_cpu, variant

STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "reg_lambda": 0}
CODES = np.column_stack([np.arange(200.0) % 7, 10 + 10 * (np.arange(200) % 4)])
Y = np.isin(CODES[:, 1], [10, 30]) + CODES[:, 0] / 70


def text(values):
    return pd.DataFrame({"x": values})


@pytest.mark.parametrize("seed", range(4))
def test_a_split_is_the_best_of_all_subsets(device, seed):
    random, levels = np.random.default_rng(seed), np.arange(8)
    codes = random.permutation(levels.repeat(random.integers(200, 400, 8)))
    y = random.permutation(levels**1.5)[codes] + random.normal(size=len(codes))

    def gain(subset):
        left = np.isin(codes, subset)
        return sum((y[side] - y.mean()).sum() ** 2 / side.sum() for side in (left, ~left))

    best = max((one for size in range(1, 5) for one in combinations(levels, size)), key=gain)
    X, left = text(np.array([None, *"abcdefg"])[codes]), np.isin(codes, best)
    model = fit_like_cpu(device.regressor(**STUMP), X, y)
    assert_allclose(model.predict(X), np.where(left, y[left].mean(), y[~left].mean()))
    assert model.forest_.gain[0] == pytest.approx(gain(best) / (1 + 6 * DISCOUNT), rel=1e-4)


@pytest.mark.parametrize("n_levels", [2, 31, 32, 33, MAX_SET_LEVELS, MAX_SET_LEVELS + 1])
@pytest.mark.parametrize("max_bin", [2, 255])
def test_one_split_parts_any_two_sets(device, n_levels, max_bin):
    codes = np.arange(20 * n_levels) % n_levels
    X, y = text([f"{code:02}" for code in codes]), codes % 2
    assert fit_like_cpu(device.classifier(**STUMP, max_bin=max_bin), X, y).score(X, y) == 1


def test_another_order_or_subset_of_the_categories(cpu):
    values = np.array([*"abcd"] * 50)
    model = cpu.regressor(n_estimators=3).fit(text(pd.Categorical(values)), np.arange(200) % 4)
    expected = model.predict(text([*"abcd"]))
    assert (np.diff(expected) > 0).all()
    assert_array_equal(model.predict(text(pd.Categorical([*"abcd"], [*"dzcba"]))), expected)
    assert_array_equal(model.predict(text(pd.Categorical([*"db"]))), expected[[3, 1]])


@pytest.mark.parametrize(("known", "expected"), [(["a", "b", None], 2), (["a", "b", "b"], 1.5)])
def test_an_unseen_category_is_missing_or_else_follows_the_majority(device, known, expected):
    model = device.regressor(**STUMP | {"max_depth": 1 + (None in known)})
    model.fit(text(known * 30), np.arange(90) % 3)
    assert_allclose(model.predict(text(["new", None, "a"])), [expected, expected, 0], atol=1e-9)


def test_numbered_categories_given_as_a_plain_array(cpu):
    frame = pd.DataFrame(CODES).astype({1: int}).astype({1: "category"})
    model = cpu.regressor(n_estimators=3, max_depth=1).fit(frame, Y)
    assert model.forest_.right_categories[0] != 0
    for table in (CODES, CODES.astype(int), CODES.astype("f4"), sparse.csr_array(CODES)):
        assert_array_equal(model.predict(table), model.predict(frame))


def test_codes_too_large_for_floats_stay_apart(cpu):
    X, y = text(pd.array([2**60, 2**60 + 1, None] * 20, "Int64")), np.arange(60) % 3
    assert cpu.classifier(n_estimators=3, categorical_features=["x"]).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("marks", [["b"], [1], [False, True], np.array([1]), pd.Index(["b"])])
def test_marks_by_name_position_or_mask(cpu, marks):
    frame = pd.DataFrame(CODES, columns=["a", "b"])
    expected = cpu.regressor(n_estimators=2).fit(frame.astype({"b": "category"}), Y)
    assert_same_forest(expected, variant(expected, categorical_features=marks).fit(frame, Y))


@pytest.mark.parametrize("n_levels", [4, 90])
def test_marks_on_an_array_that_is_on_the_device(device, n_levels):
    X = np.column_stack([np.arange(900.0) % 7, np.arange(900) % n_levels - 2])
    y, weights = X[:, 1] % 2 + X[:, 0] / 70, np.arange(900) % 11 > 0
    X[::50, 1] = np.nan
    expected = device.regressor(n_estimators=2, max_depth=2, categorical_features=[1])
    fit_like_cpu(expected, X, y, weights, [(X, y)])
    table, *labels = map(device.array, (X, y, weights))
    model = variant(expected).fit(table, *labels, [(table, labels[0])])
    assert_same_forest(expected, model)
    assert model.evals_result_ == expected.evals_result_
    assert isinstance(predicted := model.predict(table), device.xp.ndarray)
    assert predicted.tolist() == expected.predict(X).tolist()


def test_a_marked_column_may_mix_numbers_and_text(cpu):
    X, y = text([7, "7b", 7.5, None] * 20), np.arange(80) % 4
    model = cpu.classifier(n_estimators=5, categorical_features=["x"]).fit(X, y)
    assert [model.predict(X[row : row + 1])[0] for row in range(4)] == [0, 1, 2, 3]


def test_rows_of_weight_zero_bring_no_categories(cpu):
    X, y = text([*"abcz"] * 30), np.arange(120) % 4
    model = cpu.regressor(n_estimators=2).fit(X, y, y != 1)
    assert_same_forest(model, variant(model).fit(X[y != 1], y[y != 1]))


@pytest.mark.parametrize(
    ("table", "marks", "message"),
    [
        (CODES, [2], "has 2, which is not a column"),
        (CODES, [-1], "has -1, which is not a column"),
        (CODES, ["b"], "has 'b', which is not a column"),
        (text(Y), ["b"], "has 'b', which is not a column"),
        (CODES, [True], "as a mask, needs 2 entries"),
        (sparse.csr_array(CODES), [1], "sparse"),
        (text(np.arange(200).astype("M8[s]")), ["x"], "'x' holds dates"),
    ],
)
def test_bad_marks(cpu, table, marks, message):
    with pytest.raises(ValueError, match=message):
        cpu.regressor(n_estimators=1, categorical_features=marks).fit(table, Y)


@pytest.mark.parametrize("garbage", [-(2**62), 2**62])
def test_the_search_reads_no_stale_scratch(cpu, monkeypatch, garbage):
    """With no numeric feature, no lane of the queue is ever filled."""
    X, y = text([*"abcd"] * 10), np.arange(40) % 4
    expected = cpu.regressor(n_estimators=3).fit(X, y)
    monkeypatch.setattr(grow, "aligned_empty", lambda shape, dtype: np.full(shape, garbage, dtype))
    assert_same_forest(expected, variant(expected).fit(X, y))
