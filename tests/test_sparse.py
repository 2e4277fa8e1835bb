"""Sparse matrices: an absent entry is zero, and memory follows the stored ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.checks import assert_same_forest, fit_like_cpu, peak_bytes, variant
from tests.data import base


def mostly_zero(n_rows=400, n_columns=9, seed=0):
    """Few values of both signs and NaN, an empty and a full column, and some empty rows."""
    random = np.random.default_rng(seed)
    X = random.integers(-9, 10, (n_rows, n_columns)) * 1.0
    X[:, :-1] *= random.random((n_rows, n_columns - 1)) < 0.3
    y = X[:, 0] + np.abs(X[:, 2]) + X[:, -1] / 2 + random.normal(size=n_rows)
    X[:, 1], X[::17, 2], X[::31] = 0, np.nan, 0
    return X + 0.0, y


def duplicated(X):
    once = sparse.csr_array(X / 2)
    return sparse.csr_array((once.data.repeat(2), once.indices.repeat(2), 2 * once.indptr), X.shape)


def unsorted(X):
    flipped = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr))


def with_stored_zeros(X):
    table = sparse.csr_array(np.ones(X.shape))
    table.data[:] = X.ravel()
    return table


def with_wide_indices(X):
    table = sparse.csr_array(X)
    table.indices, table.indptr = table.indices.astype("i8"), table.indptr.astype("i8")
    return table


FORMS = {
    name: getattr(sparse, name)
    for kind in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
    for name in (f"{kind}_array", f"{kind}_matrix")
} | {form.__name__: form for form in (duplicated, unsorted, with_stored_zeros, with_wide_indices)}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("form", FORMS)
def test_any_storage(cpu, form):
    X, y = mostly_zero(1000)
    X[:, 0] *= np.random.default_rng(0).random(1000)
    expected, table = cpu.regressor(n_estimators=3).fit(sparse.csr_array(X), y), FORMS[form](X)
    stored = table.nnz
    assert_same_forest(expected, variant(expected).fit(table, y, eval_set=[(table, y)]))
    assert_array_equal(expected.predict(table), expected.predict(X))
    assert table.nnz == stored
    assert_array_equal(table.toarray(), X)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f4", "g"])
def test_number_types_equal_float64(cpu, dtype):
    X, y = mostly_zero()
    table = sparse.csr_array(np.abs(np.nan_to_num(X)).astype(dtype))
    expected = cpu.regressor(n_estimators=2).fit(table.astype(float), y)
    assert_same_forest(expected, variant(expected).fit(table, y))
    assert_array_equal(expected.predict(table), expected.predict(table.toarray()))


@pytest.mark.parametrize("n_columns", [4, 70])
def test_few_values_give_the_dense_model(device, n_columns):
    X, y = mostly_zero(600, n_columns)
    model = device.regressor(n_estimators=2, max_depth=3, min_child_weight=20)
    fit_like_cpu(model, sparse.csr_array(X), y)
    dense = variant(model, device="cpu").fit(X, y)
    assert_array_equal(model.forest_.feature, dense.forest_.feature)
    assert_allclose(model.predict(X), dense.predict(X), rtol=1e-12)
    assert_allclose(model.feature_importances_, dense.feature_importances_)


@pytest.mark.parametrize(("n_rows", "density"), [(4000, 1), (4000, 0.3), (70_000, 0.05)])
def test_many_values_are_learnt_as_well_as_dense(cpu, n_rows, density):
    X = base(n_rows + 5000)[0]
    X *= np.random.default_rng(1).random(X.shape) < density
    y = 3 * X[:, 0] + 2 * np.sin(2 * X[:, 1]) + X[:, 2]
    dense, stored = (
        cpu.regressor(n_estimators=60).fit(form(X[5000:]), y[5000:]).score(X[:5000], y[:5000])
        for form in (np.asarray, sparse.csr_array)
    )
    assert stored > dense - 0.002


@pytest.mark.parametrize("fitted_form", [np.asarray, sparse.csc_array])
def test_dense_and_sparse_rows_are_interchangeable(device, fitted_form):
    (X, y), (X_new, y_new) = mostly_zero(), mostly_zero(100, seed=1)
    X_new[:, 1], weights = 5, np.arange(100) % 3
    tables = X_new, sparse.csr_array(X_new), sparse.csc_array(X_new), pd.DataFrame(X_new)
    model = device.regressor(n_estimators=2, max_depth=3)
    model.fit(fitted_form(X), y, eval_set=[(table, y_new, weights) for table in tables])
    predicted = model.predict(X_new)
    error = np.sqrt(np.average((predicted - y_new) ** 2, weights=weights))
    for table, result in zip(tables, model.evals_result_.values(), strict=True):
        assert_array_equal(model.predict(table), predicted)
        assert_array_equal(model.apply(table), model.apply(X_new))
        assert result["rmse"][-1] == pytest.approx(error, rel=1e-12)


def test_nan_is_missing_and_not_zero(device):
    x = np.array([0, np.nan, 1, -1, np.inf] * 20)
    table, y = sparse.csr_array(x[:, None]), np.arange(100) % 5
    model = device.regressor(n_estimators=1, learning_rate=1, reg_lambda=0, max_depth=4)
    assert_allclose(fit_like_cpu(model, table, y).predict(table), y, atol=1e-9)


def test_a_matrix_with_nothing_stored(device):
    table = sparse.csr_array((10, 3))
    model = device.regressor(n_estimators=2).fit(table, np.arange(10), eval_set=[(table, [0] * 10)])
    assert_array_equal(model.predict(table), 4.5)
    assert_array_equal(model.feature_importances_, [0, 0, 0])


def test_rows_of_weight_zero_are_dropped(device):
    X, y = mostly_zero()
    kept = np.arange(len(y)) % 3 > 0
    X[~kept] += 0.5
    model = device.regressor(n_estimators=2, max_depth=3).fit(sparse.csr_array(X), y, kept)
    assert_same_forest(model, variant(model).fit(sparse.csr_array(X[kept]), y[kept]))


def a_million_columns():
    random, n_rows, n_columns = np.random.default_rng(0), 5000, 10**6
    columns, y = random.integers(0, n_columns - 2, (n_rows, 10)), np.arange(n_rows) % 2
    columns[:, -1] = n_columns - 1 - y
    starts = np.arange(0, columns.size + 1, 10)
    parts = np.ones(columns.size), columns.ravel(), starts
    return sparse.csr_array(parts, (n_rows, n_columns)), y


def test_a_fit_of_a_million_columns(cpu):
    table, y = a_million_columns()
    model = cpu.classifier(n_estimators=2, n_jobs=1)  # each thread has its own histograms
    model.fit(table[:100], y[:100])  # loading kernels does not count
    assert peak_bytes(model.fit, table, y) < 1000 * table.nnz + 32 * table.shape[1]
    assert model.score(table, y) == 1
    assert model.feature_importances_[-2:].sum() == pytest.approx(1)


def test_prediction_takes_no_memory_for_empty_columns(cpu):
    table, y = a_million_columns()
    model = cpu.classifier(n_estimators=2, n_jobs=2).fit(table, y)
    model.predict(table[:100])
    assert peak_bytes(model.predict, table) < 100 * table.nnz
