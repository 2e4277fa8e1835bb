"""Changes to several entries at once, so that a model which claims much still adds up."""

from random import Random
from typing import Any

import numpy as np

from gpugbm.forest import LEAF, NODE_ARRAYS
from gpugbm.params import MAX_COLUMNS

Entries = dict[str, Any]


def chain(forest: Entries, depth: int) -> None:
    """Make the first tree one long path, which reads the features in turn."""
    n_nodes, n_old = 2 * depth + 1, forest["tree_starts"][1]
    nodes = {
        name: np.zeros((n_nodes, *forest[name].shape[1:]), kind)
        for name, kind in NODE_ARRAYS.items()
    }
    nodes["left"][:] = nodes["feature"][:] = LEAF
    nodes["left"][:-1:2] = np.arange(1, n_nodes, 2)
    nodes["feature"][:-1:2] = np.arange(depth) % forest["n_features"]
    nodes["threshold"][:-1:2], nodes["cover"][:] = -1e9, 1.0
    forest.update(
        {name: np.concatenate([new, forest[name][n_old:]]) for name, new in nodes.items()}
    )
    forest["tree_starts"][1:] += n_nodes - n_old


def widen(entries: Entries, n_columns: int) -> None:
    schema = entries["schema_"]
    entries["forest_"]["n_features"] += n_columns - schema["n_columns"]
    schema.update(n_columns=n_columns, names=None)
    entries.pop("feature_names_in_", None)


def deep_tree(random: Random, entries: Entries) -> None:
    if random.random() < 0.5:
        widen(entries, 20_000)
    chain(entries["forest_"], random.choice([70, 300, 20_000]))


def many_columns(random: Random, entries: Entries) -> None:
    widen(entries, random.choice([1000, MAX_COLUMNS, MAX_COLUMNS + 1]))


def many_levels(random: Random, entries: Entries) -> None:
    """More than a set has bits for, and no statistics."""
    for encoding in entries["schema_"]["encodings"].values():
        if "levels" in encoding and encoding["statistics"] is None:
            extra = [f"!{number}" for number in range(random.choice([58, 60, 300, 5000]))]
            encoding["levels"] = extra + encoding["levels"]


def many_features(random: Random, entries: Entries) -> None:
    """From one column."""
    encodings, count = entries["schema_"]["encodings"], random.choice([3, 500_000])
    if encodings:
        encoding = encodings[max(encodings)]
        if "parts" in encoding:
            encoding["parts"] += ("day of year",) * count
        else:
            encoding.update(levels=[], statistics=np.zeros((1 + count, 1)))
        entries["forest_"]["n_features"] += count


def long_spread(random: Random, entries: Entries) -> None:
    if spread := entries.get("calibration_", {}).get("spread"):
        count = random.choice([3, 1_000_000])
        spread["features"] = np.pad(spread["features"], (0, count))
        spread["forest"]["n_features"] += count


def other_outputs(random: Random, entries: Entries) -> None:
    """The same outputs, taken for targets, classes or quantiles."""
    n_outputs = len(entries["forest_"]["base_scores"])
    kind, objective, settings = random.choice(
        [
            ("GBMClassifier", "log_loss", {}),
            ("GBMRanker", "pairwise", {}),
            ("GBMRegressor", "quantile", {"quantile": np.linspace(0.1, 0.9, n_outputs).tolist()}),
            *(("GBMRegressor", name, {}) for name in ("normal", "cox", "poisson", "custom")),
        ]
    )
    entries.update(estimator=kind, parameters={}, objective_=objective)
    entries.update(objective_settings_=settings, n_targets_=random.choice([1, n_outputs]))
    if kind == "GBMClassifier":
        entries["classes_"] = np.arange(random.choice([2, n_outputs]))


CLAIMS = deep_tree, many_columns, many_levels, many_features, long_spread, other_outputs
