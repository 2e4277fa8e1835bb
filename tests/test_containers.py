"""The same values give the same forest, whatever holds them."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.checks import assert_same_forest, fit_like_cpu, variant
from tests.data import mixed, raw_table

N_ROWS = 240
NAMES = ["ant", "bee", "ćma", "dog", "eel"]
START = dt.datetime(2019, 12, 1)


def objects(values):
    return np.fromiter(values, object)


def replacing(values, marker):
    return [marker if value is None else value for value in values]


def each(convert, values):
    return [None if value is None else convert(value) for value in values]


def chunked(values, encode=lambda chunk: chunk):
    kind = pa.array(values).type
    return pa.chunked_array(
        [encode(pa.array(part, kind)) for part in (values[:2], [], values[2:90], values[90:])]
    )


def in_pandas(dtype):
    return lambda values: pd.Series(values, dtype=dtype)


def in_arrow(kind):
    return lambda values: pa.array(values).cast(kind)


def in_polars(dtype):
    return lambda values: pl.Series(values).cast(dtype)


ANY_KIND = {
    "NumPy objects": objects,
    "NumPy objects with NaN": lambda values: objects(replacing(values, np.nan)),
    "NumPy objects with NA": lambda values: objects(replacing(values, pd.NA)),
    "lists": list,
    "pandas": pd.Series,
    "pandas objects": in_pandas(object),
    "pandas objects with NA": lambda values: pd.Series(replacing(values, pd.NA), dtype=object),
    "pandas on Arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "Polars": pl.Series,
    "Polars in chunks": lambda values: pl.from_arrow(chunked(values), rechunk=False),
    "Polars objects": lambda values: pl.Series(values, dtype=pl.Object),
    "Arrow chunks": chunked,
    "Arrow slice": lambda values: pa.array(values[:5] + values).slice(5),
    "Arrow runs": lambda values: pa.RunEndEncodedArray.from_arrays(
        range(1, len(values) + 1), values
    ),
}
CATEGORICAL = {
    "pandas categorical": in_pandas("category"),
    "Arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "Arrow dictionary with a null": lambda values: pa.array(values).dictionary_encode("encode"),
    "Arrow dictionaries that differ": lambda values: chunked(values, pa.Array.dictionary_encode),
}
# Kind of column -> its value for a small number, and the forms that only it can take.
KINDS = {
    "integers": (
        lambda k: 3 * k,
        {
            "nullable": in_pandas("Int16"),
            "nullable floats": in_pandas("Float32"),
            "pandas sparse": lambda values: pd.Series(values).astype("Sparse[float]"),
            "decimals": lambda values: pd.Series(each(Decimal, values)),
            "Polars Int128": in_polars(pl.Int128),
            "Arrow unsigned": in_arrow(pa.uint64()),
            "Arrow half floats": lambda v: pa.array(np.array(v, "f2"), from_pandas=True),
            "NumPy strings": lambda values: np.array(list(map(str, replacing(values, "nan")))),
            "NumPy strings with blanks": lambda v: np.array(list(map(str, replacing(v, "")))),
        },
    ),
    "fractions": (
        lambda k: k / 10,
        {
            "decimals": lambda values: pd.Series(each(lambda x: Decimal(str(x)), values)),
            "Polars decimals": lambda v: pl.Series(each(lambda x: Decimal(str(x)), v)),
            "decimals, floats and NA": lambda values: objects(
                replacing([Decimal(str(x)) if x in (0.1, 0.7) else x for x in values], pd.NA)
            ),
        },
    ),
    "booleans": (
        lambda k: k % 2 == 0,
        {"nullable": in_pandas("boolean"), "floats": lambda values: np.array(values, float)},
    ),
    "text": (
        lambda k: NAMES[k % 5],
        CATEGORICAL
        | {
            "pandas strings": in_pandas("string[python]"),
            "unused categories": in_pandas(pd.CategoricalDtype(["yak", *NAMES[::-1]], True)),
            "Polars Enum": in_polars(pl.Enum(["yak", *NAMES[::-1]])),
            "Polars Categorical": in_polars(pl.Categorical),
            "Arrow views": lambda values: pa.array(values, pa.string_view()),
            "Arrow large strings": in_arrow(pa.large_string()),
            "Arrow bytes": in_arrow(pa.binary()),
            "NumPy strings": lambda values: np.array(replacing(values, "")),
            "NumPy bytes": lambda values: np.char.encode(replacing(values, "")),
            "NumPy StringDType": lambda v: np.array(v, np.dtypes.StringDType(na_object=None)),
            "bytes objects": lambda values: objects(each(str.encode, values)),
        },
    ),
    "dates": (
        lambda k: START.date() + dt.timedelta(days=37 * k),
        CATEGORICAL
        | {
            "NumPy days": lambda values: np.array(values, "M8[D]"),
            "NumPy big-endian": lambda values: np.array(values, "M8[s]").astype(">M8[s]"),
            "NumPy in tens": lambda values: np.array(values, "M8[10s]"),
            "pandas timestamps": lambda values: pd.Series(pd.to_datetime(values)),
            "pandas periods": lambda values: pd.Series(pd.to_datetime(values).to_period("D")),
            "period objects": lambda values: objects(pd.to_datetime(values).to_period("D")),
            "Arrow date64": in_arrow(pa.date64()),
        },
    ),
    "timestamps": (
        lambda k: START + dt.timedelta(hours=1007 * k, milliseconds=k),
        {
            "NumPy ms": lambda values: np.array(values, "M8[ms]"),
            "NumPy ns": lambda values: np.array(values, "M8[ns]"),
            "NumPy scalars": lambda values: objects(np.array(values, "M8[us]")),
            "pandas ms": in_pandas("M8[ms]"),
            "Polars ns": in_polars(pl.Datetime("ns")),
            "a date among them": lambda v: objects(x.date() if x == START else x for x in v),
        },
    ),
    "times": (lambda k: dt.time(k, k), {"Arrow seconds": in_arrow(pa.time32("s"))}),
    "durations": (
        lambda k: dt.timedelta(minutes=90 * (k - 4)),
        {
            "NumPy minutes": lambda values: np.array(values, "m8[m]"),
            "Polars ms": in_polars(pl.Duration("ms")),
        },
    ),
}


def table_of(column):
    if isinstance(column, list):
        return [[value] for value in column]
    if isinstance(column, np.ndarray):
        return column[:, None]
    if isinstance(column, pd.Series | pl.Series):
        return column.rename("x").to_frame()
    return pa.table({"x": column})


@pytest.mark.parametrize(
    ("kind", "form"), [(kind, form) for kind in KINDS for form in ANY_KIND | KINDS[kind][1]]
)
def test_a_column_in_any_form(cpu, kind, form):
    value_of, own_forms = KINDS[kind]
    numbers = np.arange(N_ROWS) % 13
    values = [None if k == 12 else value_of(k) for k in numbers.tolist()]
    y = np.sin(numbers) + numbers / 5
    plain, table = table_of(pa.array(values)), table_of((ANY_KIND | own_forms)[form](values))
    expected = cpu.regressor(n_estimators=2).fit(plain, y)
    model = variant(expected).fit(table, y)
    assert_same_forest(expected, model)
    predicted = expected.predict(plain)
    assert len(set(predicted)) > 2
    assert_array_equal(expected.predict(table), predicted)
    assert_array_equal(model.predict(plain), predicted)


TABLES = {
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas with an odd index": lambda columns: pd.DataFrame(columns, ["a", 3, 3] * (N_ROWS // 3)),
    "Polars": pl.DataFrame,
    "Arrow": pa.table,
    "Arrow batch": pa.record_batch,
    "objects": lambda columns: pd.DataFrame(columns).to_numpy(),
    "lists": lambda columns: list(zip(*columns.values(), strict=True)),
    "records": lambda columns: pd.DataFrame(columns).to_records(index=False),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_whole_table_in_any_form(cpu, form):
    columns, y = raw_table(N_ROWS)
    expected = cpu.regressor(n_estimators=5).fit(pa.table(columns), y)
    model = variant(expected).fit(table := TABLES[form](columns), y)
    assert_same_forest(expected, model)
    assert_array_equal(expected.predict(table), expected.predict(pa.table(columns)))
    assert model.feature_importances_.shape == (len(columns),)


def test_a_raw_table_on_any_device(device):
    columns, y = raw_table(600)
    frame, labels = pd.DataFrame(columns), np.array(NAMES)[y.argsort().argsort() // 200]
    model = device.classifier(n_estimators=2, max_depth=4)
    fit_like_cpu(model, frame, labels, eval_set=[(frame[:100], labels[:100])])
    probabilities = model.predict_proba(frame)
    assert_array_equal(model.set_params(device="cpu").predict_proba(frame), probabilities)
    assert model.score(frame, labels) > 0.7


def test_intervals_from_cut_are_categories(cpu):
    x = np.linspace(0, 1, 200)
    frame, y = pd.DataFrame({"band": pd.cut(x, 4)}), pd.cut(x, 4).codes % 2
    model = cpu.classifier(n_estimators=1, max_depth=1).fit(frame, y)
    assert_same_forest(model, variant(model).fit(frame.astype(str), y))
    assert model.score(frame[::-1], y[::-1]) == 1


@pytest.mark.parametrize(
    "empty",
    [
        pa.nulls(50),
        pa.nulls(50, pa.string()),
        pa.nulls(50, pa.timestamp("us", "UTC")),
        pl.Series([None] * 50),
        pd.Series([None] * 50, dtype="category"),
        pd.Series([pd.NA] * 50, dtype="Int64"),
        pd.Series([pd.NaT] * 50),
    ],
)
def test_a_column_with_no_values_is_ignored(cpu, empty):
    model = cpu.regressor(n_estimators=1).fit(table_of(empty), np.arange(50))
    assert_array_equal(model.predict(table_of(empty)), 24.5)


class Tensor:
    """All that the DLPack protocol asks of an array."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_dlpack_tensors(device):
    X, y = mixed(200, 3, n_classes=2)
    data = X.astype("f4")[:, ::-1], y, 1.0 + y
    expected = device.classifier(n_estimators=1, max_depth=2).fit(*data)
    for place in (np.asarray, device.array) if device.kind == "cuda" else (np.asarray,):
        tensors = [Tensor(place(array)) for array in data]
        model = variant(expected).fit(*tensors)
        assert_same_forest(expected, model)
        assert model.predict(tensors[0]).tolist() == expected.predict(data[0]).tolist()
        assert model.score(*tensors) == expected.score(*data)


