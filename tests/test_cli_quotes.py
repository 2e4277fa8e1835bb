"""Stray quotes that swallow rows are refused, and texts of several lines are kept."""

import csv

import pytest

from gpugbm.cli import delimited
from gpugbm.cli.datafile import open_data

LONG = "x" * 1000


def _count_rows(path):
    with open_data(path, None, None, ["c"]) as file:
        return len(file.whole([0])[0])


def _with_quotes(path, n_rows, rows, column):
    lines = [["a", "b", "c"], *([str(row), LONG, "1"] for row in range(n_rows))]
    for row in rows:
        lines[row][column] = '"' + lines[row][column]
    path.write_text("".join(",".join(line) + "\n" for line in lines))
    return path


@pytest.mark.parametrize("column", [0, 1, 2])
def test_two_stray_quotes_are_refused(tmp_path, column):
    with pytest.raises(ValueError, match=r"quote before .* never closed"):
        _count_rows(_with_quotes(tmp_path / "rows.csv", 200, [100, 110], column))


@pytest.mark.parametrize("row", [25_000, 31_600])
def test_an_open_quote_that_runs_into_the_last_buffer_is_refused(tmp_path, row):
    path = _with_quotes(tmp_path / "rows.csv", 32_000, [row], 1)
    with pytest.raises(ValueError, match=f"quote in row {row + 1:,} that is never closed"):
        _count_rows(path)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("width", [1, 3])
def test_texts_of_several_lines_are_kept(tmp_path, monkeypatch, line_end, width):
    monkeypatch.setattr(delimited, "_BUFFER_BYTES", 0)
    texts = ["1 Mill Lane, Leeds\nYorkshire, UK", "a\r\n\r\nb\n", 'a "b",,,,,\nc', "plain"]
    with open(path := tmp_path / "rows.csv", "w", newline="") as file:
        rows = [["a", "c", "b"], *([row, texts[row % 4], 1] for row in range(40))]
        csv.writer(file, lineterminator=line_end).writerows(
            row[1:2] if width == 1 else row for row in rows
        )
    assert _count_rows(path) == 40


@pytest.mark.parametrize(
    "row",
    [
        [1, 2, 3, "1 Mill Lane, Leeds, Yorks, UK\nAnn, Bob, Cy, Di", 5, 6, 7],
        [1, "Flat 2, Rose House\n7, Mill Lane, Otley\nLeeds, Yorks, UK\nEarth, Sol", 3],
        ["\n".join(["Well, hello"] * 6 + ["bye"]), 1],
    ],
)
def test_a_text_whose_commas_fit_the_columns_is_kept(tmp_path, row):
    with open(path := tmp_path / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([list("cdefghi")[: len(row)], range(len(row)), row, row])
    assert _count_rows(path) == 3
