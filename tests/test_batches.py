"""Fits from batches and Parquet folders equal those from one table in memory."""

import errno
import os
import pickle
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal, assert_equal

from gpugbm import Batches, Dataset, GBMClassifier, GBMRanker, GBMRegressor, cv
from gpugbm.backends.cpu import bins
from gpugbm.estimators import batches
from gpugbm.tables import parquet, pieces
from tests.checks import assert_same_forest, peak_bytes, variant
from tests.data import mixed, raw_table
from tests.fits import DEFAULT_FITS, FITS, assert_same_fit, fitted, make_fit

SMALL = {"n_estimators": 3, "max_depth": 4}


def cut(X, y, **labels):
    """Unequal batches, of which one is empty and one has a single row."""
    ends = [0, 1, 1, X.shape[0] // 11, X.shape[0] // 2, X.shape[0]]
    vectors = X, y, *map(labels.get, batches.LABELS[1:])
    return [
        tuple(None if one is None else one[start:stop] for one in vectors)
        for start, stop in pairwise(ends)
    ]


def in_batches(X, y, **labels):
    return Batches(cut(X, y, **labels))


def raw_frame(n_rows=600):
    columns, y = raw_table(n_rows)
    return pd.DataFrame(columns).assign(y=y)


@pytest.mark.parametrize("name", [*FITS, *DEFAULT_FITS])
def test_each_kind_of_fit(short_recipe, name):
    fit = make_fit(name, 700)
    assert_same_fit(fitted(fit, Dataset), fitted(fit, in_batches))


@pytest.mark.parametrize("name", ["weights", "frame", "sparse"])
def test_on_each_device(device, name):
    fit = make_fit(name, 200, n_estimators=2)
    there = fit._replace(model=variant(fit.model, device=device.name))
    model = fitted(there, in_batches)
    assert_same_fit(fitted(fit, Dataset), model)
    assert_array_equal(model.predict(in_batches(fit.X, fit.y)), model.predict(fit.X))


def test_large_tables_are_sampled_alike_and_mapped(monkeypatch, tmp_path):
    monkeypatch.setattr(bins, "LEAST_MAPPED_CELLS", 1)
    monkeypatch.setattr(pieces, "LEAST_MAPPED_BYTES", 1)
    fit = make_fit("weights", 150_000)
    fit.X[:, 1], fit.X[[100_001, 140_000], 1] = 0, 1  # a value that the sample misses
    mapped = lambda X, y, **labels: Batches(cut(X, y, **labels), folder=tmp_path)  # noqa: E731
    assert_same_fit(fitted(fit, Dataset), fitted(fit, mapped))
    assert not list(tmp_path.iterdir())


def test_memory_follows_the_rows_and_not_the_cells(monkeypatch):
    monkeypatch.setattr(bins, "LEAST_MAPPED_CELLS", 1)

    def source():
        for seed in range(100):
            X = np.random.default_rng(seed).random((8000, 50), np.float32)
            yield X, X[:, 0]

    model = GBMRegressor(n_estimators=1, max_depth=2, n_jobs=1, device="cpu")
    assert peak_bytes(lambda: model.fit(Batches(source))) < 0.35 * 800_000 * 50 * 4


def test_a_full_disk_is_an_error_before_any_write(monkeypatch, tmp_path):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(bins, "LEAST_MAPPED_CELLS", 1)
    monkeypatch.setattr(os, "posix_fallocate", no_room, raising=False)
    with pytest.raises(OSError, match="No space left on device: the fit needs a file of 800 bytes"):
        GBMRegressor(**SMALL).fit(Batches(cut(*mixed(100, 3)), folder=tmp_path))


def reusing_one_buffer(X, y):
    buffers = np.empty((50, X.shape[1])), np.empty(50)
    for first in range(0, len(y), 50):
        buffers[0][:], buffers[1][:] = X[first : first + 50], y[first : first + 50]
        yield buffers


@pytest.mark.parametrize("is_one_shot", [False, True])
def test_generators_and_their_functions(is_one_shot):
    source = partial(reusing_one_buffer, *(data := mixed(300, 4)))
    model, rows = GBMRegressor(**SMALL), Batches(source() if is_one_shot else source)
    for max_bin in (255, 16):
        expected = variant(model, max_bin=max_bin).fit(*data)
        assert_same_forest(expected, variant(expected).fit(rows))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_frames_with_their_labels_as_columns(convert):
    frame = raw_frame().assign(w=np.arange(600) % 3, query=np.arange(600) // 20)
    frame["y"], X = frame.y.clip(0), frame.drop(columns=["y", "w", "query"])
    parts = [convert(frame[first : first + 250].reset_index(drop=True)) for first in (0, 250, 500)]
    parts[1] = convert(frame[250:500][frame.columns[::-1]].reset_index(drop=True))
    expected = GBMRanker(**SMALL).fit(X, frame.y, qid=frame["query"], sample_weight=frame.w)
    model = variant(expected).fit(Batches(parts, "y", "w", qid="query"))
    assert_same_forest(expected, model)
    assert_array_equal(model.feature_names_in_, X.columns)


def test_a_stream_of_arrow_batches():
    frame = raw_frame()
    stream = pa.table(frame).to_reader(max_chunksize=100)
    expected = GBMRegressor(**SMALL).fit(frame.drop(columns="y"), frame.y)
    assert_same_forest(expected, variant(expected).fit(Batches(stream, "y")))


def test_csv_chunks_whose_types_differ(tmp_path):
    """Text and whole numbers read as floats in a chunk where they are missing."""
    frame = raw_frame().drop(columns=["when", "member"])
    frame.loc[:99, ["city", "shop"]], frame["adults [n]"] = None, np.arange(600) % 5
    frame["y"] = np.where(frame.y > 6, "high", "low")
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    expected = GBMClassifier(**SMALL, categorical_features=["adults [n]"])
    expected.fit(frame.drop(columns="y"), frame.y)
    model = variant(expected).fit(Batches(pd.read_csv(path, chunksize=100), "y"))
    assert_same_forest(expected, model)
    assert model.classes_.tolist() == ["high", "low"]


def test_named_columns_of_y_keep_their_meaning():
    X, y = mixed(300, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(event=y > 0, time=np.exp(y))
    expected = GBMRegressor(**SMALL, objective="cox").fit(
        frame[list("abc")], frame[["event", "time"]]
    )
    rows = Batches([frame[:100], frame[100:]], ["event", "time"])
    assert_same_forest(expected, variant(expected).fit(rows))


@pytest.mark.parametrize("by_city", [False, True])
def test_a_parquet_folder_is_what_pandas_reads(tmp_path, monkeypatch, by_city):
    monkeypatch.setattr(parquet, "LEAST_BATCH_ROWS", 70)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    frame = raw_frame().dropna(subset="city")  # which gives it an index to store
    if by_city:
        frame.to_parquet(tmp_path, partition_cols=["city"])
    else:
        frame[400:].to_parquet(tmp_path / "part-10.parquet")
        frame[:400].reset_index(drop=True).to_parquet(
            tmp_path / "part-2.parquet", row_group_size=150
        )
        (tmp_path / "_SUCCESS").touch()
    whole = pd.read_parquet(tmp_path)
    expected = GBMRegressor(**SMALL, subsample=0.7).fit(whole.drop(columns="y"), whole.y)
    rows = pickle.loads(pickle.dumps(Batches(tmp_path, "y")))
    assert_same_forest(expected, variant(expected).fit(rows))
    assert_array_equal(expected.predict(Batches(str(tmp_path))), expected.predict(whole))


def test_all_that_takes_a_dataset(cpu):
    X, y = mixed(600, 4)
    rows, model = in_batches(X, y, offset=np.sin(y)), cpu.regressor(**SMALL).fit(X, y)
    whole = Dataset(X, y, offset=np.sin(y))
    assert_equal(cv(model, rows), cv(model, whole))
    assert model.score(rows) == model.score(whole)
    assert_array_equal(model.apply(rows), model.apply(X))
    bounds = [model.calibrate(one).predict_interval(one) for one in (rows, whole)]
    assert_array_equal(*bounds)
    assert_same_forest(*(variant(model).fit(one, init_model=model) for one in (rows, whole)))
    for needs_memory in (model.shap_values, lambda rows: next(model.staged_predict(rows))):
        with pytest.raises(TypeError, match="needs a table in memory"):
            needs_memory(rows)


def test_batches_that_change_between_readings_are_refused():
    (X, y), random = mixed(200, 3, 2), np.random.default_rng(0)
    shuffled = lambda: [(X[rows], y[rows]) for rows in random.permutation(200).reshape(2, -1)]  # noqa: E731
    spent = iter([(X, y)])
    only_x = lambda: [(random.permutation(X), y)]  # noqa: E731
    frames = lambda: [(pd.DataFrame(random.permutation(X)), y)]  # noqa: E731
    changing = [(one, "batch 0") for one in (shuffled, only_x, frames)]
    for source, name in (*changing, (lambda: spent, "the end")):
        with pytest.raises(ValueError, match=f"{name} differs from the first reading"):
            GBMClassifier(**SMALL).fit(Batches(source))


ONES, FRAME = np.ones((2, 2)), pd.DataFrame({"a": [1.0, 2.0], "y": [0, 1]})
BAD_BATCHES = {
    "X has no rows": lambda: Batches([]),
    "not a DataFrame": lambda: Batches(FRAME, "y"),
    "batch 1: it has no column 'y'": lambda: Batches([FRAME, FRAME[["a"]]], "y"),
    "batch 1 lacks the column 'a'": lambda: Batches([FRAME, FRAME.rename(columns={"a": "b"})], "y"),
    "batch 1 is dense with 1 columns, but batch 0": lambda: Batches([ONES, ONES[:, :1]]),
    "batch 0: the lengths differ": lambda: Batches([(ONES, [1, 2, 3])]),
    "batch 1 has other labels": lambda: Batches([(ONES, [1, 2]), (ONES, [1, 2], [1, 1])]),
    "must be a data frame": lambda: Batches([ONES], "y"),
    "batch 0: it is a path": lambda: Batches(["a.parquet"], "y"),
    "cannot be copied": lambda: pickle.dumps(Batches(iter([[ONES, np.ones(2), None, 0.5]]))),
    "requires y": lambda: Batches([ONES]),
    "y contains NaN at row 3": lambda: Batches([(ONES, [1, 2]), (ONES, [1, np.nan])]),
    "'a' holds numbers in some parts and text": lambda: Batches(
        [FRAME, FRAME.assign(a="word")], "y"
    ),
    "folder must be one that exists": lambda: Batches([ONES], folder="no such folder"),
    "no such file": lambda: Batches("no such file"),
}


@pytest.mark.parametrize("message", BAD_BATCHES)
def test_bad_batches(message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        GBMRegressor(**SMALL).fit(BAD_BATCHES[message]())


def test_bad_parquet_folders(tmp_path):
    with pytest.raises(ValueError, match="has no Parquet files"):
        Batches(tmp_path)
    pq.write_table(pa.table(FRAME), tmp_path / "a.parquet")
    pq.write_table(pa.table(FRAME[["y"]]), tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet has the column 'a'"):
        Batches(tmp_path, "y")
    FRAME.assign(a=pd.period_range("2024", periods=2)).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match="only pandas reads"):
        Batches(tmp_path / "b.parquet", "y")
