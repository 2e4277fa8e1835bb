"""Files that have a right checksum, and are no model. `benchmarks/fuzz` makes more of them."""

import json
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.capped import STATUS
from benchmarks.fuzz.claims import chain, widen
from benchmarks.fuzz.mutants import bomb, packed, sealed, unpacked
from gpugbm import GBMRegressor, load
from gpugbm.formats.container import ModelFileError, read_entries, write_entries
from gpugbm.formats.records import schema_record
from gpugbm.params import MAX_COLUMNS, MAX_EXPLAINED_DEPTH
from gpugbm.tables.encodings import TEXT, Categories
from gpugbm.tables.schema import Schema
from tests.checks import ROOT, peak_bytes
from tests.saved.make import FOLDER

SAVED = FOLDER / "version-1"
X = np.random.default_rng(0).normal(size=(60, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gbm"


def refuse(path, message):
    with pytest.raises(ModelFileError, match=message):
        load(path)


@pytest.mark.skipif(not STATUS.exists(), reason="the caps need Linux")
def test_a_short_run_of_the_fuzzer_finds_no_fault():
    command = [sys.executable, "-m", "benchmarks.fuzz", "--count", "80"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    refused, loaded, faults = map(int, done.stdout.split()[::2])
    assert refused > 20 and loaded > 10 and faults == 0


@pytest.mark.parametrize(
    ("start", "filler", "mebibytes", "end", "message"),
    [
        (b"{}\n", b"\0", 200, b"", "expands to over"),
        (b"{}\n", b"\0", 1, b"", "belong to no array"),
        (b'{"x":[', b"[],", 8, b"0]}\n", "more lists"),
        (b'{"x":["\\\\",', b"{},", 8, b"0]}\n", "more lists"),
    ],
)
def test_a_small_file_cannot_take_much_memory(start, filler, mebibytes, end, message, path):
    path.write_bytes(sealed(bomb(start, filler, mebibytes, end)))
    assert peak_bytes(refuse, path, message) < 64 << 20


def array(dtype, shape, offset=0):
    return {"array": {"dtype": dtype, "shape": shape, "offset": offset}}


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ([array("<f8", [1])] * 2, "do not follow"),
        (array("<f8", [2**40]), "shape does not fit"),
        (array("<f8", [10**12, 0]), "shape does not fit"),
        (array("|O8", [1]), "unknown type"),
        (array("|b1", [8]), "no bool"),
        (array("<U2", [1]), "no <U2"),
        ({"tuple": array("<f8", [1])}, "unknown form"),
        ({"dict": [[key * sys.hash_info.modulus, 0] for key in range(100)]}, "keys collide"),
        (json.loads("[" * 100 + "]" * 100), "nested too deeply"),
    ],
)
def test_a_value_that_save_cannot_have_written(stored, message, path):
    path.write_bytes(sealed(packed({"x": stored}, b"\xff" * 8)))
    refuse(path, message)


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (zlib.compress(b"{}\n")[:-1], "incomplete"),
        (zlib.compress(b"{}"), "incomplete"),
        (zlib.compress(b"{}\n") + b"x", "after its end"),
        (zlib.compress(b"[" * 100_000 + b"\n"), "recursion"),
    ],
    ids=["cut", "no heap", "tail", "deep"],
)
def test_a_payload_of_the_wrong_form(payload, message, path):
    path.write_bytes(sealed(payload))
    refuse(path, message)


def test_what_compresses_best_still_loads(path):
    """Past the sizes that are allowed whatever the file's."""
    zeros, plain = np.zeros(5 << 20), {"text": ['\\"[{' * 200_000], "flat": [0] * 300_000}
    write_entries(path, {"zeros": zeros} | plain)
    assert zeros.nbytes > 100 * path.stat().st_size
    entries = read_entries(path)
    assert np.array_equal(entries.pop("zeros"), zeros) and entries == plain


def test_many_columns_with_the_same_categories_still_load(path):
    levels = Categories(TEXT, [*map(str, range(62))])
    record = schema_record(Schema(8000, None, dict.fromkeys(range(8000), levels)))
    write_entries(path, record)
    assert read_entries(path) == record


def test_a_forest_of_many_bare_leaves_still_loads(path):
    model = GBMRegressor(n_estimators=1, device="cpu").fit(X, np.ones(len(X)))
    model.forest_ = model.forest_.with_trees(np.zeros(400_000, int))
    model.save(path)
    assert sum(map(len, unpacked(path))) > 16 << 20
    assert load(path).forest_ == model.forest_


@pytest.mark.parametrize(
    ("name", "keys", "value", "message"),
    [
        ("regressor", ["forest_", "feature", -1], 0, "a leaf has a feature"),
        ("regressor", ["forest_", "threshold", ...], 1.0, "has a threshold"),
        ("regressor", ["schema_", "encodings", 1, "levels"], [*map(str, range(63))], "statistics"),
        ("regressor", ["schema_", "encodings", 2, "statistics", -1], 63, "no set can hold"),
        ("regressor", ["schema_", "encodings", 2, "statistics", -1], np.nan, "no set can hold"),
        ("regressor", ["schema_", "encodings", 4, "origin"], 2**63, "unknown encoding"),
        ("regressor", ["schema_", "encodings", 4, "zone"], "UTC", "unknown encoding"),
        ("regressor", ["schema_", "encodings", 4, "parts"], ("day of week",) * 3, "encoding"),
        ("regressor", ["classes_"], np.arange(2), "not a classifier"),
        ("regressor", ["device_"], "cuda:x", "device_"),
        ("regressor", ["recipe_"], [1], "recipe_"),
        ("regressor", ["evals_result_"], {"holdout": 1}, "evals_result_"),
        ("regressor", ["file_settings_"], {"missing": 1}, "file_settings_"),
        ("regressor", ["objective_settings_"], {"max_bin": 9}, "objective_settings_"),
        (
            "regressor",
            ["out_of_sample_"],
            dict.fromkeys(["rows", "scores", "targets", "weights"], np.ones(3)),
            "out_of_sample_",
        ),
        ("classifier", ["n_targets_"], 2, "classes are not its targets"),
        ("vectors", ["objective_"], "cox", "wrong number of outputs"),
        ("vectors", ["calibration_", "spread", "features", 1], 0, "not in order"),
        ("vectors", ["calibration_", "weights"], np.zeros((5, 200)), "weights"),
    ],
)
def test_entries_that_would_fail_only_in_use(name, keys, value, message, path):
    entries = holder = read_entries(SAVED / f"{name}.gbm")
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = value
    write_entries(path, entries)
    refuse(path, message)


def test_columns_that_a_file_only_counts_take_no_memory(path):
    widen(entries := read_entries(SAVED / "vectors.gbm"), MAX_COLUMNS)
    write_entries(path, entries)
    assert peak_bytes(load, path) < 64 << 20


def test_a_tree_of_any_depth_predicts_but_shap_has_a_limit():
    model = GBMRegressor(n_estimators=1, device="cpu").fit(X, X[:, 0])

    def deepen(depth):
        chain(arrays := model.forest_.__getstate__(), depth)
        model.forest_ = replace(model.forest_, **arrays)
        assert (model.apply(X) == 2 * depth).all()

    deepen(MAX_EXPLAINED_DEPTH)
    np.testing.assert_allclose(model.shap_values(X[:2]).sum(axis=1), model.predict(X[:2]))
    deepen(MAX_EXPLAINED_DEPTH + 1)
    with pytest.raises(ValueError, match="over 1,024 splits deep"):
        model.shap_values(X[:2])
