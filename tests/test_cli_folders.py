"""Folders of Parquet files, streamed fits and checkpoints from the shell."""

import os
import signal
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpugbm import Batches, GBMRegressor, load
from gpugbm.cli import datafile, summary
from gpugbm.fitting import journal
from tests.test_cli_tables import CHECKOUT, as_text, refusal, shell, write  # noqa: F401

# ruff: noqa: F811 (the fixtures are imported)

ROWS = np.arange(600)
A, NOISE = np.random.default_rng(0).normal(size=(2, len(ROWS))).round(3)
DAYS = [date(2024, 1, 1) + timedelta(int(row)) for row in ROWS]
GAPS = (ROWS % 11 == 0) | ((ROWS >= 100) & (ROWS < 320))  # some batches have no target at all
FEATURES = pa.table(
    {
        "a": A,
        "town": [f"t{row % 150}" for row in ROWS],
        "floor": ROWS % 4,
        "day": DAYS,
        "size": ["NA" if row % 50 == 7 else str(row if row < 300 else row / 2) for row in ROWS],
    }
)
Y = A + NOISE + ROWS % 4
TRAIN = ["train", "--out=new.gbm", "--n-estimators=4", "--target=y"]

# The columns besides the features, and the options.
CASES = {
    "no target in some rows": ({"y": pa.array(Y, mask=GAPS)}, "--holdout=last"),
    "classes": ({"y": pa.array(np.where(A > 0, "p", "q"), mask=GAPS)}, "--class-weight=balanced"),
    "numbered classes": ({"y": ROWS // 200}, ""),
    "marks": ({"y": Y}, "--ignore=day --categorical-features=floor --numeric=size"),
    "roles": (
        {"y": Y, "w": ROWS % 3, "o": NOISE, "g": [f"g{row % 20}" for row in ROWS]},
        "--weight=w --offset=o --groups=g",
    ),
    "ranking": ({"y": ROWS % 3, "q": ROWS % 40}, "--qid=q"),
    "survival": ({"y": np.exp(A), "died": NOISE > 0}, "--objective=aft --event=died"),
    "labels": ({"y": A > 0, "z": pa.array(NOISE > 0, mask=GAPS)}, "--target=z"),
    "early stopping": ({"y": Y}, "--early-stopping-rounds=2"),
    "default": ({"y": pa.array(Y, mask=GAPS)}, "--n-estimators=auto --learning-rate=0.8"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()


@pytest.fixture
def stream(monkeypatch):
    """From its call on, Parquet of any size is streamed, and reading a feature whole fails."""
    whole = datafile.DataFile.whole

    def checked(file, positions):
        assert "a" not in [file.names[position] for position in positions]
        return whole(file, positions)

    def start():
        monkeypatch.setattr(datafile, "MOST_HELD_CELLS", 0)
        monkeypatch.setattr(datafile, "MOST_BATCH_ROWS", 150)
        monkeypatch.setattr(datafile.DataFile, "whole", checked)

    return start


def write_both(features=FEATURES, **columns):
    table = pa.table(features.to_pydict() | columns)
    pq.write_table(table, "one.parquet")
    for number, part in enumerate([table[:0], table[:70], table[70:71], table[71:]]):
        order = table.column_names[:: -1 if number == 2 else 1]
        pq.write_table(part.select(order), f"parts/{number}.parquet")
    write("", "parts/_SUCCESS"), write("x", "parts/.0.parquet.crc")


@pytest.mark.parametrize("case", CASES)
def test_a_streamed_folder_gives_the_model_and_score_of_one_file(case, shell, stream):
    columns, options = CASES[case]
    write_both(**columns)
    printed, held = shell(*TRAIN, "one.parquet", *options.split()), load("new.gbm")
    stream()
    assert shell(*TRAIN, "parts", *options.split()) == printed and "| metric" in printed
    assert load("new.gbm").forest_ == held.forest_
    assert load("new.gbm").file_settings_ == held.file_settings_


def test_a_streamed_folder_continues_a_model_of_text(shell, stream):
    texts = FEATURES.set_column(3, "day", [[f"{day:%d/%m/%Y}" for day in DAYS]])
    write_both(texts, y=Y)
    name = write(as_text(pq.read_table("one.parquet")))
    shell(*TRAIN, name, "--out=first.gbm")
    shell(*TRAIN, name, "--out=long.gbm", "--n-estimators=8")
    stream()
    shell(*TRAIN, "parts", "--init-model=first.gbm")
    assert load("new.gbm").forest_ == load("long.gbm").forest_


def test_the_other_commands_take_a_folder(shell, stream):
    write_both(y=pa.array(Y, mask=GAPS))
    shell(*TRAIN, "one.parquet")
    commands = [["predict", "new.gbm", "--keep=town"], ["evaluate", "new.gbm"], ["cv", *TRAIN[2:]]]
    printed = [shell(*command, "one.parquet") for command in commands]
    stream()
    assert [shell(*command, "parts") for command in commands] == printed


def test_folder_names_are_columns_as_in_python(shell, stream):
    city = pa.array(np.where(A > 0, "São Paulo", "a/b"), mask=ROWS % 9 == 0)
    table = pa.table({"a": A, "y": Y, "floor": ROWS % 4, "city": city})
    pq.write_to_dataset(table, "parts", ["floor", "city"])
    stream()
    shell(*TRAIN, "parts")
    expected, model = GBMRegressor(n_estimators=4).fit(Batches("parts", "y")), load("new.gbm")
    assert model.forest_ == expected.forest_
    assert model.schema_.encodings[2].levels == expected.schema_.encodings[2].levels
    assert "numbers: 'a', 'floor'" in shell(*TRAIN, "parts", "--numeric=floor")


def test_types_that_differ_in_width_or_coding_are_one(shell):
    towns = pa.array([f"t{row}" for row in range(200)])
    small = pa.dictionary(pa.int8(), pa.string())
    parts = [
        {"a": ROWS[:100], "town": towns[:100].dictionary_encode().cast(small), "b": pa.nulls(100)},
        {"a": A[:100], "town": towns[100:].dictionary_encode().cast(small), "b": towns[:100]},
    ]
    for number, part in enumerate(parts):
        pq.write_table(pa.table(part | {"y": Y[:100]}), f"parts/{number}.parquet")
    shell(*TRAIN, "parts")
    whole = {"a": [*ROWS[:100], *A[:100]], "town": towns, "b": [None] * 100 + towns[:100].tolist()}
    expected = GBMRegressor(n_estimators=4).fit(pa.table(whole), np.tile(Y[:100], 2))
    assert load("new.gbm").forest_ == expected.forest_


def rewrite(change):
    pq.write_table(change(pq.read_table("parts/3.parquet")), "parts/3.parquet")


FAULTS = {
    "parts has no Parquet files": lambda: [one.unlink() for one in Path("parts").glob("?.parquet")],
    "parts has no data rows": lambda: [one.unlink() for one in Path("parts").glob("[123]*")],
    "notes.txt cannot be read as Parquet": lambda: write("Exported today", "parts/notes.txt"),
    "3.parquet cannot be read as Parquet": lambda: os.truncate("parts/3.parquet", 2000),
    "3.parquet has the column 'floor'": lambda: rewrite(lambda part: part.drop_columns("floor")),
    "string in parts/3.parquet": lambda: rewrite(lambda part: part.set_column(0, "a", part[1])),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_folder_is_refused_with_its_cause(cause, refusal, stream):
    write_both(y=Y)
    FAULTS[cause]()
    stream()
    assert cause in refusal(*TRAIN, "parts")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--out=parts/new.gbm", "in the folder of data"),
        ("--checkpoint=parts/saved", "in the folder of data"),
        ("--checkpoint=./new.gbm", "also --out"),
        ("--checkpoint=one.parquet", "one.parquet"),
        ("--checkpoint=exam", "exam.score"),
    ],
)
def test_no_output_spoils_another_file(option, cause, refusal):
    write_both(y=Y)
    write("A+", "exam.score")
    assert cause in refusal(*TRAIN, "parts", option)


KILLED_IN_THE_SECOND_FIT = """
import os, signal, sys
from gpugbm.cli import main
from gpugbm.formats.checkpoint import CheckpointFile
write = CheckpointFile.write
needless = {"pandas", "duckdb", "gpugbm.cli.report"}
needless -= {"pandas"} & sys.modules.keys()  # scikit-learn 1.9 imports it itself
def fatal(file, checkpoint):
    write(file, checkpoint)
    if checkpoint.runs and file.path.endswith(".score"):
        assert not needless & sys.modules.keys()
        os.kill(os.getpid(), signal.SIGKILL)
CheckpointFile.write = fatal
main()
"""


def test_a_killed_command_goes_on_and_then_removes_its_checkpoints(shell, refusal, monkeypatch):
    write_both(y=Y)
    command = [*TRAIN, "parts", "--subsample=0.7"]
    printed, expected, before = shell(*command), load("new.gbm"), sorted(os.listdir())
    command.append("--checkpoint=saved")
    program = [sys.executable, "-c", KILLED_IN_THE_SECOND_FIT, *command]
    killed = subprocess.run(program, env=os.environ | {"PYTHONPATH": str(CHECKOUT)})
    assert killed.returncode == -signal.SIGKILL
    assert "other subsample" in refusal(*command, "--subsample=0.5")

    begin_run, replayed = journal.Journal.begin_run, []

    def watched(*arguments):
        replayed.append(begin_run(*arguments))
        return replayed[-1]

    monkeypatch.setattr(journal.Journal, "begin_run", watched)
    os.remove("new.gbm")
    assert shell(*command) == printed and load("new.gbm").forest_ == expected.forest_
    assert [forest.n_rounds for forest in replayed] == [4, 1]
    assert sorted(os.listdir()) == before


def test_deleting_the_checkpoint_starts_both_fits_afresh(shell, monkeypatch):
    write_both(y=Y)
    with monkeypatch.context() as patch:
        patch.setattr(summary, "metrics_table", lambda *_: sys.exit(1))
        with pytest.raises(SystemExit):
            shell(*TRAIN, "parts", "--checkpoint=saved")
    os.remove("saved")
    assert Path("saved.score").exists()
    assert "| metric" in shell(*TRAIN, "parts", "--checkpoint=saved", "--max-depth=2")
