"""The records as Markdown."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean, median
from textwrap import fill

from benchmarks.grid import results
from benchmarks.grid.results import LEAST_TARGET, LOSS_TARGET, MEAN_TARGET, Record, Verdict
from gpugbm.cli.text import duration, table

HEADER = [
    *("Case", "Size", "Fastest peer", "Time", "Turns", "Speed-up", "Loss", "Peak", "Memory"),
    "Faster peer, less accurate",
]
KEY = (
    "Times are medians over the turns. Loss is on held-out rows, against that of the matched peer, "
    "which is XGBoost unless another is named. The fastest peer is among those whose loss is at "
    f"most {results.TOLERANCE:.0%} above the matched peer's. Peak is gpugbm's host memory beyond "
    "its input, or that of a whole process, and counts as at least 1 MiB. Memory is that over the "
    "least among those peers. CatBoost's allocator hides its peak, except as a whole process."
)
STORED = (
    "† For tuning only: the peer's time is from another run, so the libraries did not take turns."
)


def _time(record: Record) -> str:
    if "error" in record:
        return "failed"
    seconds = results.seconds(record)
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else duration(seconds)


def _speed_up(found: Verdict) -> str:
    return f"{found.speed_up:.2f}x{'' if found.interleaved else ' †'}"


def _loss(found: Verdict) -> str:
    matched = found.matched["library"]
    return f"{found.excess:+.2%}" + ("" if matched == "xgboost" else f" ({matched})")


def _memory(found: Verdict) -> str:
    return f"{found.memory:.2f}x" if found.memory else ""


def _outright(found: Verdict) -> str:
    if found.outright is found.fastest:
        return ""
    name = found.outright["library"]
    return f"{found.outright_speed_up:.2f}x {name}, its loss {found.outright_excess:+.1%}"


def _cells(ours: Record, records: list[Record]) -> list[str]:
    name, found = ours["case"].partition("/")[2], results.verdict(ours, records)
    if not found:
        return [name, ours["description"], "none", _time(ours), *[""] * (len(HEADER) - 4)]
    peak = results.peak_bytes(ours)
    return [
        *(name, ours["description"], found.fastest["library"], _time(ours)),
        *(str(len(ours["seconds"])), _speed_up(found), _loss(found)),
        *(f"{peak / 2**20:,.0f} MiB" if peak else "", _memory(found), _outright(found)),
    ]


def line(ours: Record, records: list[Record]) -> str:
    """One case, for the terminal."""
    start = f"{ours['case']:28} x{ours['threads']:<2} {_time(ours):>9}"
    if not (found := results.verdict(ours, records)):
        return f"{start}  no comparison"
    peer = f"{_speed_up(found):>8} {found.fastest['library']:21}"
    return (
        f"{start} {peer} loss {_loss(found)}  memory {_memory(found)}  {_outright(found)}".strip()
    )


def _listing(title: str, short: list[Verdict], shown: Callable[[Verdict], str]) -> str:
    cases = [f"{one.ours['case']} {shown(one)}" for one in short]
    return f"{title}: {', '.join(cases) or 'none'}."


def _training_findings(found: list[Verdict]) -> Iterator[str]:
    speeds = [one.speed_up for one in found]
    outright = geometric_mean(one.outright_speed_up for one in found)
    mark = "" if all(one.interleaved for one in found) else " †"
    yield (
        f"Training: a geometric mean of **{geometric_mean(speeds):.2f}x**{mark} over {len(found)} "
        f"cases, with a target of {MEAN_TARGET}x. The median is {median(speeds):.2f}x, and the "
        f"mean against the fastest peer of any accuracy {outright:.2f}x."
    )
    slow = [one for one in found if one.speed_up < LEAST_TARGET]
    yield _listing(f"Training under {LEAST_TARGET}x", slow, _speed_up)
    inexact = [one for one in found if one.excess > LOSS_TARGET]
    yield _listing(f"Training loss over +{LOSS_TARGET:.1%}", inexact, _loss)
    large = [one for one in found if one.memory and one.memory > 1]
    yield _listing("Training in more memory", large, _memory)


def _findings(found: list[Verdict]) -> Iterator[str]:
    if training := [one for one in found if one.ours["training"]]:
        yield from _training_findings(training)
    if others := [one for one in found if not one.ours["training"]]:
        slow = [one for one in others if one.speed_up < 1]
        yield _listing("Other tasks under 1x", slow, _speed_up)


def _wrapped(text: str, indent: str = "") -> str:
    return fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def _section(records: list[Record]) -> Iterator[str]:
    found, ours = results.verdicts(records), results.own_records(records)
    versions = sorted({f"{one['module']} {one['version']}" for one in records})
    notes = [*_findings(found), f"Versions: {', '.join(versions)}."]
    if failed := [f"{one['library']} on {one['case']}" for one in records if "error" in one]:
        notes.append(f"Failed: {', '.join(failed)}.")
    if not all(one.interleaved for one in found):
        notes.insert(0, STORED)
    yield "\n".join(_wrapped(f"- {note}", "  ") for note in notes)
    for group, cases in results.grouped(one["case"] for one in ours).items():
        speeds = [one.speed_up for one in found if one.ours["case"] in cases]
        yield f"#### {group}" + (f": {geometric_mean(speeds):.2f}x" if speeds else "")
        rows = [_cells(one, records) for one in ours if one["case"] in cases]
        yield table([HEADER, *rows], text_columns=3)


def markdown(records: list[Record]) -> str:
    blocks = [_wrapped(KEY)]
    for setting, own in results.by_setting(records).items():
        blocks += [f"### {setting}", *_section(own)]
    return "\n\n".join(blocks) + "\n"
