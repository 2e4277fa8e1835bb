"""XGBoost's JSON."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from gpugbm.forest import LEAF
from gpugbm.formats.imports.assembly import given_levels
from gpugbm.formats.imports.trees import (
    Foreign,
    Tree,
    after_float32,
    no_sets,
    unsupported,
    with_band,
)
from gpugbm.params import CUSTOM

# Our objective, and what turns their base score into a raw score.
_OBJECTIVES: dict[str, tuple[str, Any]] = {
    "reg:squarederror": ("squared_error", np.array),
    "reg:absoluteerror": ("absolute_error", np.array),
    "reg:pseudohubererror": ("huber", np.array),
    "reg:quantileerror": ("quantile", np.array),
    "reg:squaredlogerror": (CUSTOM, np.array),
    "binary:logitraw": (CUSTOM, np.array),
    "reg:logistic": ("cross_entropy", logit),
    "binary:logistic": ("log_loss", logit),
    "multi:softprob": ("softmax", np.array),
    "multi:softmax": ("softmax", np.array),
    "count:poisson": ("poisson", np.log),
    "reg:gamma": ("gamma", np.log),
    "reg:tweedie": ("tweedie", np.log),
    "survival:cox": ("cox", np.log),
    "survival:aft": ("aft", np.log),
    "rank:ndcg": ("lambdamart", np.array),
    "rank:map": ("lambdamart", np.array),
    "rank:pairwise": ("pairwise", np.array),
}
_SETTINGS: dict[str, tuple[str, Any]] = {
    "quantile_alpha": ("quantile", lambda text: json.loads(f"[{text.strip('[]()')}]")),
    "huber_slope": ("huber_delta", float),
    "tweedie_variance_power": ("tweedie_variance_power", float),
    "aft_loss_distribution": ("aft_loss_distribution", str),
    "aft_loss_distribution_scale": ("aft_loss_distribution_scale", float),
}


def _singles(numbers: Any) -> np.ndarray:
    """The text has only the digits that tell one float32 from the next."""
    return np.array(numbers, np.float32).astype(np.float64)


def _tree(tree: dict[str, Any], weight: float, missing: float) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    value = conditions = _singles(tree["split_conditions"])
    if (width := int(tree["tree_param"]["size_leaf_vector"])) > 1:
        if "leaf_weights" not in tree:
            raise unsupported("the vector leaves of an XGBoost older than 3.2")
        value = _singles(tree["leaf_weights"]).reshape(-1, width)[np.where(left == LEAF, right, 0)]
    sets = no_sets(len(left))
    places = (tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*places, strict=True):
        sets[node] = tree["categories"][start : start + size] if left[node] != LEAF else None
    converted = Tree(
        left,
        right,
        np.array(tree["split_indices"]),
        after_float32(conditions, strict=True),
        np.array(tree["default_left"], bool),
        value * weight,
        _singles(tree["loss_changes"]),
        _singles(tree["sum_hessian"]),
        sets,
    )
    if np.isnan(missing):
        return converted
    if tree["categories"]:
        raise unsupported(f"missing={missing} together with categorical splits")
    low, high = (float(after_float32(_singles(missing), strict)) for strict in (True, False))
    return with_band(converted, converted.missing_left, low, high)


def _levels(record: dict[str, Any]) -> list[Any]:
    if "offsets" not in record:
        return record["values"]
    text = bytes(byte & 255 for byte in record.get("utf8_bytes") or record.get("values", []))
    return [
        text[start:stop].decode(errors="replace") for start, stop in pairwise(record["offsets"])
    ]


def read_xgboost(
    text: bytes, n_rounds: int | None, missing: float, categories: Mapping[Any, Sequence[Any]]
) -> Foreign:
    learner = json.loads(text)["learner"]
    booster, shape = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise unsupported(f"XGBoost's booster={booster['name']!r}, which has no trees")
    if (name := learner["objective"].pop("name")) not in _OBJECTIVES:
        raise unsupported(f"XGBoost's objective {name!r}")
    objective, to_score = _OBJECTIVES[name]
    theirs = {key: text for group in learner["objective"].values() for key, text in group.items()}
    settings = {ours: read(theirs[key]) for key, (ours, read) in _SETTINGS.items() if key in theirs}

    model = booster.get("gbtree", booster)["model"]
    n_trees = model["iteration_indptr"][-1 if n_rounds is None else n_rounds]
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * n_trees
    # They keep an output's parallel trees together, and we take the outputs in turn.
    outputs = np.array(model["tree_info"][:n_trees], np.int64)
    order = np.argsort(outputs, kind="stable").reshape(outputs.max(initial=0) + 1, -1).T.ravel()
    trees = [_tree(model["trees"][index], weights[index], missing) for index in order]
    n_outputs = max(int(shape["num_class"]), int(shape["num_target"]))
    base_scores = np.broadcast_to(to_score(_singles(json.loads(shape["base_score"]))), n_outputs)

    names, n_columns = learner.get("feature_names") or None, int(shape["num_feature"])
    recorded = map(_levels, model.get("cats", {}).get("enc", []))
    levels = {column: one for column, one in enumerate(recorded) if one}
    every = {**levels, **given_levels(categories, names, n_columns)}
    return Foreign(trees, base_scores, objective, settings, n_columns, names, every, False)
