"""Input just past each limit in docs/limits.md is refused under caps on memory and time."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks.capped import STATUS, capped
from gpugbm import Dataset, GBMClassifier, GBMRegressor, cv
from gpugbm.params import MAX_CLASSES, MAX_COLUMNS, MAX_DEPTH, MAX_ROWS

pytestmark = [
    pytest.mark.skipif(not STATUS.exists(), reason="the caps need Linux"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]

X = np.random.default_rng(0).normal(size=(50, 2))
Y = X[:, 0]


def endless(*shape):
    return np.broadcast_to(np.float32(1), shape)


@cache
def fitted():
    return GBMRegressor(n_estimators=1, device="cpu").fit(X, Y)


def refusal(action):
    fault = capped(action, mebibytes=256, seconds=3).fault
    assert fault is not None and fault.startswith("ValueError"), fault
    return fault


TOO_LARGE = {
    "dense rows": (lambda: endless(MAX_ROWS + 1, 2), f"{MAX_ROWS:,}"),
    "float16 rows": (lambda: np.broadcast_to(np.float16(1), (MAX_ROWS + 1, 2)), f"{MAX_ROWS:,}"),
    "sparse rows": (lambda: sparse.coo_array((MAX_ROWS + 1, 2)), f"{MAX_ROWS:,}"),
    "frame rows": (lambda: pd.DataFrame(endless(MAX_ROWS + 1, 2), copy=False), f"{MAX_ROWS:,}"),
    "dense columns": (lambda: endless(2, MAX_COLUMNS + 1), f"{MAX_COLUMNS:,}"),
    "sparse columns": (lambda: sparse.csr_array((2, MAX_COLUMNS + 1)), f"{MAX_COLUMNS:,}"),
}
USES = {
    "fit": lambda table: GBMRegressor().fit(table, endless(table.shape[0])),
    "watch": lambda table: GBMRegressor().fit(X, Y, eval_set=[(table, endless(table.shape[0]))]),
    "dataset": lambda table: Dataset(table, endless(table.shape[0])),
    "cv": lambda table: cv(GBMRegressor(n_estimators=1), table, endless(table.shape[0])),
    "predict": lambda table: fitted().predict(table),
    "explain": lambda table: fitted().shap_values(table),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("case", TOO_LARGE)
def test_too_many_rows_or_columns(case, use):
    fitted()
    make, limit = TOO_LARGE[case]
    assert limit in refusal(lambda: USES[use](make()))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    ("make_labels", "message"),
    [
        (lambda: np.arange(10 * (MAX_CLASSES + 1)) // 10, "8,193 classes, and the limit is 8,192"),
        (lambda: np.arange(50_000).astype(str).astype(object), "the limit is 8,192"),
        (lambda: np.arange(MAX_CLASSES), "like a column of IDs"),
    ],
    ids=["classes", "many IDs", "IDs within the limit"],
)
def test_too_many_classes(make_labels, message, class_weight):
    model, y = GBMClassifier(class_weight=class_weight, device="cpu"), make_labels()
    assert message in refusal(lambda: model.fit(endless(len(y), 2), y))


def test_many_classes_with_two_rows_each_are_not_ids():
    y = np.arange(600) // 2
    model = GBMClassifier(n_estimators=1, max_depth=1, device="cpu").fit(y[:, None], y)
    assert len(model.classes_) == 300


@pytest.mark.parametrize("kind", [GBMRegressor, GBMClassifier])
def test_too_many_targets(kind):
    y = endless(10**6, MAX_CLASSES + 1)
    assert "the limit is 8,192" in refusal(lambda: kind().fit(endless(len(y), 2), y))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_estimators": 10**7 + 1}, "to 10,000,000"),
        ({"max_depth": MAX_DEPTH + 1}, "from 0 to 64"),
        ({"max_leaves": 2**20 + 1}, "to 1,048,576"),
        ({"max_bin": 4097}, "to 4,096"),
        ({"objective": "quantile", "quantile": np.linspace(0.1, 0.9, MAX_CLASSES + 1)}, "is 8,192"),
    ],
    ids=["rounds", "depth", "leaves", "bins", "quantiles"],
)
def test_a_parameter_past_its_limit(parameters, message):
    model = GBMRegressor(**parameters)
    assert message in refusal(lambda: model.fit(endless(10**8, 2), endless(10**8)))


@pytest.mark.parametrize("size", [{"max_depth": MAX_DEPTH}, {"max_leaves": 2**20}], ids=str)
def test_parameters_at_their_limits_cost_only_what_the_rows_need(size):
    model = GBMRegressor(n_estimators=1, callbacks=[lambda _: True], device="cpu", **size).fit(X, Y)
    model.set_params(n_estimators=10**7)
    assert capped(lambda: model.fit(X, Y).forest_.n_rounds, 256, 3) == (1, None)


def test_empty_sparse_columns_cost_nothing_up_to_the_limit():
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array(
        (narrow.data, narrow.indices * (MAX_COLUMNS - 1), narrow.indptr), (len(X), MAX_COLUMNS)
    )

    def outcome(table):
        model = GBMRegressor(n_estimators=2, device="cpu").fit(table, Y, eval_set=[(table, Y)])
        return model.predict(table).tolist(), model.evals_result_

    expected = outcome(narrow)
    assert capped(lambda: outcome(wide), 256, 3) == (expected, None)
