"""What each column of a text file holds, judged in training from all of its values."""

import shlex

import pyarrow as pa

from gpugbm.cli import date_text, number_text
from gpugbm.cli.cells import Cells, tidy
from gpugbm.cli.text import note
from gpugbm.tables.columns import DATES, DURATIONS, TIMES, ZONED_DATES

_PADDED_CODE = r"0\d+"


def _are_plain_codes(cells: Cells) -> bool:
    mark = "," if cells.spelling.decimal == "comma" else "."
    return cells.all_match(rf"(?:0|-?[1-9]\d{{0,17}})|-?(?:0|[1-9]\d{{0,14}})[{mark}]0")


def as_text(cells: Cells) -> pa.Array:
    return cells.categories([text and tidy(text) for text in cells.texts.to_pylist()])


def as_categories(cells: Cells) -> pa.Array:
    """Plain integers stay numbers, as they would be in a data frame or a Parquet file."""
    if cells.marks.any() or not _are_plain_codes(cells):
        return as_text(cells)
    return number_text.read_numbers(cells)


def _kind_of_moments(cells: Cells) -> str | None:
    for date_format in cells.spelling.date_formats:
        first = pa.array([cells.first(cells.present)])
        if date_text.parse_by_format(first, date_format).null_count == 0:
            unread = cells.unread(date_text.parse_by_format(cells.values, date_format))
            if cells.mostly(cells.present & ~unread):
                return ZONED_DATES if "%z" in date_format else DATES
    if cells.mostly(cells.matching(date_text.DATE_LIKE)):
        return ZONED_DATES if cells.mostly(cells.matching(date_text.ISO_ZONED)) else DATES
    if not cells.mostly(spans := cells.matching(date_text.DURATION)):
        return None
    return (
        DURATIONS if (spans & cells.unread(date_text.parse_moments(cells, TIMES))).any() else TIMES
    )


class Inference:
    """Reads one file's columns, and keeps what prediction must know to read them alike."""

    def __init__(self, separator: str | None) -> None:
        self._separator = separator
        self.date_formats: dict[str, list[str]] = {}

    def numbers(self, cells: Cells, otherwise: str = "") -> pa.Array:
        if (fractions := number_text.plain_fractions(cells, self._separator)) is not None:
            return fractions
        number_text.check_points(cells, self._separator)
        return self._noting_marks(cells, number_text.read_numbers(cells, otherwise))

    def _noting_marks(self, cells: Cells, column: pa.Array) -> pa.Array:
        if cells.marks.any():
            count, mark = cells.n_rows(cells.marks), cells.first(cells.marks)
            note(f"column {cells.name!r}: read {count:,} value(s) such as {mark!r} as missing")
        return column

    def _moments(self, cells: Cells, kind: str, otherwise: str) -> pa.Array:
        found = date_text.choose_format(cells, otherwise) if kind == DATES else []
        if formats := [*cells.spelling.date_formats, *found]:
            self.date_formats[cells.name] = formats
        return self._noting_marks(cells, date_text.read_moments(cells, kind, formats, otherwise))

    def column(self, cells: Cells, as_categories: str, as_numbers: str) -> pa.Array:
        """The last two are the options with which the user can overrule it."""
        fractions = number_text.plain_fractions(cells, self._separator)
        if fractions is not None and not (
            cells.spelling.date_formats or cells.some_whole_matches(_PADDED_CODE)
        ):
            return fractions
        if not cells.present.any():
            return as_text(cells)
        otherwise = f". If it holds categories, pass {as_categories}"
        plain = not cells.unread(number_text.parse_numbers(cells)).any()
        if (cells.spelling.date_formats or not plain) and (kind := _kind_of_moments(cells)):
            return self._moments(cells, kind, otherwise)
        if cells.all_match(number_text.BOOLEAN):
            return self._noting_marks(cells, cells.by_row(number_text.parse_booleans(cells)))
        if (padded := cells.matching(_PADDED_CODE)).any() and (plain or cells.mostly(padded)):
            note(
                f"column {cells.name!r} has codes such as {cells.first(padded)!r}, so it holds "
                f"categories. If they are quantities, pass {as_numbers}"
            )
            return as_text(cells)
        if plain or number_text.looks_numeric(cells):
            return self.numbers(cells, otherwise)
        return as_text(cells)

    def feature(self, cells: Cells) -> pa.Array:
        name = shlex.quote(cells.name)
        return self.column(cells, f"--categorical-features {name}", f"--numeric {name}")

    def classes(self, cells: Cells) -> pa.Array:
        if cells.present.any() and cells.all_match(number_text.BOOLEAN):
            return self._noting_marks(cells, cells.by_row(number_text.parse_booleans(cells)))
        if cells.present.sum() > 1 and _are_plain_codes(cells):
            return self.numbers(cells)
        return as_text(cells)
