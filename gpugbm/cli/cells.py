"""A column of text, as its distinct values, and how the user says that values are spelled."""

import unicodedata
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# What stands for a missing number or date, in lower case. Among categories, each is a category.
MISSING_MARKS = pa.array(
    ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n", "?", "-", "--", "."]
)
_GLANCE = 100  # values
_CURRENCY = r"^([+-]?)\p{Sc}\p{Zs}?|\p{Zs}?\p{Sc}$"


def tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ")).strip()


def folded(text: str) -> str:
    return tidy(text).casefold()


def _joined(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _as_floats(texts: pa.Array) -> pa.Array | None:
    try:
        numbers = _joined(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return None if pc.any(pc.is_nan(numbers)).as_py() else numbers


@dataclass
class Spelling:
    decimal: str | None = None  # "point" or "comma"; None takes points and no thousands separators
    missing: list[str] = field(default_factory=list)
    date_formats: list[str] = field(default_factory=list)


class Cells:
    """Masks and converted values have an entry for each distinct value; `by_row` spreads them."""

    def __init__(self, name: str, column: pa.Array, spelling: Spelling, n_before: int = 0) -> None:
        self.name, self.spelling, self._n_before, self._column = name, spelling, n_before, column

    def head(self) -> "Cells":
        return Cells(self.name, self._column[:_GLANCE], self.spelling, self._n_before)

    def _without_absent(self, texts: pa.Array) -> pa.Array:
        if not self.spelling.missing and pc.min(pc.binary_length(texts)).as_py():
            return texts
        absent = pa.array(["", *map(str.strip, self.spelling.missing)], texts.type)
        return pc.if_else(pc.is_in(texts, absent), None, texts)

    @cached_property
    def fractions(self) -> pa.Array | None:
        """A number for each row, if all are written like -1234.5 and an early one is not whole.

        Such values seldom repeat, so it is quicker to parse them all than to find the distinct.
        """
        if self._column.type not in (pa.string(), pa.large_string()):
            return None
        early = _as_floats(self._without_absent(self._column[:_GLANCE]))
        if early is None or not pc.any(pc.not_equal(pc.floor(early), early)).as_py():
            return None
        return _as_floats(self._without_absent(self._column))

    def some_whole_matches(self, pattern: str) -> bool:
        """Among the rows whose `fractions` are whole numbers."""
        whole = self._column.filter(pc.equal(pc.floor(self.fractions), self.fractions))
        return bool(self.matching(pattern, _joined(whole)).any())

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return _joined(pc.dictionary_encode(self._column.cast(pa.large_string()).fill_null("")))

    @property
    def raw(self) -> pa.Array:
        return self._encoded.dictionary

    @cached_property
    def texts(self) -> pa.Array:
        return self._without_absent(pc.utf8_trim_whitespace(self.raw))

    @cached_property
    def marks(self) -> np.ndarray:
        return pc.is_in(pc.ascii_lower(self.texts), MISSING_MARKS).to_numpy(zero_copy_only=False)

    @cached_property
    def values(self) -> pa.Array:
        """The texts, where they are meant as numbers or dates."""
        return pc.if_else(pa.array(self.marks), None, self.texts)

    @cached_property
    def present(self) -> np.ndarray:
        return self.values.is_valid().to_numpy(zero_copy_only=False)

    @cached_property
    def plain_numbers(self) -> pa.Array | None:
        """The values, if all are written like -1234.5. That spares them every pattern."""
        if _as_floats(self.values[:_GLANCE]) is None:  # a cast is slow to fail
            return None
        return _as_floats(self.values)

    @cached_property
    def amounts(self) -> pa.Array:
        """The values without their currency sign, if the column has only one."""
        if self.plain_numbers is not None:
            return self.values
        priced = self.values.filter(pc.match_substring_regex(self.values, r"\p{Sc}"))
        signs = pc.extract_regex(priced, r"(?P<sign>\p{Sc})").field("sign").unique()
        if len(signs) != 1:
            return self.values
        return pc.replace_substring_regex(self.values, _CURRENCY, r"\1")

    def matching(self, pattern: str, texts: pa.Array | None = None) -> np.ndarray:
        found = pc.match_substring_regex(
            self.values if texts is None else texts, f"^(?:{pattern})$"
        )
        return found.fill_null(False).to_numpy(zero_copy_only=False)

    def all_match(self, pattern: str) -> bool:
        glanced = self.matching(pattern, self.values[:_GLANCE]) == self.present[:_GLANCE]
        return bool(glanced.all() and (self.matching(pattern) == self.present).all())

    def unread(self, converted: pa.Array) -> np.ndarray:
        return self.present & converted.is_null().to_numpy(zero_copy_only=False)

    def n_rows(self, mask: np.ndarray) -> int:
        return int(mask[self._encoded.indices.to_numpy()].sum())

    def mostly(self, mask: np.ndarray) -> bool:
        """Whether it holds for over half of the rows, or of the distinct values."""
        return bool(mask.any()) and (
            2 * mask.sum() > self.present.sum() or 2 * self.n_rows(mask) > self.n_rows(self.present)
        )

    def first(self, mask: np.ndarray) -> str:
        return self.texts[int(mask.argmax())].as_py()

    def fault(self, mask: np.ndarray, reason: str) -> ValueError:
        row = self._n_before + int((self._encoded.indices.to_numpy() == mask.argmax()).argmax()) + 1
        value = self.first(mask)[:60]
        return ValueError(f"column {self.name!r} has {value!r} in data row {row:,}, {reason}")

    def by_row(self, converted: pa.Array) -> pa.Array:
        return converted.take(self._encoded.indices)

    def categories(self, names: list[str | None]) -> pa.Array:
        distinct = pc.dictionary_encode(pa.array(names, pa.large_string()))
        return pa.DictionaryArray.from_arrays(self.by_row(distinct.indices), distinct.dictionary)
