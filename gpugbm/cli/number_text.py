"""Numbers from text. A spelling that could mean two numbers is refused until the user says."""

import re
import shlex
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.cells import Cells
from gpugbm.cli.text import note

BOOLEAN = "(?i:true|false)"
_WHOLE = r"[+-]?\d{1,18}"
_SPACES = "' \xa0\u2009\u202f\u2019"


def _number(decimal: str, thousands: str = "") -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)" if thousands else r"\d+"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return rf"[+\-\x{{2212}}]?(?:{digits}|(?i:inf|infinity))"


_THOUSANDS = {None: "", "point": "," + _SPACES, "comma": "." + _SPACES}
_SPELLINGS = {
    decimal: _number("," if decimal == "comma" else ".", thousands)
    for decimal, thousands in _THOUSANDS.items()
}

# What a person would take for a number: any digits, with brackets, a currency or a percent sign.
_DRESSING = r"[\s\p{Zs}\p{Sc}()%+\-\x{2212}\x{2013}]*"
_LOOSE = rf"{_DRESSING}(?:{_SPELLINGS['point']}|{_SPELLINGS['comma']}|\p{{Nd}}+){_DRESSING}"
_WITH_UNIT = r"[+-]?\d[\d.,]*\s*(?P<unit>[^\d\s.,][^\d]{0,10}[23]?)"
_FEWEST_MEASURES = 10  # with fewer values, "36 months" and "60 months" do well as categories


def _spelled(cells: Cells, decimal: str | None) -> np.ndarray:
    if decimal != "comma" and cells.plain_numbers is not None:
        return cells.present
    return cells.matching(_SPELLINGS[decimal], cells.amounts)


def shown_decimal(columns: Iterable[Cells]) -> str | None:
    """The decimal mark, if some numbers can be read only with it and none only with the other."""
    shown, example = set(), None
    for cells in columns:
        if cells.fractions is not None and "point" not in shown:
            head = cells.head()
            shown |= {"point"} if (head.present & ~_spelled(head, "comma")).any() else set()
        if "point" in shown and (cells.fractions is not None or cells.plain_numbers is not None):
            continue  # it can show nothing new
        point, comma = _spelled(cells, "point"), _spelled(cells, "comma")
        if not cells.mostly(point | comma):
            continue
        shown |= {"point"} if (point & ~comma).any() else set()
        shown |= {"comma"} if (comma & ~point).any() else set()
        if example is None and (dressed := (point | comma) & ~_spelled(cells, None)).any():
            example = f"{cells.first(dressed)!r} in column {cells.name!r}"
    if len(shown) != 1:
        return None
    (decimal,) = shown
    if example:
        note(f"read numbers such as {example} with a decimal {decimal}")
    return decimal


def plain_fractions(cells: Cells, separator: str | None) -> pa.Array | None:
    """What `read_numbers` would give, if there is nothing in the column to check or to note."""
    decimal = cells.spelling.decimal
    return cells.fractions if decimal == "point" or (not decimal and separator != ";") else None


def parse_numbers(cells: Cells) -> pa.Array:
    """Each distinct value as a number; null where it is missing or is not one."""
    if cells.all_match(_WHOLE):  # as integers, so that long codes stay exact
        return pc.utf8_ltrim(cells.values, "+").cast(pa.int64())
    decimal = cells.spelling.decimal
    if decimal != "comma" and cells.plain_numbers is not None:
        return cells.plain_numbers
    texts = pc.if_else(pa.array(_spelled(cells, decimal)), cells.amounts, None)
    if decimal:
        texts = pc.replace_substring_regex(texts, f"[{_THOUSANDS[decimal]}]", "")
        texts = pc.replace_substring(texts, ",", ".")
    return pc.utf8_ltrim(pc.replace_substring(texts, "\u2212", "-"), "+").cast(pa.float64())


def parse_booleans(cells: Cells) -> pa.Array:
    return pc.equal(pc.ascii_lower(cells.values), "true")


def looks_numeric(cells: Cells) -> bool:
    if cells.mostly(cells.matching(_LOOSE)):
        return True
    with_unit = cells.matching(_WITH_UNIT)
    if with_unit.sum() <= _FEWEST_MEASURES or not cells.mostly(with_unit):
        return False
    units = pc.extract_regex(cells.values.filter(pa.array(with_unit)), f"^{_WITH_UNIT}$")
    return len(units.field("unit").unique()) == 1


def check_points(cells: Cells, separator: str | None) -> None:
    """In a file with semicolons and no known decimal mark, 1.234 may well be over a thousand."""
    if separator != ";" or cells.spelling.decimal:
        return
    if (grouped := cells.matching(r"-?[1-9]\d{0,2}\.\d{3}", cells.amounts)).any():
        raise cells.fault(
            grouped,
            "which is ambiguous: pass --decimal point if it is a fraction, or --decimal comma if "
            "the point marks thousands",
        )


def not_a_number(cells: Cells, unread: np.ndarray, otherwise: str = "") -> ValueError:
    """The error for the first of the values `unread`, with the fix that suits it."""
    value, examples = cells.first(unread), {"point": "1,234.5", "comma": "1.234,5"}
    fixes = [
        f"--decimal {decimal} if its numbers are written like {example}"
        for decimal, example in examples.items()
        if decimal != cells.spelling.decimal and _spelled(cells, decimal)[unread.argmax()]
    ]
    if fixes:
        fix = "pass " + ", or ".join(fixes)
    elif re.search(r"\d", value) and not value.startswith("#"):  # not a spreadsheet's #DIV/0!
        fix = "write it like -1234.5, with no unit"
    else:
        fix = f"correct it, or pass --missing {shlex.quote(value[:60])}"
    return cells.fault(unread, f"which is not a plain number: {fix}{otherwise}")


def read_numbers(cells: Cells, otherwise: str = "") -> pa.Array:
    """A number for each row. True and false are 1 and 0."""
    numbers = parse_numbers(cells)
    if cells.unread(numbers).any() and (booleans := cells.matching(BOOLEAN)).any():
        numbers = pc.if_else(pa.array(booleans), parse_booleans(cells).cast(numbers.type), numbers)
    if (unread := cells.unread(numbers)).any():
        raise not_a_number(cells, unread, otherwise)
    return cells.by_row(numbers)