@pytest.mark.parametrize(
    "vector",
    [pd.Series, in_pandas("category"), pl.Series, pa.array, chunked, tuple],
)
def test_targets_weights_and_groups_in_any_form(cpu, vector):
    X, y = mixed(200, 2, n_classes=3)
    labels, weights, groups = [NAMES[k] for k in y], (1 + y).tolist(), NAMES * 40
    expected = cpu.classifier(n_estimators=3, early_stopping_rounds=2)
    expected.fit(X, labels, weights, groups=groups)
    model = variant(expected).fit(X, vector(labels), vector(weights), groups=vector(groups))
    assert_same_forest(expected, model)
    assert model.classes_.tolist() == NAMES[:3]
    assert model.score(X, vector(labels), vector(weights)) == expected.score(X, labels, weights)


def test_a_table_is_not_changed(cpu):
    columns, y = raw_table(N_ROWS)
    frame = pd.DataFrame(columns).astype({"city": "category"})
    cells, before = frame.to_numpy(), frame.copy()
    for table in (frame, cells):
        cpu.regressor(n_estimators=1).fit(table, y, np.arange(N_ROWS) % 3).predict(table)
    pd.testing.assert_frame_equal(frame, before)
    assert repr(cells.tolist()) == repr(before.to_numpy().tolist())
