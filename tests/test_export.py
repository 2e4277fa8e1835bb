"""`to_onnx`, `to_treelite` and `gpugbm export`, against ONNX Runtime and Treelite's GTIL."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from gpugbm import GBMClassifier, GBMRanker, GBMRegressor
from gpugbm.cli.app import run

onnx, onnxruntime, treelite = map(pytest.importorskip, ["onnx", "onnxruntime", "treelite"])

SMALL = {"n_estimators": 6, "max_depth": 4, "learning_rate": 0.5, "device": "cpu"}


def table(seed, n_rows=900):
    """With a seed above 0 it has unseen categories."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "scores": rng.normal(size=n_rows),  # also the name of an output
            "café": rng.choice([f"é{level}" for level in range(50 + seed)], n_rows),
            "shop": rng.choice([f"s{level}" for level in range(70 + seed)], n_rows),
            "floor": pd.Categorical(7 * rng.integers(0, 5 + seed, n_rows)),
            "grade": pd.Categorical(rng.integers(-2, 2 + seed, n_rows) / 2),
            "id": [f"{seed}-{row}" for row in range(n_rows)],
            "empty": None,
        }
    )
    waves = [np.sin(pd.factorize(X[name], sort=True)[0] * 2.0) for name in X.columns[1:5]]
    y = (X["scores"] + sum(waves)).to_numpy()
    return X.mask(rng.random(X.shape) < 0.05), y


def run_onnx(model, X):
    proto = model.to_onnx(leaves=True)
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    read = {
        "tensor(string)": lambda column: column.fillna("").to_numpy(object),
        "tensor(double)": lambda column: np.asarray(column, np.float64),
        "tensor(int64)": lambda column: column.array.as_unit("ns").asi8,
    }
    feed = {
        port.name: read[port.type](X if port.name == "X" else X[port.name])
        for port in session.get_inputs()
    }
    return session.run(None, feed)


def check_onnx(model, X):
    prediction, *probabilities, scores, leaves = run_onnx(model, X)
    assert_array_equal(leaves, model.apply(X).reshape(len(X), -1))
    if probabilities:
        assert_array_equal(prediction, model.predict(X))
        assert_allclose(probabilities[0], model.predict_proba(X), rtol=1e-9)
        assert_allclose(scores.squeeze(), model.decision_function(X), rtol=1e-9, atol=1e-14)
    else:
        assert_allclose(prediction, model.predict(X), rtol=1e-9, atol=1e-14, strict=True)


def treelite_matrix(exported, X):
    X = pd.DataFrame(X).copy()
    for name, levels in exported.attributes["categories"].items():
        is_text = X[name].dtype != "category"
        X[name] = pd.Index(levels if is_text else map(float, levels)).get_indexer(X[name])
    return X.astype(np.float64).to_numpy()


def check_treelite(model, X, raw=False, finish=lambda scores: scores):
    exported = treelite.Model.deserialize_bytes(model.to_treelite(raw=raw).serialize_bytes())
    matrix = treelite_matrix(exported, X)
    leaves = treelite.gtil.predict_leaf(exported, matrix, nthread=1)
    assert_array_equal(leaves, model.apply(X).reshape(len(X), -1))
    found = finish(treelite.gtil.predict(exported, matrix, nthread=1).reshape(len(X), -1))
    expected = getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)
    softmax = model.n_targets_ == 1 and len(getattr(model, "classes_", ())) > 2  # float32 in GTIL
    rtol = 1e-6 if softmax else 1e-9
    assert_allclose(found, expected[:, -found.shape[1] :], rtol=rtol, atol=1e-14)
    if softmax:
        scores = treelite.gtil.predict(exported, matrix, nthread=1, pred_margin=True)
        assert_allclose(scores[:, 0], model.decision_function(X), rtol=1e-9, atol=1e-14)


def several(y):
    return np.column_stack([y, -y, np.abs(y) - 1])


VECTORS = {"multi_strategy": "multi_output_tree"}
CASES = {
    "squared error": (GBMRegressor, {}, lambda y: y),
    "poisson": (GBMRegressor, {"objective": "poisson"}, np.abs),
    "cross entropy": (GBMRegressor, {"objective": "cross_entropy"}, lambda y: np.sin(y) ** 2),
    "vector leaves": (GBMRegressor, VECTORS, several),
    "two classes": (GBMClassifier, {}, lambda y: np.where(y > 0, "sí", "no")),
    "booleans": (GBMClassifier, {}, lambda y: y > 0),
    "three classes": (GBMClassifier, {}, lambda y: 10 * np.digitize(y, [-1, 1])),
    "classes in vector leaves": (GBMClassifier, VECTORS, lambda y: np.digitize(y, [-1, 1])),
    "labels": (GBMClassifier, {}, lambda y: (several(y) > 0).astype(int)),
    "single leaves": (GBMRegressor, {"gamma": 1e9}, lambda y: y),
    "some single leaves": (GBMRegressor, {"gamma": 100.0}, lambda y: y),
}


