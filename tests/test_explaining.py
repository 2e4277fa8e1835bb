"""Shapley values against their definition, importances, and the table of nodes."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence, permutation_importance

from gpugbm.backends.cpu import CpuBackend
from gpugbm.explain import shapley
from gpugbm.fitting.preparation import encode
from gpugbm.forest import LEAF
from gpugbm.tables.sources import open_source
from tests.data import base, mixed, raw_table
from tests.devices import cuda_module
from tests.test_combinations import TASKS, drawn


def raw_scores(model, X, offset=None):
    return model._predict(X, offset, lambda backend, scores: scores)


def expectation(model, row, known):
    """The raw score when only the `known` columns are."""
    forest, columns = model.forest_, model.schema_.feature_columns()

    def below(start, node):
        if forest.left[node] == LEAF:
            return forest.value[node]
        left, value = start + forest.left[node], row[forest.feature[node]]
        if columns[forest.feature[node]] not in known:
            covers = forest.cover[left : left + 2]
            return (
                covers[0] * below(start, left) + covers[1] * below(start, left + 1)
            ) / covers.sum()
        if forest.right_categories[node]:
            return below(start, left + (forest.right_categories[node] >> int(value) & 1))
        goes_left = (
            forest.missing_left[node] if np.isnan(value) else value <= forest.threshold[node]
        )
        return below(start, left + (not goes_left))

    trees = [below(start, start) for start in forest.tree_starts[:-1]]
    return forest.base_scores + np.reshape(trees, (-1, forest.n_outputs)).sum(axis=0)


def brute_force(model, row):
    """Shapley values, and Shapley's interaction index halved."""
    n = model.n_features_in_
    sets = [frozenset(one) for k in range(n + 1) for one in itertools.combinations(range(n), k)]
    worth = {known: expectation(model, row, known) for known in sets}
    values, pairs = (
        np.zeros((n + 1, len(worth[sets[0]]))),
        np.zeros((n + 1, n + 1, len(worth[sets[0]]))),
    )
    for known, i in itertools.product(sets, range(n)):
        if i in known:
            continue
        gain = worth[known | {i}] - worth[known]
        values[i] += gain / (n * math.comb(n - 1, len(known)))
        for j in set(range(n)) - known - {i}:
            gap = worth[known | {i, j}] - worth[known | {j}] - gain
            pairs[i, j] += gap / (2 * (n - 1) * math.comb(n - 2, len(known)))
    values[n] = worth[sets[0]]
    pairs[range(n + 1), range(n + 1)] = values - pairs.sum(axis=1)
    return values, pairs


@pytest.mark.parametrize("kind", ["deep", "classes", "vectors"])
def test_values_and_interactions_are_shapleys(device, kind):
    columns, y = raw_table(400)
    X, shape = pd.DataFrame(columns), {"n_estimators": 2, "max_depth": 8 if kind == "deep" else 3}
    y = {"deep": y, "classes": y.argsort().argsort() % 3, "vectors": np.outer(y, range(5)) % 7}[
        kind
    ]
    model = (device.classifier if kind == "classes" else device.regressor)(**shape)
    model.set_params(device="cpu").fit(X, y)
    on_cpu = model.shap_values(X[:3]), model.shap_interaction_values(X[:3])
    model.set_params(device=device.name)
    values, pairs = model.shap_values(X[:3]), model.shap_interaction_values(X[:3])
    assert_array_equal(values, on_cpu[0])
    assert_array_equal(pairs, on_cpu[1])
    assert values.shape == (3, 6, *{"deep": (), "classes": (3,), "vectors": (5,)}[kind])
    features = encode(CpuBackend(1, 0), model.schema_, open_source(X[:3], None)).arrays
    for index, row in enumerate(np.column_stack(features)):
        expected = brute_force(model, row)
        assert_allclose(values[index], expected[0].squeeze(), atol=1e-12)
        assert_allclose(pairs[index], expected[1].squeeze(), atol=1e-12)


@pytest.mark.parametrize("seed", range(len(TASKS)))
def test_rows_add_up_to_the_raw_score(seed):
    model, X, y, labels = drawn(seed)
    model.set_params(n_estimators="auto" if seed % 4 == 0 else 5).fit(X, y, **labels)
    values, scores = (
        model.shap_values(X, labels.get("offset")),
        raw_scores(model, X, labels.get("offset")),
    )
    assert_allclose(values.sum(axis=1).reshape(scores.shape), scores, atol=1e-10)
    assert_allclose(
        model.shap_interaction_values(X[:9]).sum(axis=2)[:, :-1], values[:9, :-1], atol=1e-10
    )


