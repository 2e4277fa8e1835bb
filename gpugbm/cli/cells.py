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


@dataclass
class Spelling:
    decimal: str | None = None  # "point" or "comma"; None takes points and no thousands separators
    missing: list[str] = field(default_factory=list)
    date_formats: list[str] = field(default_factory=list)


class Cells:
    """Masks and converted values have an entry for each distinct value; `by_row` spreads them."""

    def __init__(self, name: str, column: pa.Array, spelling: Spelling, n_before: int = 0) -> None:
        encoded = pc.dictionary_encode(column.cast(pa.large_string()).fill_null(""))
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
        self.name, self.spelling, self._n_before = name, spelling, n_before
        self.raw, self._positions = encoded.dictionary, encoded.indices
        trimmed = pc.utf8_trim_whitespace(self.raw)
        absent = pc.is_in(trimmed, pa.array(["", *map(str.strip, spelling.missing)], trimmed.type))
        self.texts = pc.if_else(absent, None, trimmed)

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
        try:
            self.values[:_GLANCE].cast(pa.float64())  # a cast is slow to fail
            numbers = self.values.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        return None if pc.any(pc.is_nan(numbers)).as_py() else numbers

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
        return int(mask[self._positions.to_numpy()].sum())

    def mostly(self, mask: np.ndarray) -> bool:
        """Whether it holds for over half of the rows, or of the distinct values."""
        return bool(mask.any()) and (
            2 * mask.sum() > self.present.sum() or 2 * self.n_rows(mask) > self.n_rows(self.present)
        )

    def first(self, mask: np.ndarray) -> str:
        return self.texts[int(mask.argmax())].as_py()

    def fault(self, mask: np.ndarray, reason: str) -> ValueError:
        row = self._n_before + int((self._positions.to_numpy() == mask.argmax()).argmax()) + 1
        value = self.first(mask)[:60]
        return ValueError(f"column {self.name!r} has {value!r} in data row {row:,}, {reason}")

    def by_row(self, converted: pa.Array) -> pa.Array:
        return converted.take(self._positions)

    def categories(self, names: list[str | None]) -> pa.Array:
        distinct = pc.dictionary_encode(pa.array(names, pa.large_string()))
        return pa.DictionaryArray.from_arrays(self.by_row(distinct.indices), distinct.dictionary)
