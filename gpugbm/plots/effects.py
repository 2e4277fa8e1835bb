"""What the columns do: importance, and SHAP values by column and by value."""

from collections import Counter
from typing import Any

import numpy as np

from gpugbm.estimators.base import GBMEstimator
from gpugbm.plots import canvas
from gpugbm.plots.canvas import BLUE, GREY, RED, Axes, axes, label, position_of, short
from gpugbm.plots.sample import Sample, explained, largest
from gpugbm.tables.encodings import Categories, Moments

TOP, MOST_LEVELS, SWARM_BINS = 15, 12, 80
DOTS: dict[str, Any] = {"s": 10, "linewidths": 0, "alpha": 0.75}


def importance(
    model: GBMEstimator, by: str = "gain", *, top: int = TOP, ax: Axes | None = None
) -> Axes:
    """The `top` columns' shares of `model.importances(by)`."""
    canvas.check_count(top, "top")
    names, totals = zip(*model.importances(by).items(), strict=True)
    shares = 100 * np.array(totals) / (sum(totals) or 1.0)
    order = largest(shares, top)
    ax = axes(ax, height=canvas.height_for(len(order)))
    bars = ax.barh(range(len(order)), shares[order], color=BLUE)
    ax.bar_label(bars, fmt="%.1f", padding=3, fontsize="small")
    ax.set_xlim(0, 1.12 * shares.max() or 100)
    canvas.name_lines(ax, [names[column] for column in order])
    label(ax, f"% of total {by}")
    return ax


def _swarm(values: np.ndarray) -> np.ndarray:
    """Offsets within 0.4 that spread close values to either side, so width shows density."""
    bins = np.rint((values - values.min()) / (np.ptp(values) or 1.0) * SWARM_BINS)
    shuffled = np.random.default_rng(0).permutation(len(values))  # rows may be sorted by colour
    order = shuffled[np.argsort(bins[shuffled], kind="stable")]
    places = np.empty(len(values))
    places[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    return 0.4 * np.ceil(places / 2) * (-1) ** places / max(np.ceil(places.max() / 2), 4)


def _shades(numbers: np.ndarray) -> np.ndarray:
    """Ranks from 0 to 1, which outliers cannot wash out. NaN stays."""
    known = np.sort(numbers[~np.isnan(numbers)])
    ranks = np.searchsorted(known, numbers) + np.searchsorted(known, numbers, "right")
    ranks = np.where(np.isnan(numbers), np.nan, ranks)
    if len(known) and known[0] < known[-1]:
        return (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks))
    return 0 * ranks + 0.5


def _shap_label(model: GBMEstimator, output: int) -> str:
    name = model._output_names()[output]
    is_named = model.forest_.n_outputs > 1 or hasattr(model, "classes_")
    return f"SHAP value for {short(name, 24)}" if is_named else "SHAP value"


def draw_summary(
    model: GBMEstimator, sample: Sample, output: int, top: int, ax: Axes | None
) -> Axes:
    from matplotlib.colors import LinearSegmentedColormap

    order, names = largest(sample.strengths()[:, output], top), model.schema_.column_names()
    ax = axes(ax, height=canvas.height_for(len(order)))
    colours = LinearSegmentedColormap.from_list("", [BLUE, "#9b59b6", RED]).with_extremes(bad=GREY)
    style: dict[str, Any] = DOTS | {"cmap": colours, "vmin": 0, "vmax": 1, "plotnonfinite": True}
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    for line, column in enumerate(order):
        values, shades = sample.shap[:, column, output], _shades(sample.numbers[:, column])
        if isinstance(model.schema_.encodings.get(column), Categories):
            shades[:] = np.nan
        dots = ax.scatter(values, line + _swarm(values), c=shades, **style)
    bar = ax.figure.colorbar(dots, ax=ax, aspect=40, pad=0.02)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("column's value", labelpad=-18)
    bar.ax.spines[:].set_visible(False)
    canvas.name_lines(ax, [names[column] for column in order])
    label(ax, _shap_label(model, output))
    ax.locator_params(axis="x", nbins=5)
    return ax


def shap_summary(
    model: GBMEstimator, X: Any, *, output: str | int = 0, top: int = TOP, ax: Axes | None = None
) -> Axes:
    """A beeswarm of a sample's SHAP values, for the `top` columns by their mean size."""
    canvas.check_count(top, "top")
    sample = explained(model, X)
    return draw_summary(
        model, sample, position_of(output, model._output_names(), "output"), top, ax
    )


def _by_level(ax: Axes, texts: np.ndarray, values: np.ndarray) -> None:
    """The commonest levels in order of their effect, and then the rest together."""
    levels = [level for level, _ in Counter(texts).most_common(MOST_LEVELS)]
    levels.sort(key=lambda level: values[texts == level].mean())
    places = np.array([levels.index(text) if text in levels else len(levels) for text in texts])
    names = [short(level, 18) for level in levels] + ["(others)"] * int(len(levels) in places)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(places))
    ax.scatter(places + jitter, values, color=BLUE, **DOTS)
    ax.set_xticks(range(len(names)), names, **canvas.literal(*names))
    for text in ax.get_xticklabels() if len(names) * max(map(len, names)) > 40 else ():
        text.set(rotation=35, ha="right", rotation_mode="anchor")


def _by_number(ax: Axes, numbers: np.ndarray, values: np.ndarray, encoding: Moments | None) -> str:
    """Gives the axis's unit, if it needs one."""
    from matplotlib.dates import ConciseDateFormatter

    from gpugbm.tables.columns import DATES, ZONED_DATES

    missing, x, unit = np.isnan(numbers), numbers[np.isfinite(numbers)], ""
    if encoding and encoding.kind in (DATES, ZONED_DATES):
        x = (1000 * x).astype("M8[ms]")
        unit = " (UTC)" if encoding.kind == ZONED_DATES else ""
    elif encoding:
        x, unit = x / 3600, " (hours)"
    ax.scatter(x, values[np.isfinite(numbers)], color=BLUE, **DOTS)
    if x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if missing.any():  # in the left margin, which no value reaches
        ax.margins(x=0.08)
        edge, across = np.full(missing.sum(), 0.025), ax.get_yaxis_transform()
        marks = ax.plot(edge, values[missing], "x", color=RED, markersize=4, transform=across)
        canvas.legend(ax, marks, ["missing"])
    return unit


def draw_dependence(
    model: GBMEstimator, sample: Sample, column: int, output: int, ax: Axes | None
) -> Axes:
    ax, values, unit = axes(ax), sample.shap[:, column, output], ""
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if isinstance(encoding := model.schema_.encodings.get(column), Categories):
        _by_level(ax, sample.shown[:, column], values)
    else:
        unit = _by_number(ax, sample.numbers[:, column], values, encoding)
    label(ax, short(model.schema_.column_names()[column], 50) + unit, _shap_label(model, output))
    return ax


def shap_dependence(
    model: GBMEstimator, X: Any, column: str | int, *, output: str | int = 0, ax: Axes | None = None
) -> Axes:
    """One column's SHAP values against its own values, for a sample of the rows."""
    sample = explained(model, X)
    column = position_of(column, model.schema_.column_names(), "column")
    output = position_of(output, model._output_names(), "output")
    return draw_dependence(model, sample, column, output, ax)
