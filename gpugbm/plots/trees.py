"""The top of one tree, from left to right."""

import datetime as dt
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpugbm.estimators.base import GBMEstimator
from gpugbm.explain.structure import node_table
from gpugbm.forest import LEAF
from gpugbm.plots.canvas import GREY, Axes, axes, check_count, literal, short
from gpugbm.plots.sample import largest
from gpugbm.tables.schema import Schema

DEPTH, MOST_LISTED, LINE_WIDTH = 3, 3, 28
Nodes = dict[str, Any]


def _threshold(schema: Schema, column: str, part: str, value: float) -> str:
    from gpugbm.tables.columns import DATES, ZONED_DATES

    if part not in ("seconds", "time of day"):
        return f"{value:.6g}"
    kind = schema.encodings[schema.column_names().index(column)].kind
    if part == "seconds" and kind in (DATES, ZONED_DATES):
        moment = str(np.datetime64(int(value // 1), "s")).replace("T", " ")
        return moment.removesuffix(" 00:00:00") + " UTC" * (kind == ZONED_DATES)
    return ("-" if value < 0 else "") + str(dt.timedelta(seconds=abs(value)))


def _question(schema: Schema, nodes: Nodes, node: int) -> tuple[str, bool]:
    """With whether "yes" is the left child."""
    column, part, levels, value = (
        nodes[key][node] for key in ("column", "part", "right_categories", "threshold")
    )
    name = short(column, LINE_WIDTH)
    if levels == [] or abs(value) >= np.finfo(float).max:
        return f"{name}\nis missing", bool(nodes["missing_left"][node])
    if levels:
        listed = [short(level, 20 // len(levels[:2])) for level in levels[:2]]
        more = f" +{len(levels) - 2} more" * (len(levels) > 2)
        return f"{name}\nis {', '.join(listed)}{more}", False
    subject = "" if part in ("value", "seconds") else f"{part} "
    return f"{name}\n{subject}≤ {_threshold(schema, column, part, value)}", True


def _leaf_text(model: GBMEstimator, values: np.ndarray) -> str:
    if len(values) == 1:
        return f"{values[0]:+z.4g}"
    names, outputs = model._output_names(), np.sort(largest(np.abs(values), MOST_LISTED))
    return "\n".join(f"{short(names[one], 14)}: {values[one]:+z.3g}" for one in outputs)


def _leaves_below(left: np.ndarray) -> np.ndarray:
    counts = np.ones(len(left), int)
    for node in np.flatnonzero(left != LEAF)[::-1]:
        counts[node] = counts[left[node]] + counts[left[node] + 1]
    return counts


def tree_size(model: GBMEstimator, index: int, depth: int) -> tuple[float, float]:
    """Width and height, in inches."""
    left = model.forest_.with_trees(np.array([index])).left
    level, n_ends, n_levels = np.array([0]), 1, 1
    while n_levels <= depth and len(children := left[level][left[level] != LEAF]):
        level = np.concatenate([children, children + 1])
        n_ends, n_levels = n_ends + len(children), n_levels + 1
    return 2.9 * n_levels, 0.3 + 0.62 * n_ends


def tree(
    model: GBMEstimator, index: int = 0, *, depth: int = DEPTH, ax: Axes | None = None
) -> Axes:
    """The first `depth` levels of splits of a tree, numbered as in `trees_to_dataframe`."""
    check_is_fitted(model, "forest_")
    check_count(depth, "depth")
    if index not in range(model.forest_.n_trees):
        raise ValueError(f"index is {index!r}, and the model has {model.forest_.n_trees:,} trees")
    forest = model.forest_.with_trees(np.array([index]))
    nodes, n_leaves = node_table(forest, model.schema_), _leaves_below(forest.left)
    on = axes(ax, *tree_size(model, index, depth))
    ends: list[int] = []  # the level of each

    def box(level: int, y: float, text: str, colour: str) -> None:
        frame = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": GREY}
        on.text(level, y, text, va="center", size=9, color="black", bbox=frame, **literal(text))

    def draw(node: int, level: int) -> float:
        """Gives its y. The ends of the branches are one apart."""
        left = forest.left[node]
        if left == LEAF or level == depth:
            if left == LEAF:
                box(level, len(ends), _leaf_text(model, np.ravel(forest.value[node])), "#fdf3dc")
            else:
                box(level, len(ends), f"… {n_leaves[node]:,} leaves", "#f1f3f4")
            ends.append(level)
            return len(ends) - 1
        text, yes_left = _question(model.schema_, nodes, node)
        ys = [draw(left + right, level + 1) for right in (not yes_left, yes_left)]
        middle, missing_yes = sum(ys) / 2, nodes["missing_left"][node] == yes_left
        for y, answer, takes in zip(ys, ("yes", "no"), (missing_yes, not missing_yes), strict=True):
            xs = level + np.array([0, 0.78, 0.78, 1])
            on.plot(xs, [middle, middle, y, y], color=GREY, linewidth=1)
            on.text(level + 0.8, y - 0.04, answer + "*" * int(takes), fontsize=8, va="bottom")
        box(level, middle, text, "#e3eefa")
        return middle

    draw(0, 0)
    on.set(xlim=(-0.05, max(ends) + 0.7), ylim=(len(ends) - 0.5, -0.5))
    on.set_axis_off()
    if len(ends) > 1:
        on.text(0, 0, "* and missing values", transform=on.transAxes, fontsize=8)
    return on
