"""The chart of `gpugbm bench`."""

from pathlib import Path

from gpugbm.cli.stages import STAGES
from gpugbm.cli.text import duration


def draw_timings(seconds_by_device: dict[str, dict[str, float]], title: str, path: Path) -> None:
    from matplotlib.figure import Figure  # without pyplot, no display is looked for

    names, count = (*STAGES, "fit"), len(seconds_by_device)
    figure = Figure(figsize=(8, 2.2 + 0.9 * count), layout="constrained")
    axes = figure.subplots()
    thickness = 0.8 / count
    for index, (device, seconds) in enumerate(seconds_by_device.items()):
        places = [row + (index - (count - 1) / 2) * thickness for row in range(len(names))]
        lengths = [seconds[name] for name in names]
        bars = axes.barh(places, lengths, thickness, label=device)
        axes.bar_label(bars, list(map(duration, lengths)), padding=3, fontsize=9)
    axes.axhline(len(STAGES) - 0.5, color="0.7", linewidth=0.8)
    axes.set_yticks(range(len(names)), [*STAGES, "fit, end to end"])
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set(title=title, xlabel="seconds, without compilation (shorter is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)