@pytest.mark.parametrize("case", CASES)
def test_both_formats_give_the_same_leaves_and_predictions(case):
    (kind, parameters, target), (X, y) = CASES[case], table(0)
    model = kind(**SMALL | parameters).fit(X, target(y))
    check_onnx(model, table(2)[0])
    check_treelite(model, table(2)[0])


def test_a_ranker():
    X, y = table(0)
    model = GBMRanker(**SMALL).fit(X, np.digitize(y, [0, 1]), qid=np.arange(len(y)) // 10)
    check_onnx(model, X)
    check_treelite(model, X)


def test_a_default_model():
    model = GBMRegressor(device="cpu").fit(*table(0, 80))
    check_onnx(model, table(2)[0])
    check_treelite(model, table(2)[0])


@pytest.mark.parametrize(
    ("parameters", "finish"),
    [
        ({"objective": "quantile", "quantile": [0.45, 0.5, 0.55]}, np.sort),
        ({"objective": "normal"}, lambda raw: np.column_stack([raw[:, 0], np.exp(raw[:, 1])])),
    ],
)
def test_links_that_only_onnx_has(parameters, finish):
    X, y = table(0)
    model = GBMRegressor(**SMALL | parameters).fit(X, y)
    check_onnx(model, X)
    with pytest.raises(ValueError, match=parameters["objective"]):
        model.to_treelite()
    check_treelite(model, X, raw=True, finish=finish)


def test_rows_on_and_beside_thresholds_and_infinite_ones():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(400, 2)), rng.integers(0, 4, 400)])
    model = GBMRegressor(**SMALL, categorical_features=[2]).fit(X, np.sin(3 * X).sum(axis=1))
    cuts = model.forest_.threshold.copy()
    cuts[np.flatnonzero(model.forest_.feature == 0)[1:4]] = np.inf, -np.inf, 0
    model.forest_ = replace(model.forest_, threshold=cuts)
    values = np.r_[cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), np.nan, -0.0]
    codes = rng.choice([-0.0, 0, 1, 2, 3, 9, -1, np.nan], 20_000)
    rows = np.column_stack([rng.choice(values, (20_000, 2)), codes])
    check_onnx(model, rows)
    check_treelite(model, rows)


def test_dates_reach_onnx_as_nanoseconds():
    rng = np.random.default_rng(0)
    when = pd.Series(pd.to_datetime(rng.integers(-(10**11), 10**11, 900), unit="ms"))
    y = (when.dt.day > 15) + when.dt.day_of_week / 3 + when.dt.hour / 9 + when.dt.day_of_year / 150
    X = pd.DataFrame({"when": when.mask(rng.random(900) < 0.1), "wait": when - when[0]})
    model = GBMRegressor(**SMALL).fit(X, y)
    assert set(model.forest_.feature) >= {1, 2, 3, 4}
    check_onnx(model, X)
    with pytest.raises(ValueError, match="'when' holds dates"):
        model.to_treelite()
    X["when"] = X["when"].dt.tz_localize("UTC")
    check_onnx(model.fit(X, y), X)
    X["when"] = X["when"].dt.tz_convert("Europe/Oslo")
    with pytest.raises(ValueError, match=r"'when'.*Europe/Oslo"):
        model.fit(X, y).to_onnx()


@pytest.mark.parametrize("extra", ["onnx", "treelite"])
def test_a_missing_package_or_fit_is_named(extra, monkeypatch):
    export = getattr(GBMRegressor(), f"to_{extra}")
    with pytest.raises(NotFittedError):
        export()
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=rf"gpugbm\[{extra}\]"):
        export()


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = GBMRegressor(**SMALL).fit(*table(0))
    model.save("m.gbm")
    assert run(["export", "m.gbm", "--out", "m.onnx"]) == 0
    assert (tmp_path / "m.onnx").read_bytes() == model.to_onnx().SerializeToString()
    assert run(["export", "m.gbm", "--out", "m.bin", "--format", "treelite"]) == 0
    assert treelite.Model.deserialize("m.bin").num_tree == 6
    assert run(["export", "m.gbm", "--out", "m.txt"]) == 2
    assert run(["export", "m.gbm", "--out", "m.gbm", "--format", "onnx"]) == 2
    assert "--format" in capsys.readouterr().err
