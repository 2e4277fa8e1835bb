"""LightGBM's text."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpugbm.forest import LEAF
from gpugbm.formats.imports.assembly import given_levels
from gpugbm.formats.imports.trees import Foreign, Tree, no_sets, set_bits, unsupported, with_band
from gpugbm.params import CUSTOM

_OBJECTIVES = {
    "regression": "squared_error",
    "regression_l1": "absolute_error",
    "binary": "log_loss",
    "multiclass": "softmax",
    "lambdarank": "lambdamart",
    "rank_xendcg": "lambdamart",
    **dict.fromkeys(("fair", "mape", "custom"), CUSTOM),
    **{
        name: name for name in ("huber", "quantile", "poisson", "gamma", "tweedie", "cross_entropy")
    },
}
_SETTINGS = {
    "huber": {"huber_delta": "alpha"},
    "quantile": {"quantile": "alpha"},
    "tweedie": {"tweedie_variance_power": "tweedie_variance_power"},
}
_ZERO = float(np.float32(1e-35))  # LightGBM reads any value up to this size as 0
_NAN_IS_ZERO, _ZERO_IS_MISSING = 0, 1


def _entries(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _tree(entries: dict[str, str], scale: float) -> Tree:
    if entries.get("is_linear") == "1":
        raise unsupported("LightGBM's linear_tree")
    n_leaves = int(entries["num_leaves"])
    n_splits = n_leaves - 1

    def per_node(of_splits: str, of_leaves: str = "", dtype: Any = np.float64) -> np.ndarray:
        """The splits, and then the leaves."""
        splits = entries.get(of_splits, "").split() or ["0"] * n_splits
        leaves = entries.get(of_leaves, "").split() or ["0"] * n_leaves
        return np.array([*splits, *leaves], dtype)

    left, right = (per_node(f"{side}_child", dtype=np.int64) for side in ("left", "right"))
    left, right = (np.where(child < 0, n_splits + ~child, child) for child in (left, right))
    left[n_splits:] = LEAF
    threshold, flags = per_node("threshold"), per_node("decision_type", dtype=np.int64)
    is_set, default_left, mode = flags & 1 > 0, flags & 2 > 0, flags >> 2 & 3
    sets, words = no_sets(len(left)), list(map(int, entries.get("cat_threshold", "").split()))
    bounds = list(map(int, entries.get("cat_boundaries", "").split()))
    for node in np.flatnonzero(is_set):
        index = int(threshold[node])
        sets[node] = set_bits(words[bounds[index] : bounds[index + 1]])
    zero_left = np.where(mode == _ZERO_IS_MISSING, default_left, threshold >= 0)
    tree = Tree(
        left,
        right,
        per_node("split_feature", dtype=np.int64),
        threshold,
        np.where(mode == _NAN_IS_ZERO, zero_left, default_left) & ~is_set,
        per_node("", "leaf_value") * scale,
        per_node("split_gain"),
        per_node("internal_count", "leaf_count"),  # what LightGBM's own SHAP values weigh by
        sets,
    )
    return with_band(tree, zero_left, float(np.nextafter(-_ZERO, -1)), _ZERO)


def _levels(
    ranges: list[str], marks: str, frame_levels: list[list[Any]], given: dict[int, Sequence[Any]]
) -> dict[int, Sequence[Any]]:
    """A file lists the levels of a frame's categorical columns, but not which columns they are."""
    codes = {
        column: sorted(code for code in map(int, text.split(":")) if code >= 0)
        for column, text in enumerate(ranges)
        if text != "none" and text[0] != "["
    }
    if len(given) >= len(frame_levels):
        return {column: range(max(seen, default=0) + 1) for column, seen in codes.items()} | given
    marked = sorted({*codes, *map(int, re.findall(r"\b\d+\b", marks))})
    if len(marked) != len(frame_levels):
        raise ValueError(
            "the model does not record which of its columns were pandas categoricals: give "
            "categories={column: levels} for each of those"
        )
    return dict(zip(marked, frame_levels, strict=True)) | given


def read_lightgbm(
    text: str, feature_names: Sequence[str] | None, categories: Mapping[Any, Sequence[Any]]
) -> Foreign:
    body, _, tail = text.partition("\nend of trees\n")
    header, *blocks = map(_entries, body.split("\nTree="))
    name, *options = header.get("objective", "custom").split()
    if name not in _OBJECTIVES or "sqrt" in options:
        raise unsupported(
            f"LightGBM's {'reg_sqrt' if 'sqrt' in options else f'objective {name!r}'}"
        )
    parameters = dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE))
    settings = {ours: float(parameters[key]) for ours, key in _SETTINGS.get(name, {}).items()}
    n_outputs = int(header["num_tree_per_iteration"])
    scale = float(options[0].removeprefix("sigmoid:")) if name == "binary" else 1.0
    if "average_output" in header:
        scale /= max(len(blocks) // n_outputs, 1)

    theirs = header["feature_names"].split(" ")
    n_columns, names = len(theirs), None if feature_names is None else list(map(str, feature_names))
    if names is None and theirs != [f"Column_{index}" for index in range(n_columns)]:
        names = theirs
    if names is not None and len(names) != n_columns:
        raise ValueError(f"feature_names has {len(names)} names for {n_columns} columns")
    levels = _levels(
        header["feature_infos"].split(" "),
        parameters.get("categorical_feature", ""),
        json.loads(tail.partition("\npandas_categorical:")[2] or "null") or [],
        given_levels(categories, names, n_columns),
    )
    trees = [_tree(block, scale) for block in blocks]
    return Foreign(
        trees, np.zeros(n_outputs), _OBJECTIVES[name], settings, n_columns, names, levels
    )
