"""Merging the records of `benchmarks.peers`, and showing them as Markdown."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from gpugbm.cli.text import duration, table

Record = dict[str, Any]

# Records are compared only if they agree on all of these.
SETTING = ("hardware", "case", "input", "threads")
HEADER = ["case", "threads", "library", "fit", "vs fastest peer", "predict", "loss", "vs XGBoost"]


def merged(records: Iterable[Record]) -> list[Record]:
    """The last record of each library in each setting."""
    latest = {tuple(record[key] for key in (*SETTING, "library")): record for record in records}
    return list(latest.values())


def _rows(group: list[Record]) -> list[list[str]]:
    timed = {record["library"]: record for record in group if "error" not in record}
    peer_seconds = [record["fit_seconds"] for name, record in timed.items() if name != "gpugbm"]
    rows = []
    for record in group:
        setting = ["", ""] if rows else [record["case"], str(record["threads"])]
        name = f"{record['library']} {record['version']}"
        if "error" in record:
            rows.append([*setting, name, "failed", "", "", "", ""])
            continue
        seconds, loss = record["fit_seconds"], record["loss"]
        speed = f"{min(peer_seconds) / seconds:.2f}x" if peer_seconds else ""
        excess = f"{loss / timed['xgboost']['loss'] - 1:+.2%}" if "xgboost" in timed else ""
        prediction = duration(record["predict_seconds"])
        rows.append([*setting, name, duration(seconds), speed, prediction, f"{loss:.4f}", excess])
    return rows


def markdown(records: Iterable[Record]) -> str:
    """A table for each machine and kind of input."""
    groups = defaultdict(list)
    for record in merged(records):
        groups[tuple(record[key] for key in SETTING)].append(record)
    tables = defaultdict(list)
    for (hardware, _, kind, _), group in groups.items():
        tables[f"{hardware}; from a {kind}"] += _rows(group)
    return "\n\n".join(
        f"{title}\n\n{table([HEADER, *rows], text_columns=3)}" for title, rows in tables.items()
    )
