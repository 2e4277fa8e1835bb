"""A fitted model: plain host arrays that open on any machine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpugbm.compiler.arguments import Array, Int32, Records
from gpugbm.compiler.primitives import select
from gpugbm.maths.elementary import nearest_integer
from gpugbm.maths.keys import HIGHEST_KEY, LOWEST_KEY, key_of, keys_of

Derived = TypeVar("Derived")

LEAF = -1
NODE_ARRAYS = {
    "left": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "right_categories": np.int64,
    "value": np.float64,
    "gain": np.float64,
    "cover": np.float64,
}


# How a *probe* turns a column's value into the key that forks compare.
MISSING_LEFT, MISSING_RIGHT, CATEGORY = range(3)


class Probe(NamedTuple):
    column: Int32
    mode: Int32


class Fork(NamedTuple):
    """A node as prediction reads it. A leaf has the highest limit and is its own `left`."""

    mask: int
    limit: int
    probe: Int32
    left: Int32


class Routes(NamedTuple):
    """A forest as prediction reads it. Node numbers run through all the trees."""

    probes: Array  # the most used first
    forks: Array
    values: Array
    roots: Array


def probe_key(value: float, mode: int) -> int:
    if mode == CATEGORY:
        return 1 << (nearest_integer(value) & 63)
    return key_of(value, select(mode == MISSING_RIGHT, HIGHEST_KEY, LOWEST_KEY))


def follow(fork: Fork, key: int) -> int:
    """One test serves thresholds (a full mask) and sets (a limit of 0)."""
    return fork.left + int(key & fork.mask > fork.limit)


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in the order they were grown. A round's trees add to `width` outputs each, in order.

    Each tree's nodes are in breadth-first order and numbered from 0 within it. A row goes to the
    child `left` if its value is at most `threshold`, and else to `left + 1`. Where
    `right_categories` is not 0, the value is a category's code, 0 for missing, and the row goes
    right if that bit is set.
    """

    n_features: int
    base_scores: np.ndarray  # (outputs,)
    tree_starts: np.ndarray  # (trees + 1,): where each tree begins in the arrays below
    left: np.ndarray  # LEAF at a leaf
    feature: np.ndarray  # LEAF at a leaf
    threshold: np.ndarray
    missing_left: np.ndarray
    right_categories: np.ndarray
    value: np.ndarray  # what a leaf adds, shrunk; 0 at a split. (nodes, width) with vector leaves
    gain: np.ndarray  # 0 at a leaf
    cover: np.ndarray  # the sum of hessians of the training rows that reach the node

    @property
    def n_outputs(self) -> int:
        return len(self.base_scores)

    @property
    def n_trees(self) -> int:
        return len(self.tree_starts) - 1

    @property
    def width(self) -> int:
        return self.value.shape[1] if self.value.ndim > 1 else 1

    @property
    def round_trees(self) -> int:
        return self.n_outputs // self.width

    @property
    def n_rounds(self) -> int:
        return self.n_trees // self.round_trees

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        """Whether two forests are the same, bit for bit."""
        return isinstance(other, Forest) and all(
            np.asarray(value).tobytes() == np.asarray(getattr(other, name)).tobytes()
            for name, value in self.__getstate__().items()
        )

    def with_trees(self, trees: np.ndarray) -> "Forest":
        """A forest of these trees, in this order."""
        sizes = np.diff(self.tree_starts)[trees]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        nodes = np.repeat(self.tree_starts[trees] - starts[:-1], sizes) + np.arange(starts[-1])
        arrays = {name: getattr(self, name)[nodes] for name in NODE_ARRAYS}
        return replace(self, tree_starts=starts, **arrays)

    def first_rounds(self, n_rounds: int) -> "Forest":
        whole = n_rounds >= self.n_rounds
        return self if whole else self.with_trees(np.arange(n_rounds * self.round_trees))

    def remembered(self, make: Callable[["Forest"], Derived]) -> Derived:
        """`make(self)`, worked out once. It is not saved, pickled or compared."""
        if make.__name__ not in self.__dict__:
            self.__dict__[make.__name__] = make(self)
        return self.__dict__[make.__name__]

    @cached_property
    def routes(self) -> Routes:
        roots, leaves, sets = self.tree_starts[:-1], self.left == LEAF, self.right_categories != 0
        modes = np.where(sets, CATEGORY, np.where(self.missing_left, MISSING_LEFT, MISSING_RIGHT))
        wanted = np.where(leaves, 0, 4 * self.feature.astype(np.int64) + modes)  # any, at a leaf
        codes, uses, counts = np.unique(wanted, return_inverse=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        probes = Records.empty(np, Probe, len(codes))
        probes.fields()["column"], probes.fields()["mode"] = np.divmod(codes[order], 4)

        forks = Records.empty(np, Fork, len(leaves))
        fork = forks.fields()
        children = np.repeat(roots, np.diff(self.tree_starts)) + self.left
        fork["mask"] = np.where(sets, self.right_categories, -1)
        fork["limit"] = np.where(leaves, HIGHEST_KEY, keys_of(self.threshold))
        fork["left"] = np.where(leaves, np.arange(len(leaves)), children)
        fork["probe"] = np.argsort(order)[uses]
        return Routes(probes, forks, self.value, roots)


def joined(forests: Sequence[Forest]) -> Forest:
    """The first forest, followed by the others' trees."""
    if len(forests) == 1:
        return forests[0]
    sizes = np.concatenate([np.diff(forest.tree_starts) for forest in forests])
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in forests]) for name in NODE_ARRAYS
    }
    return replace(forests[0], tree_starts=np.concatenate([[0], np.cumsum(sizes)]), **arrays)


def blend(forests: Sequence[Forest], shares: Sequence[float], n_outputs: int) -> Forest:
    """One forest whose raw score is a weighted mean of theirs. All have the same base scores.

    A forest with more than `n_outputs` holds several models side by side, which split its share.
    Rounds are interleaved, so that every stage is a blend of models equally far along.
    """
    scaled, progress = [], []
    for forest, share in zip(forests, shares, strict=True):
        n_models = forest.n_outputs // n_outputs
        factor = share / n_models
        scaled.append(replace(forest, value=forest.value * factor, gain=forest.gain * factor))
        progress.append(np.arange(forest.n_trees) // forest.round_trees / forest.n_rounds)
    whole = replace(joined(scaled), base_scores=forests[0].base_scores[:n_outputs])
    return whole.with_trees(np.argsort(np.concatenate(progress), kind="stable"))
