"""A fitted model: plain host arrays that open on any machine."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array, Int32, Records
from gpugbm.compiler.primitives import select
from gpugbm.maths.keys import HIGHEST_KEY, LOWEST_KEY, key_of

LEAF = -1


class Fork(NamedTuple):
    """A node as prediction reads it. A leaf has the highest key and is its own `left`."""

    key: int
    probe: Int32  # 2 * feature, plus 1 if missing values go right
    left: Int32


class Routes(NamedTuple):
    """A forest as prediction reads it. Node numbers run through all the trees."""

    forks: Array
    values: Array
    roots: Array


def probe_key(value: float, probe: int) -> int:
    """A value's key, with NaN placed on the side where the probe wants it."""
    return key_of(value, select(probe & 1 == 1, HIGHEST_KEY, LOWEST_KEY))


def follow(fork: Fork, key: int) -> int:
    return fork.left + int(key > fork.key)


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in the order they were grown: tree t adds to output t % n_outputs.

    Each tree's nodes are in breadth-first order and numbered from 0 within it. A row goes to the
    child `left` if its value is at most `threshold`, and else to `left + 1`.
    """

    n_features: int
    base_scores: np.ndarray  # (outputs,)
    tree_starts: np.ndarray  # (trees + 1,): where each tree begins in the arrays below
    left: np.ndarray  # LEAF at a leaf
    feature: np.ndarray  # LEAF at a leaf
    threshold: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray  # what a leaf adds to the score, shrinkage included; 0 at a split
    gain: np.ndarray  # 0 at a leaf
    cover: np.ndarray  # the sum of hessians of the training rows that reach the node

    @property
    def n_outputs(self) -> int:
        return len(self.base_scores)

    @property
    def n_trees(self) -> int:
        return len(self.tree_starts) - 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        """Whether two forests are the same, bit for bit."""
        return isinstance(other, Forest) and all(
            np.asarray(value).tobytes() == np.asarray(getattr(other, name)).tobytes()
            for name, value in self.__getstate__().items()
        )

    def gain_by_feature(self) -> np.ndarray:
        splits = self.left != LEAF
        gains = np.bincount(self.feature[splits], self.gain[splits], minlength=self.n_features)
        return gains.astype(np.float64)

    @cached_property
    def routes(self) -> Routes:
        roots, leaves = self.tree_starts[:-1], self.left == LEAF
        forks = Records.empty(np, Fork, len(leaves))
        magnitude = np.abs(self.threshold).view(np.int64)
        keys = np.where(self.threshold < 0, -magnitude, magnitude)
        children = np.repeat(roots, np.diff(self.tree_starts)) + self.left
        forks.fields()["key"] = np.where(leaves, HIGHEST_KEY, keys)
        forks.fields()["probe"] = np.where(leaves, 0, 2 * self.feature + ~self.missing_left)
        forks.fields()["left"] = np.where(leaves, np.arange(len(leaves)), children)
        return Routes(forks, self.value, roots)
