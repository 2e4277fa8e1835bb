"""Each case's speed-up, as one picture."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator

from benchmarks.grid import results
from benchmarks.grid.results import MEAN_TARGET, Record, Verdict

ROWS_A_PANEL, MOST_PANELS = 20, 3
MARKERS = "oDs^v"
TICKS = 0.01, 0.1, 0.3, 1, 3, 10, 30, 100


def _panels(groups: dict[str, list[str]]) -> list[list[str]]:
    """Each panel's rows: whole groups, each under a heading, in panels of about one height."""
    n_rows = sum(len(cases) + 1 for cases in groups.values())
    panels = [[] for _ in range(min(math.ceil(n_rows / ROWS_A_PANEL), MOST_PANELS))]
    placed = 0
    for group, cases in groups.items():
        panels[int((placed + len(cases) / 2) / n_rows * len(panels))] += [group, *cases]
        placed += len(cases) + 1
    return [rows for rows in panels if rows]


def _style(series: int, interleaved: bool = True) -> dict:
    marker = {"marker": MARKERS[series % len(MARKERS)], "markersize": 4.5, "linestyle": ""}
    return marker | {"color": f"C{series}", "fillstyle": "full" if interleaved else "none"}


def _draw(axes: Axes, rows: list[str], series: list[list[Verdict]]) -> None:
    for index, found in enumerate(series):
        for one in found:
            if one.ours["case"] in rows:
                axes.plot(
                    one.speed_up, rows.index(one.ours["case"]), **_style(index, one.interleaved)
                )
    axes.set_yticks(range(len(rows)), [row.rpartition("/")[2] for row in rows], fontsize=8)
    for place, (row, label) in enumerate(zip(rows, axes.get_yticklabels(), strict=True)):
        if "/" in row:
            axes.axhline(place, color="0.92", linewidth=0.7, zorder=0)
        else:
            label.set_fontweight("bold")
    axes.axvline(1, color="0.2", linewidth=1, zorder=1)
    axes.axvline(MEAN_TARGET, color="0.2", linewidth=1, linestyle="--", zorder=1)
    axes.set_xscale("log")
    axes.xaxis.set(major_locator=FixedLocator(TICKS), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(length=0, labelsize=8)
    axes.spines[["top", "right", "left"]].set_visible(False)


def save_chart(records: list[Record], path: Path) -> None:
    settings = {key: results.verdicts(own) for key, own in results.by_setting(records).items()}
    settings = {key: found for key, found in settings.items() if found}
    every = [one for found in settings.values() for one in found]
    if not every:
        return
    panels = _panels(results.grouped(one.ours["case"] for one in every))
    height, speeds = max(map(len, panels)), [one.speed_up for one in every]
    figure = Figure((9.5, 1.3 + 0.16 * height), dpi=100, layout="constrained")
    for axes, rows in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw(axes, rows, list(settings.values()))
        axes.set(xlim=(min(*speeds, 1) / 1.3, max(*speeds, MEAN_TARGET) * 1.3), ylim=(height, -1))
    keys = [Line2D([], [], label=str(key), **_style(index)) for index, key in enumerate(settings)]
    if not all(one.interleaved for one in every):
        keys.append(Line2D([], [], label="hollow: against stored times", **_style(0, False)))
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    figure.suptitle("gpugbm's speed-up over the fastest peer of equal accuracy", fontsize=11)
    figure.savefig(path)
