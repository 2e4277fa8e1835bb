"""Columns are matched by name, and one that is missing or has changed is named."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpugbm import GBMRegressor
from tests.checks import assert_same_forest, variant
from tests.data import mixed, raw_table

COLUMNS, Y = raw_table(2000)
FRAME = pd.DataFrame(COLUMNS)
any_frame = pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture(scope="module")
def model():
    return GBMRegressor(n_estimators=100, device="cpu").fit(FRAME, Y)


def test_a_raw_table_works_as_it_is(model):
    columns, y = raw_table(1000, seed=1)
    assert model.score(pd.DataFrame(columns), y) > 0.93
    assert model.feature_names_in_.tolist() == list(COLUMNS)
    assert model.n_features_in_ == len(COLUMNS)
    assert model.feature_importances_.min() > 0.01


@any_frame
def test_reordered_and_extra_columns(model, frame_of):
    table = frame_of({"extra": [[1]] * len(Y)} | dict(reversed(COLUMNS.items())))
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(one.predict(table), model.predict(FRAME))


@pytest.mark.parametrize(
    "labels", [[2, 0, 1], [0.5, "b", 7], pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])]
)
def test_names_that_are_not_strings(cpu, labels):
    X, y = mixed(100, 3)
    frame, expected = pd.DataFrame(X, columns=labels), cpu.regressor(n_estimators=2).fit(X, y)
    model = variant(expected).fit(frame, y)
    assert_same_forest(expected, model)
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), expected.predict(X))
    assert not hasattr(model, "feature_names_in_")


@any_frame
def test_missing_columns_are_named(model, frame_of):
    with pytest.raises(ValueError, match=r"lacks columns.*'city', 'when'$"):
        model.predict(frame_of({name: COLUMNS[name] for name in ("shop", "member", "adults [n]")}))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame([[1, 2, 3]], columns=["a", "7", "7"]),
        pd.DataFrame([[1, 2, 3]], columns=["a", "7", 7]),
        pa.table([[1], [2], [3]], names=["a", "7", "7"]),
    ],
)
def test_duplicated_columns_are_named(cpu, table):
    with pytest.raises(ValueError, match="'7'"):
        cpu.regressor(n_estimators=1).fit(table, [1.0])


@any_frame
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("adults [n]", "2", r"'adults \[n\]' held numbers in training, but now holds text"),
        ("city", 2, "'city' held text in training, but now holds numbers"),
        ("when", "2024-01-05", "'when' held dates in training, but now holds text"),
        ("when", 1.7e9, "'when' held dates in training, but now holds numbers"),
        ("when", dt.datetime(2024, 1, 5, tzinfo=dt.UTC), "'when' held dates .* time zone"),
        ("member", dt.timedelta(1), "'member' held numbers in training, but now holds durations"),
    ],
)
def test_a_retyped_column_is_named(model, frame_of, name, value, message):
    with pytest.raises(ValueError, match=message):
        model.predict(frame_of(COLUMNS | {name: [value] * len(Y)}))


@any_frame
def test_one_row_at_a_time(model, frame_of):
    """Each of the first rows lacks one value, so that column has no type."""
    for row, expected in enumerate(model.predict(FRAME[:7])):
        one = frame_of({name: [values[row]] for name, values in COLUMNS.items()})
        assert model.predict(one) == expected


@pytest.mark.parametrize("marker", [np.nan, pd.NA, pd.NaT])
def test_any_marker_of_a_missing_value_suits_any_column(model, marker):
    expected = model.predict(pd.DataFrame(dict.fromkeys(COLUMNS, (None,))))
    assert model.predict(pd.DataFrame(dict.fromkeys(COLUMNS, (marker,)))) == expected
    assert model.predict([[marker] * len(COLUMNS)]) == expected


def test_an_array_is_matched_by_position(model):
    assert_array_equal(model.predict(FRAME.to_numpy()), model.predict(FRAME))
    with pytest.raises(ValueError, match="X has 4 features"):
        model.predict(FRAME.to_numpy()[:, 1:])
    with pytest.raises(ValueError, match="'city' held text"):
        model.predict(np.ones((2, 5)))


def test_an_eval_set_is_matched_by_name(cpu):
    eval_set = [(FRAME, Y), (FRAME.iloc[:, ::-1], Y)]
    results = cpu.regressor(n_estimators=2).fit(FRAME, Y, eval_set=eval_set).evals_result_
    assert results["validation_0"] == results["validation_1"]
    with pytest.raises(ValueError, match=r"eval_set\[1\]: X lacks .*'shop'"):
        cpu.regressor(n_estimators=2).fit(FRAME, Y, eval_set=[(FRAME, Y), (FRAME.iloc[:, :4], Y)])


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        (pd.DataFrame({"a": [1.5, "N/A"]}), ValueError, "'a' mixes numbers.*'N/A' at row 1"),
        ([[1.5], ["N/A"]], ValueError, "column 0 mixes numbers.*'N/A' at row 1"),
        (
            pd.DataFrame({"a": [dt.date.min, "soon"]}),
            ValueError,
            "'a' mixes dates.*'soon' at row 1",
        ),
        (pd.DataFrame({"a": [[1], [2]]}), TypeError, "'a' holds collections"),
        (pl.DataFrame({"a": [{"b": 1}, {"b": 2}]}), TypeError, "'a' holds collections"),
        (pa.table({"a": [[1], [2]]}), TypeError, "'a' holds collections"),
        (pd.DataFrame({"a": [1j, 2]}), ValueError, "'a' .*[cC]omplex"),
        (sparse.csr_array([[1j], [2]]), ValueError, "Complex"),
        (pl.LazyFrame({"a": [1, 2]}), TypeError, "collect it first"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (pd.DataFrame({"a": []}), ValueError, "no rows"),
        (pd.DataFrame(index=[0, 1]), ValueError, "0 feature"),
        ("table.csv", ValueError, r"\(rows, features\)"),
    ],
)
def test_bad_tables(cpu, table, error, message):
    with pytest.raises(error, match=message):
        cpu.regressor(n_estimators=1).fit(table, [1.0, 2.0])
