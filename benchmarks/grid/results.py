"""Records, one for each library in each case, and what they say of gpugbm."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

from benchmarks.libraries import PEERS

Record = dict[str, Any]

TOLERANCE = 0.01  # how far above the matched peer's loss is still equal accuracy
MEAN_TARGET, LEAST_TARGET, LOSS_TARGET = 3, 1.5, 0.005
LEAST_PEAK = 2**20  # the kernel's count of resident pages is too coarse below this


class Setting(NamedTuple):
    """Records are compared only if they agree on all of these."""

    hardware: str
    threads: int
    scale: float
    seed: int

    @classmethod
    def of(cls, record: Record) -> "Setting":
        return cls(*(record[key] for key in cls._fields))

    def __str__(self) -> str:
        traits = [self.hardware, f"{self.threads} thread{'s' * (self.threads > 1)}"]
        traits += [f"scale {self.scale:g}"] * (self.scale != 1)
        return ", ".join(traits + [f"seed {self.seed}"] * (self.seed != 0))


def merged(records: Iterable[Record]) -> list[Record]:
    """The last record of each library in each case and setting."""
    return list({(Setting.of(one), one["case"], one["library"]): one for one in records}.values())


def seconds(record: Record) -> float:
    return median(record["seconds"])


def peak_bytes(record: Record) -> int | None:
    """The first turn's, since a later one may reuse memory that the library has kept."""
    first = record["peak_bytes"][0]
    return None if first is None else max(first, LEAST_PEAK)


def _excess(record: Record, matched: Record) -> float:
    return (record["loss"] - matched["loss"]) / abs(matched["loss"])


def _timed_peers(records: dict[str, Record]) -> list[Record]:
    """The matched peer is first."""
    return [records[name] for name in PEERS if name in records and "error" not in records[name]]


def accurate_peers(records: dict[str, Record]) -> dict[str, Record]:
    peers = _timed_peers(records)
    return {one["library"]: one for one in peers if _excess(one, peers[0]) <= TOLERANCE}


@dataclass(frozen=True)
class Verdict:
    ours: Record
    matched: Record
    fastest: Record  # of equal accuracy
    outright: Record  # the fastest of any accuracy
    memory: float | None  # our peak over the least among the peers of equal accuracy

    @property
    def speed_up(self) -> float:
        return seconds(self.fastest) / seconds(self.ours)

    @property
    def outright_speed_up(self) -> float:
        return seconds(self.outright) / seconds(self.ours)

    @property
    def excess(self) -> float:
        return _excess(self.ours, self.matched)

    @property
    def outright_excess(self) -> float:
        return _excess(self.outright, self.matched)

    @property
    def interleaved(self) -> bool:
        return self.ours["run"] == self.fastest["run"]


def verdict(ours: Record, records: Iterable[Record]) -> Verdict | None:
    """None unless gpugbm and a peer both ran the case, as it was then defined."""

    def key(record: Record) -> tuple:
        return Setting.of(record), record["case"], record["description"]

    same = {one["library"]: one for one in records if key(one) == key(ours)}
    peers, accurate = _timed_peers(same), accurate_peers(same).values()
    if "error" in ours or not peers:
        return None
    own, least = peak_bytes(ours), min(filter(None, map(peak_bytes, accurate)), default=None)
    memory = own and least and own / least
    return Verdict(ours, peers[0], min(accurate, key=seconds), min(peers, key=seconds), memory)


def by_setting(records: list[Record]) -> dict[Setting, list[Record]]:
    settings = defaultdict(list)
    for record in records:
        settings[Setting.of(record)].append(record)
    return settings


def own_records(records: list[Record]) -> list[Record]:
    return [one for one in records if one["library"] == "gpugbm"]


def verdicts(records: list[Record]) -> list[Verdict]:
    return [found for ours in own_records(records) if (found := verdict(ours, records))]


def grouped(cases: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for case in dict.fromkeys(cases):
        groups[case.partition("/")[0]].append(case)
    return groups
