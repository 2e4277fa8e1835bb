"""Dates, times and durations from text, parsed by DuckDB."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from gpugbm.cli.cells import Cells
from gpugbm.cli.delimited import batches_of, literal, shared_connection
from gpugbm.cli.text import note
from gpugbm.tables.columns import DATES, DURATIONS, TIMES, ZONED_DATES

CLOCK = r"\d+:\d\d(?::\d\d(?:\.\d+)?)?"
DURATION = rf"-?(?:(?:\d+ days?,? \+?)?{CLOCK}|\d+ days?)"
_YEAR_FIRST = r"\d{4}(?:-\d\d?-|/\d\d?/)\d\d?"
_ISO = rf"{_YEAR_FIRST}(?:[ T]{CLOCK})?"
ISO_ZONED = rf"{_YEAR_FIRST}[ T]{CLOCK}(?:Z| UTC|[+-]\d\d(?::?\d\d)?)"
_YEAR_LAST = r"\d\d?(?:/\d\d?/|-\d\d?-|\.\d\d?\.)\d{4}"
_SHORT_YEAR = r"\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d|\d\d\.\d\d\.\d\d"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED = rf"(?:\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )"
_ANY_TIME = r"(?:,? \d\d?:.*|T\d\d:.*)?"
DATE_LIKE = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_YEAR_LAST}|{_SHORT_YEAR}|{_NAMED}\d{{2,4}}){_ANY_TIME}"
)

_TIMES_OF_DAY = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_UNAMBIGUOUS = [
    "%Y.%m.%d",
    *(
        form.replace("%b", month)
        for form in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
        for month in ("%b", "%B")
    ),
]
_DAY_OR_MONTH_FIRST = [
    mark.join(parts) for mark in "/.-" for parts in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
]


def _evaluate(expression: str, texts: pa.Array) -> pa.Array:
    connection = shared_connection()
    connection.register("cells", pa.table({"text": texts}))
    try:
        result = connection.sql(f"SELECT {expression} FROM cells")
        return batches_of(result, 2**20).read_all().column(0).combine_chunks()
    finally:
        connection.unregister("cells")


def _only(cells: Cells, mask: np.ndarray) -> pa.Array:
    return cells.values.take(pa.array(np.arange(len(mask)), mask=~mask))


def parse_by_format(texts: pa.Array, date_format: str) -> pa.Array:
    """A format without hours also takes the usual times of day after it."""
    import duckdb

    has_time = "%H" in date_format or "%I" in date_format
    times = [""] if has_time else _TIMES_OF_DAY
    formats = ", ".join(literal(date_format + time) for time in times)
    try:
        parsed = _evaluate(f"try_strptime(text, [{formats}])::TIMESTAMP", texts)
    except duckdb.Error as error:
        raise ValueError(f"--date-format {date_format!r}: {str(error).splitlines()[0]}") from None
    # %Y would take 24 for the year 24.
    days = parsed.to_numpy(zero_copy_only=False)
    return pa.array(days, mask=~(days >= np.datetime64("1000-01-01")))


def parse_dates(cells: Cells, formats: Sequence[str]) -> pa.Array:
    """Each distinct value by the first format that reads it, else by one that needs no telling."""
    dates = pa.nulls(len(cells.values), pa.timestamp("us"))
    for date_format in (*formats, None, *_UNAMBIGUOUS):
        if not (unread := cells.unread(dates)).any():
            break
        if date_format is None:
            parsed = _evaluate("try_cast(text AS TIMESTAMP)", _only(cells, cells.matching(_ISO)))
        else:
            parsed = parse_by_format(_only(cells, unread), date_format)
        dates = dates.fill_null(parsed)
    return dates


def choose_format(cells: Cells, otherwise: str = "") -> list[str]:
    """The order of day and month, if the column has such dates and they show it."""
    unread = cells.unread(parse_dates(cells, cells.spelling.date_formats))
    doubtful = cells.matching(_YEAR_LAST + _ANY_TIME)
    # Where a given format reads some of them, another for the rest would mix the two orders.
    if not doubtful.any() or not unread[doubtful].all():
        return []
    texts = cells.values.filter(pa.array(doubtful))
    failures = {form: parse_by_format(texts, form).null_count for form in _DAY_OR_MONTH_FIRST}
    best, second = sorted(failures, key=failures.__getitem__)[:2]
    if failures[second] == 0:
        raise cells.fault(
            doubtful,
            f"and no date in it shows whether the day or the month is first: pass --date-format "
            f"{best} or --date-format {second}{otherwise}",
        )
    note(f"column {cells.name!r}: read dates as {best}")
    return [best]


def parse_moments(cells: Cells, kind: str, formats: Sequence[str] = ()) -> pa.Array:
    if kind == DATES:
        return parse_dates(cells, formats)
    if kind == ZONED_DATES:
        zoned = _evaluate("try_cast(text AS TIMESTAMPTZ)", _only(cells, cells.matching(ISO_ZONED)))
        for date_format in (one for one in formats if "%z" in one):
            zoned = zoned.fill_null(parse_by_format(cells.values, date_format).cast(zoned.type))
        return zoned
    if kind == TIMES:
        clocks = _only(cells, cells.matching(r"([01]?\d|2[0-3]):.*") & cells.matching(CLOCK))
        return _evaluate("try_cast(text AS TIME)", clocks)
    spans = _only(cells, cells.matching(DURATION))
    microseconds = "epoch_us(try_cast(regexp_replace(text, '[,+]', '', 'g') AS INTERVAL))"
    return _evaluate(microseconds, spans).cast(pa.duration("us"))


def read_moments(cells: Cells, kind: str, formats: Sequence[str], otherwise: str = "") -> pa.Array:
    moments = parse_moments(cells, kind, formats)
    if (unread := cells.unread(moments)).any():
        like = " or ".join([*formats, "2024-01-31"])
        expected = {
            DATES: f"a date like {like}, with no time zone: correct it, or pass --date-format "
            "(such as %d/%m/%Y or %m/%d/%y) or --missing",
            ZONED_DATES: "a date with a time zone like 2024-01-31 09:30:00+01:00: correct it",
            TIMES: "a time of day like 09:30:00: correct it",
            DURATIONS: "a duration like 36:00:00 or 1 day 12:00:00: correct it",
        }
        raise cells.fault(unread, f"which is not {expected[kind]}{otherwise}")
    return cells.by_row(moments)