def test_batches_threads_and_storage_change_nothing(cpu, monkeypatch):
    X, y = mixed(700, 6)
    X[:, 3] = 1  # no split uses it
    model = cpu.regressor(n_estimators=20, n_jobs=1).fit(X, y)
    expected = model.shap_values(X)
    assert not expected[:, 3].any()
    assert_array_equal(model.set_params(n_jobs=3).shap_values(sparse.csr_array(X)), expected)
    monkeypatch.setattr(shapley, "BATCH_BYTES", 1)
    assert_array_equal(model.shap_values(X), expected)


def test_terms_and_stacks_too_large_for_their_places(gpu, monkeypatch):
    X, y = mixed(140, 4)
    model = gpu.regressor(n_estimators=2, max_depth=4).set_params(device="cpu").fit(X, y)
    expected = model.shap_values(X)
    assert_array_equal(model.set_params(device=gpu.name).shap_values(X), expected)
    monkeypatch.setattr(shapley, "TABLE_BYTES", 0)
    monkeypatch.setattr(cuda_module("backend").CudaBackend, "shared_bytes", 0)
    assert_array_equal(model.shap_values(X), expected)


def test_cupy_rows_are_explained_where_they_are(gpu):
    X, y = mixed(140, 3)
    model = gpu.regressor(n_estimators=1, max_depth=2).fit(X, y)
    for method in (model.shap_values, model.shap_interaction_values):
        assert_array_equal(method(gpu.array(X), gpu.array(y)).get(), method(X, y))


def test_very_deep_trees_and_bare_leaves(cpu):
    X, y = np.eye(90), 1.1 ** -np.arange(90.0)
    model = cpu.regressor(n_estimators=2, max_depth=0, reg_lambda=0).fit(X, y)
    assert_allclose(model.shap_values(X).sum(axis=1), model.predict(X), atol=1e-12)
    assert_array_equal(model.fit(X, np.full(90, 7)).shap_values(X[:1]), [[0] * 90 + [7]])


def test_the_shap_packages_plots_take_an_explanation(cpu):
    shap = pytest.importorskip("shap")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    columns, y = raw_table(200)
    X = pd.DataFrame(columns)
    explained = cpu.regressor(n_estimators=5).fit(X, y).explain(X[X.columns[::-1]])
    assert explained.feature_names == list(X) and explained.display_data[2, 1] == X["city"][2]
    for plot, part in [
        ("beeswarm", explained),
        ("waterfall", explained[0]),
        ("scatter", explained[:, "city"]),
    ]:
        getattr(shap.plots, plot)(part, show=False)
        pyplot.close("all")
    by_class = (
        cpu.classifier(n_estimators=2).fit(X, np.array(list("abc"))[np.arange(200) % 3]).explain(X)
    )
    assert by_class[:, :, "b"].shape == (200, 5)


def test_the_table_of_nodes_routes_rows_and_gives_the_importances(cpu):
    columns, y = raw_table(500)
    X = pd.DataFrame(columns).drop(columns="shop")
    model = cpu.regressor(n_estimators=3, max_depth=4).fit(X, y)
    nodes = model.trees_to_dataframe()
    tree = nodes[nodes["tree"] == 2].set_index("node")
    for (_, row), leaf in zip(X[:60].iterrows(), model.apply(X[:60])[:, 2], strict=True):
        node = tree.loc[0]
        while node["left"] >= 0 and node["part"] in ("value", "seconds", "category"):
            value = row[node["column"]]
            if pd.isna(value):
                right = not node["missing_left"]
            elif node["part"] == "category":
                right = value in node["right_categories"]
            else:
                right = (value.timestamp() if node["part"] == "seconds" else value) > node[
                    "threshold"
                ]
            node = tree.loc[node["right" if right else "left"]]
        assert node.name == leaf or node["part"].startswith("day of")
    by_column = nodes.assign(count=1).groupby("column")
    for by in ("gain", "cover", "count"):
        assert model.importances(by) == pytest.approx(by_column[by].sum().to_dict())
    with pytest.raises(ValueError, match="by must be"):
        model.importances("weight")


def test_scikit_learns_inspection(cpu):
    X, y = base(600)
    X = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(X[:, 2] > 0, "up", "down"))
    model = cpu.regressor(n_estimators=60).fit(X := X.drop(columns="c"), y)
    curve = partial_dependence(model, X, ["a"], grid_resolution=5)
    assert np.polyfit(curve["grid_values"][0], curve["average"][0], 1)[0] == pytest.approx(
        3, abs=0.3
    )
    down, up = partial_dependence(model, X, ["kind"], categorical_features=["kind"])["average"][0]
    assert up > down + 1
    shuffled = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert_array_equal(shuffled.argsort(), [2, 3, 1, 0])
