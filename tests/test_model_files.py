"""`save` and `load`."""

import copy
import json
import os
import pickle
from datetime import date
from decimal import Decimal
from enum import IntEnum

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.fuzz.mutants import sealed
from gpugbm import GBMClassifier, GBMRegressor, load
from gpugbm.formats.container import read_entries, write_entries
from tests.saved.make import FOLDER, synthetic

X = np.random.default_rng(0).normal(size=(60, 2))
THIRDS = np.digitize(X[:, 0], [-0.4, 0.4])
SAVED = FOLDER / "version-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gbm"


def reloaded(model, path):
    model.save(path)
    return load(path)


def test_the_models_of_version_1_predict_as_they_did():
    rows = pq.read_table(SAVED / "rows.parquet")
    expected = json.loads((SAVED / "expected.json").read_text())
    regressor, classifier = load(SAVED / "regressor.gbm"), load(SAVED / "classifier.gbm")
    assert regressor.feature_importances_.min() > 0, "every kind of column must count"
    assert regressor.schema_.encodings[2].statistics is not None
    assert regressor.predict(rows).tolist() == expected["regressor"]
    assert classifier.predict(rows).tolist() == expected["classes"]
    assert classifier.decision_function(rows).tolist() == expected["scores"]
    assert classifier.class_weight == {"low": 2}


def test_the_other_kinds_of_version_1_predict_as_they_did():
    rows = pq.read_table(SAVED / "rows.parquet")
    expected = json.loads((SAVED / "expected-other-kinds.json").read_text())
    assert load(SAVED / "vectors.gbm").predict_interval(rows[:5]).tolist() == expected["intervals"]
    assert load(SAVED / "ranker.gbm").predict(rows).tolist() == expected["ranks"]


def test_a_default_fit_comes_back_whole_and_saves_to_the_same_bytes(path, tmp_path):
    table, y = synthetic()
    model = GBMRegressor().fit(table[:300], y[:300], eval_set=[(table[300:], y[300:])])
    loaded = reloaded(model, path)
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.forest_ == model.forest_ and loaded.get_params() == model.get_params()
    for name in ("device_", "recipe_", "evals_result_", "best_iteration_", "n_features_in_"):
        assert getattr(loaded, name) == getattr(model, name)
    np.testing.assert_array_equal(loaded.feature_names_in_, model.feature_names_in_, strict=True)
    np.testing.assert_equal(loaded.out_of_sample_, model.out_of_sample_)
    reordered = table.select(table.column_names[::-1])
    np.testing.assert_array_equal(loaded.predict(reordered), model.predict(table))
    for again in (model, loaded):
        again.save(tmp_path / "again.gbm")
        assert (tmp_path / "again.gbm").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["a", "ü", "007"]),
        np.array(["a", "b", "c"], object),
        np.array([b"a", b"b", b"c"]),
        np.array([False, True, True]),
        np.array([-1, 5, 7], np.int8),
        np.array([1, 2**70, 3], object),
        np.array([1, 2, 4], np.float32),
        np.array(["2024-01-01", "2024-02-01", "2024-03-01"], "M8[D]"),
        np.array([date(2024, month, 1) for month in (1, 2, 3)]),
        np.array([Decimal(1), Decimal("2.50"), Decimal(3)]),
    ],
    ids=lambda classes: f"{classes.dtype}-{type(classes[0]).__name__}",
)
def test_labels_keep_their_types(classes, path):
    model = GBMClassifier(n_estimators=2).fit(X, classes[THIRDS])
    loaded = reloaded(model, path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert list(map(repr, loaded.classes_)) == list(map(repr, model.classes_))


def test_parameters_keep_their_types_but_lose_their_code(path):
    kept = {
        "n_estimators": np.int16(2),
        "learning_rate": np.float32(0.1),
        "class_weight": {0: 2, np.int64(1): np.float64(0.5)},
        "categorical_features": (),
    }
    model = GBMClassifier(
        **kept,
        eval_metric=["auc", lambda truth, guess: 0.0],
        callbacks=[lambda _: None],
        random_state=np.random.RandomState(0),
    ).fit(X, THIRDS)
    loaded = reloaded(model, path)
    assert repr({name: getattr(loaded, name) for name in kept}) == repr(kept)
    assert (loaded.eval_metric, loaded.callbacks, loaded.random_state) == (["auc"], None, None)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    path.write_bytes(b"old")
    labels = np.array(list(IntEnum("Size", "small medium large")), object)
    with pytest.raises(TypeError, match=r"classes_.*Size"):
        GBMClassifier(n_estimators=1).fit(X, labels[THIRDS]).save(path)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        load(SAVED / "regressor.gbm").save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"old"


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_saving_treats_permissions_and_links_as_a_plain_write_would(path, tmp_path):
    model, plain, link = load(SAVED / "regressor.gbm"), tmp_path / "plain", tmp_path / "link"
    plain.touch()
    model.save(path)
    assert path.stat().st_mode == plain.stat().st_mode
    plain.chmod(0o600)
    link.symlink_to(plain)
    model.save(link)
    assert link.is_symlink() and plain.stat().st_size and plain.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileNotFoundError, match=r"absent/model\.gbm"):
        model.save(tmp_path / "absent" / "model.gbm")


