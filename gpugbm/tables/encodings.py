"""How a column that is not plain numbers becomes features."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from gpugbm.maths.categories import MAX_SET_LEVELS

TEXT, CODES = "text", "numbered categories"
DAY = 86400
MOST_BLOCKS = 4
LEAST_BLOCK_LEVEL_ROWS = 10


def _days_into(unit: str, seconds: np.ndarray) -> np.ndarray:
    days = (seconds // DAY).astype("M8[D]")
    return (days - days.astype(f"M8[{unit}]")).astype(np.int64)


# A part of the calendar, and the days that a column must span for it to say something new.
CALENDAR = {
    "time of day": (lambda seconds: seconds % DAY, 2),
    "day of week": (lambda seconds: (seconds // DAY + 3) % 7, 14),
    "day of month": (lambda seconds: _days_into("M", seconds), 62),
    "day of year": (lambda seconds: _days_into("Y", seconds), 400),
}


@dataclass(frozen=True, eq=False)
class Categories:
    """Level i of `levels` has the code i + 1. Code 0 is for missing, rare and unseen values."""

    kind: str
    levels: list[str]  # sorted
    statistics: np.ndarray | None = None  # (features, codes); without it the feature is the code
    n_blocks: int = 0  # the last rows of `statistics` are codes within a block of common levels

    def set_levels(self) -> dict[int, int]:
        """Its features that are codes, and the highest code of each."""
        if self.statistics is None:
            return {0: len(self.levels)}
        blocks = range(self.width - self.n_blocks, self.width)
        return {index: int(self.statistics[index].max()) for index in blocks}

    @property
    def width(self) -> int:
        return 1 if self.statistics is None else len(self.statistics)

    def __reduce__(self) -> tuple[Any, ...]:
        return Categories, (self.kind, self.levels, self.statistics, self.n_blocks)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        codes: dict[str | None, int] = {level: code for code, level in enumerate(self.levels, 1)}
        if self.kind == CODES:
            for pair in (("0", "False"), ("1", "True")):
                codes |= {
                    name: codes[other]
                    for name, other in (pair, pair[::-1])
                    if other in codes and name not in codes
                }
        return codes

    def codes_of(self, names: list[str | None], positions: np.ndarray) -> np.ndarray:
        codes = [*map(self._codes.get, names, repeat(0)), 0]
        return np.array(codes, np.uint8 if len(self.levels) < 256 else np.int32).take(positions)

    def features(self, codes: np.ndarray) -> list[np.ndarray]:
        if self.statistics is None:
            return [codes]
        n_statistics = self.width - self.n_blocks
        rows = *self.statistics[:n_statistics], *self.statistics[n_statistics:].astype(np.uint8)
        codes = codes.astype(np.intp)  # once, and not within each look-up
        return [row.take(codes) for row in rows]

    @property
    def cell_type(self) -> type | None:
        """The Python type whose text is a level's name."""
        return {TEXT: str, CODES: int}.get(self.kind)

    def without_statistics(self) -> "Categories":
        """The one feature is then the code."""
        return Categories(self.kind, self.levels)

    def features_of(self, name: str | None) -> list[float]:
        code = self._codes.get(name, 0)
        return [float(code)] if self.statistics is None else self.statistics[:, code].tolist()


def choose_levels(counts: Counter[str], n_rows: int) -> list[str]:
    """The levels worth a code. One that is seen once is not, in a column of many or of IDs."""
    repeated = [name for name, count in counts.items() if count > 1]
    singles = len(counts) - len(repeated)
    like_ids = len(counts) > MAX_SET_LEVELS or singles > max(n_rows / 2, 10)
    return sorted(repeated if like_ids else counts)


def common_blocks(counts: np.ndarray) -> np.ndarray:
    """(blocks, codes): the commonest levels, numbered from 1 in blocks small enough for sets.

    A level's mean target says nothing of its interactions, and may drown in other columns' effects.
    """
    order = np.argsort(-counts, kind="stable")[: MOST_BLOCKS * MAX_SET_LEVELS]
    common = 1 + order[counts[order] >= LEAST_BLOCK_LEVEL_ROWS]
    blocks, numbers = np.divmod(np.arange(len(common)), MAX_SET_LEVELS)
    table = np.zeros((-(-len(common) // MAX_SET_LEVELS), len(counts) + 1))
    table[blocks, common] = numbers + 1
    return table


@dataclass(frozen=True)
class Moments:
    """Dates, times or durations: seconds from `origin`, then some parts of the calendar."""

    kind: str
    origin: int = 0
    zone: str | None = None
    parts: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return 1 + len(self.parts)

    def features(
        self, whole: np.ndarray, fraction: np.ndarray, local: np.ndarray
    ) -> list[np.ndarray]:
        parts = [CALENDAR[part][0](local) + 0 * fraction for part in self.parts]  # NaN if missing
        return [(whole - self.origin) + fraction, *parts]


def calendar_extremes(local_seconds: np.ndarray) -> np.ndarray:
    """(2, 1 + parts): the least and the greatest of some times, and of each of their parts.

    The extremes of several sets of times are those of the sets' own, stacked.
    """
    every = local_seconds, *(part(local_seconds) for part, _ in CALENDAR.values())
    return np.array([(one.min(), one.max()) for one in every]).T


def choose_parts(extremes: np.ndarray) -> tuple[str, ...]:
    span, *ranges = np.ptp(extremes, axis=0)
    return tuple(
        name
        for (name, (_, days)), varies in zip(CALENDAR.items(), ranges, strict=True)
        if span / DAY >= days and varies
    )
