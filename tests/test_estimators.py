"""The estimators' interface."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpugbm import GBMClassifier, GBMRegressor
from gpugbm.forest import LEAF
from tests.checks import assert_same_forest, run_python, variant
from tests.data import base, mixed

RELATIVE_WEIGHTS = (
    "weights are relative (divided by their median), so they equal repeated rows only with "
    "reg_lambda=0 and min_child_weight=0"
)
EXCUSED = {
    f"check_sample_weight_equivalence_on_{form}_data": RELATIVE_WEIGHTS
    for form in ("dense", "sparse")
}


@parametrize_with_checks(
    [GBMRegressor(n_estimators=30), GBMClassifier(n_estimators=30), GBMClassifier()],
    expected_failed_checks=lambda estimator: EXCUSED,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


LABELS = {
    "integers": np.array([-7, 3, 2**60 + 1]),
    "unsigned": np.array([0, 2**63, 2**64 - 1], np.uint64),
    "whole floats": np.array([-1.0, 0.0, 4.0], np.float32),
    "booleans": np.array([False, True]),
    "strings": np.array(["ant", "bee", "ćma"]),
    "bytes": np.array([b"no", b"yes"]),
    "objects": np.array(["a", "b", "c"], object),
    "dates": np.array(["2020-01-01", "2021-06-01"], "datetime64[D]"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type(device, kind):
    classes = LABELS[kind]
    x = np.arange(60)[::-1] % len(classes)
    model = device.classifier(n_estimators=2, max_depth=2).fit(x[:, None], classes[x])
    assert_array_equal(model.classes_, classes, strict=True)
    assert_array_equal(model.predict(x[:, None]), classes[x], strict=True)


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_pandas_input(dtype):
    X, y = mixed(200, 2, n_classes=2)
    frame = pd.DataFrame(X, columns=["adults [n]", "b"])
    labels = pd.Series(np.array(["no", "yes"])[y], dtype=dtype)
    model = GBMClassifier(n_estimators=2).fit(frame, labels)
    assert_same_forest(model, variant(model).fit(X, y))
    assert model.feature_names_in_.tolist() == ["adults [n]", "b"]
    assert set(model.predict(frame)) == {"no", "yes"}


def test_a_class_with_no_weight_is_dropped(device):
    X, y = mixed(90, 2, n_classes=3)
    assert device.classifier(n_estimators=1).fit(X, y, y != 1).classes_.tolist() == [0, 2]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_follow_from_the_scores(device, n_classes):
    X, y = mixed(200, 3, n_classes)
    model = device.classifier(n_estimators=2, max_depth=2, learning_rate=1).fit(X, y)
    scores = model.decision_function(X)
    odds = np.exp(np.column_stack([0 * scores, scores]) if n_classes == 2 else scores)
    assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True), rtol=1e-14)
    assert_array_equal(model.predict(X), odds.argmax(axis=1))


@pytest.mark.parametrize(
    ("n_classes", "method"), [(0, "predict"), (2, "predict"), (3, "predict"), (3, "predict_proba")]
)
def test_a_stage_equals_a_shorter_fit(device, n_classes, method):
    X, y = mixed(200, 3, n_classes)
    model = (device.classifier if n_classes else device.regressor)(n_estimators=3, max_depth=2)
    stages = list(getattr(model.fit(X, y), f"staged_{method}")(X))
    assert len(stages) == 3
    for rounds, stage in enumerate(stages, 1):
        shorter = variant(model, n_estimators=rounds, device="cpu").fit(X, y)
        assert_array_equal(stage, getattr(shorter, method)(X))


def walk(forest, tree, row):
    """The routing that `Forest` documents."""
    start = index = forest.tree_starts[tree]
    while forest.left[index] != LEAF:
        value = row[forest.feature[index]]
        left = forest.missing_left[index] if np.isnan(value) else value <= forest.threshold[index]
        index = start + forest.left[index] + (not left)
    return index - start


@pytest.mark.parametrize(("n_classes", "shape"), [(2, (70, 2)), (3, (70, 2, 3))])
def test_apply_follows_the_forests_arrays(device, n_classes, shape):
    model = device.classifier(n_estimators=2, max_depth=4).fit(*mixed(300, 3, n_classes))
    forest, X = model.forest_, mixed(70, 3, seed=1)[0]
    X[:6] = np.array([np.inf, -np.inf, np.nan, -0.0, forest.threshold[0], 1e308])[:, None]
    leaves = np.array([[walk(forest, tree, row) for tree in range(forest.n_trees)] for row in X])
    assert_array_equal(model.apply(X), leaves.reshape(shape))
    values = forest.value[forest.tree_starts[:-1] + leaves].reshape(70, 2, -1)
    scores = model.decision_function(X).reshape(70, -1)
    assert_allclose(scores, forest.base_scores + values.sum(axis=1), atol=1e-14)


def test_importances_are_shares_of_gain(device):
    importances = device.regressor(n_estimators=3, max_depth=5).fit(*base()).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances.argsort().tolist() == [3, 2, 1, 0]


def test_depth_bins_and_least_weight_are_respected(cpu):
    model = cpu.regressor(n_estimators=5, max_depth=4, max_bin=5, min_child_weight=50)
    forest = model.fit(*base()).forest_
    assert np.diff(forest.tree_starts).max() <= 31
    assert forest.cover.min() >= 50
    assert len(set(forest.threshold[forest.feature == 0])) == 4


def test_the_seed_matters_only_on_large_data(cpu):
    def forests(n_rows):
        seeds = None, 0, 1, np.random.RandomState(0), np.random.RandomState(0)
        data = base(n_rows)
        return [cpu.regressor(n_estimators=2, random_state=s).fit(*data).forest_ for s in seeds]

    small, large = forests(2000), forests(70_000)
    assert all(forest == small[0] for forest in small)
    assert large[0] == large[1] != large[2] != large[3] == large[4]


def test_inputs_are_not_changed(device):
    data = (*mixed(200, 3), np.arange(200.0))
    placed = [device.array(array.copy()) for array in data]
    device.regressor(n_estimators=1, max_depth=2).fit(*placed).predict(placed[0])
    for before, after in zip(data, placed, strict=True):
        assert_array_equal(after.tolist(), before)


def test_a_pickle_opens_without_cupy(device, tmp_path):
    X, y = mixed(200, 3, n_classes=3)
    model = device.classifier(n_estimators=2, max_depth=2).fit(device.array(X), device.array(y))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    (path := tmp_path / "model").write_bytes(pickle.dumps((model, X, model.predict_proba(X))))
    run_python(
        """
        import os, pathlib, pickle, sys
        sys.modules["cupy"] = None
        model, X, expected = pickle.loads(pathlib.Path(os.environ["MODEL"]).read_bytes())
        assert (model.predict_proba(X) == expected).all()
        """,
        MODEL=path,
    )


def test_an_unfitted_model_says_so():
    model = GBMRegressor()
    for use in (model.predict, model.apply, lambda X: list(model.staged_predict(X))):
        with pytest.raises(NotFittedError):
            use([[1.0]])
    assert not hasattr(model, "feature_importances_")
