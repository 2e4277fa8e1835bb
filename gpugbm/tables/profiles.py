"""What a column's training rows hold, added up piece by piece, and the encoding that follows."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gpugbm.tables import columns
from gpugbm.tables.columns import CODES, DATES, EMPTY, NUMBERS, TEXT, ZONED_DATES
from gpugbm.tables.conversion import Encoding, Reading
from gpugbm.tables.encodings import (
    Categories,
    Moments,
    calendar_extremes,
    choose_levels,
    choose_parts,
)


@dataclass
class Profile:
    kinds: set[str] = field(default_factory=set)
    blank_kinds: set[str] = field(default_factory=set)  # of the pieces that have no value
    zones: set[str | None] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    extremes: list[np.ndarray] = field(default_factory=list)  # see `calendar_extremes`

    def add(self, reading: Reading, kept: np.ndarray | slice) -> None:
        kind, is_blank, values, names = reading
        (self.blank_kinds if is_blank else self.kinds).add(kind)
        if kind in (TEXT, CODES):
            counts = np.bincount(values[kept], minlength=len(names)).tolist()
            for name, count in zip(names, counts, strict=False):
                if name and count:
                    self.counts[name] = self.counts.get(name, 0) + count
        elif kind in (DATES, ZONED_DATES):
            zone = columns.zone_of(values)
            self.zones |= {zone} if zone else set()
            local, fraction = columns.seconds_of(values, zone)
            if len(local := local[kept][~np.isnan(fraction[kept])]):
                self.extremes.append(calendar_extremes(local))

    def merge(self, other: "Profile") -> None:
        self.kinds |= other.kinds
        self.blank_kinds |= other.blank_kinds
        self.zones |= other.zones
        self.counts.update(other.counts)
        self.extremes += other.extremes

    def _kind(self) -> str:
        kinds = self.kinds - {CODES} if TEXT in self.kinds else self.kinds
        if len(kinds) > 1:
            first, second, *_ = sorted(kinds)
            raise ValueError(
                f"holds {first} in some parts and {second} in others: give it one type"
            )
        if len(self.zones) > 1:
            raise ValueError(f"has more than one time zone: {sorted(map(str, self.zones))}")
        return min(kinds or self.blank_kinds - {TEXT, EMPTY} or {EMPTY})

    def encoding(self, n_rows: int) -> Encoding:
        """With no target statistics yet."""
        kind = self._kind()
        if kind in (EMPTY, TEXT, CODES):
            return Categories(kind, choose_levels(self.counts, n_rows))
        if kind == NUMBERS:
            return None
        zone = next(iter(self.zones), None)
        if not self.extremes:
            return Moments(kind, 0, zone)
        extremes = np.vstack(self.extremes)
        return Moments(kind, int(extremes[:, 0].min()), zone, choose_parts(extremes))