def test_a_cut_or_a_flip_anywhere_is_refused(path):
    GBMRegressor(n_estimators=1, max_depth=1).fit(X, X[:, 0]).save(path)
    good = path.read_bytes()
    for place in [*range(60), *range(60, len(good), 37), len(good) - 1]:
        for bad in (good[:place], good[:place] + bytes([good[place] ^ 4]) + good[place + 1 :]):
            path.write_bytes(bad)
            with pytest.raises(ValueError, match=r"cut short or damaged|not a gpugbm model"):
                load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (pickle.dumps({}), "not a gpugbm model file"),
        (sealed(b"later", version=2), "version 2.*upgrade"),
        (sealed(b"not zlib"), "not a valid model"),
    ],
    ids=["empty", "foreign", "newer", "malformed"],
)
def test_other_files_are_refused(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["forest_", "left", 0], 10**6, "children"),
        (["forest_", "left", 0], 0, "children"),
        (["forest_", "left", 0], 2, "no parent, or two"),
        (["forest_", "feature", 0], 99, "feature does not exist"),
        (["forest_", "feature", 0], -1, "feature does not exist"),
        (["forest_", "tree_starts", 1], 0, "do not divide"),
        (["forest_", "value"], np.zeros(1), "differ in length"),
        (["forest_", "value"], np.zeros(1, np.float32), "wrong type"),
        (["forest_", "base_scores", 0], np.nan, "not a number"),
        (["forest_", "right_categories", -1], 2, "set of categories"),
        (["forest_", "n_features"], 1, "different features"),
        (["schema_", "names"], ["size"], "do not add up"),
        (["schema_", "encodings", 2, "statistics"], np.zeros((3, 2)), "statistics"),
        (["schema_", "encodings", 4, "parts"], ("moon",), "unknown encoding"),
        (["classes_"], np.array([0, 1]), "outputs"),
        (["parameters", "max_bin"], 0, "max_bin"),
        (["parameters", "from_later"], 1, "from_later.*upgrade"),
        (["estimator"], "GBMOracle", "GBMOracle.*upgrade"),
    ],
)
def test_a_model_that_does_not_add_up_is_refused(keys, value, message, path):
    entries = holder = copy.deepcopy(read_entries(SAVED / "classifier.gbm"))
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = value
    write_entries(path, entries)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_parameter_that_the_file_lacks_takes_its_default(path):
    entries = read_entries(SAVED / "regressor.gbm")
    del entries["parameters"]["max_depth"]
    write_entries(path, entries)
    assert load(path).max_depth == GBMRegressor().max_depth
