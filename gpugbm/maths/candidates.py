"""Which splits a node may try."""

from typing import NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.maths.hashing import random_below, random_bits, shuffled
from gpugbm.maths.splits import LAST_BIN


class Candidates(NamedTuple):
    n_bins: Array  # (features,)
    categorical: Array  # (features,)
    tree_features: int  # how many features a tree may use
    node_features: int  # how many of those a node may use
    random_thresholds: int  # 1 to try one threshold for each feature, drawn at random


class Salts(NamedTuple):
    tree: int
    node: int


def allowed_bins(candidates: Candidates, feature: int, salts: Salts) -> tuple[int, int]:
    """The first and the last bin that may end the left side. None may if the feature is out."""
    n_features = len(candidates.n_bins)
    if feature >= n_features:
        return 1, 0
    position = feature
    if candidates.tree_features < n_features:
        position = shuffled(~salts.tree, feature, n_features)
        if position >= candidates.tree_features:
            return 1, 0
    if candidates.node_features < candidates.tree_features and (
        shuffled(salts.node, position, candidates.tree_features) >= candidates.node_features
    ):
        return 1, 0
    if candidates.random_thresholds:
        n_thresholds = max(candidates.n_bins[feature] - 2, 1)
        only = 1 + random_below(random_bits(salts.node, 3 + feature), n_thresholds)
        return only, only
    return 1, LAST_BIN


def child_salt(salt: int, side: int) -> int:
    """A node's salt follows from its path, which does not depend on who numbered the nodes."""
    return random_bits(salt, 1 + side)
