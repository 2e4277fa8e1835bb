"""Another library's trees in neutral terms, and how its comparisons become ours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpugbm.forest import LEAF


class Tree(NamedTuple):
    """Node 0 is the root. The others may be in any order, unreachable, or shared by parents."""

    left: np.ndarray  # LEAF at a leaf
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray  # a float64 up to this goes left
    missing_left: np.ndarray
    value: np.ndarray
    gain: np.ndarray
    cover: np.ndarray
    sets: np.ndarray  # objects: None, or the codes that decide instead of the threshold


class Foreign(NamedTuple):
    trees: list[Tree]  # in the order of a forest's
    base_scores: np.ndarray
    objective: str
    settings: dict[str, Any]
    n_columns: int
    names: list[str] | None
    levels: dict[int, Sequence[Any]]  # of each categorical column, in the order of its codes
    sets_go_left: bool = True


def unsupported(what: str) -> ValueError:
    return ValueError(f"gpugbm cannot convert {what}")


def no_sets(n_nodes: int) -> np.ndarray:
    return np.full(n_nodes, None)


def set_bits(words: Any) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little"))


def after_float32(limits: Any, strict: bool = False) -> np.ndarray:
    """The greatest float64 whose cast to float32 is at most each limit, or with `strict` below."""
    limits, infinity = np.asarray(limits, np.float64), np.float32(np.inf)
    with np.errstate(over="ignore"):
        low = limits.astype(np.float32)
        low = np.where(low >= limits if strict else low > limits, np.nextafter(low, -infinity), low)
        ends = np.array([low, np.nextafter(low, infinity)], np.float64)
        middle = ends.clip(-(2.0**128), 2.0**128).mean(axis=0)
        greatest = np.where(middle.astype(np.float32) > low, np.nextafter(middle, -np.inf), middle)
    return np.where(low == infinity, np.inf, greatest)


def with_band(tree: Tree, goes_left: np.ndarray, low: float, high: float) -> Tree:
    """At each numeric split, the values above `low` and up to `high` go the way of `goes_left`.

    Where the threshold says otherwise, the line has four stretches: left, right, left, right. The
    node then parts them in the middle, and two new nodes under it share its children.
    """
    inside = (low <= tree.threshold) & (tree.threshold <= high)
    threshold = np.where(inside, np.where(goes_left, high, low), tree.threshold)
    numeric = (tree.left != LEAF) & np.array([codes is None for codes in tree.sets])
    torn = np.flatnonzero(numeric & ((high <= threshold) != goes_left))
    n_nodes, n_torn = len(threshold), len(torn)
    nodes = np.concatenate([np.arange(n_nodes), torn, torn])
    grown = Tree(*(array[nodes] for array in tree._replace(threshold=threshold)))
    firsts = n_nodes + np.arange(n_torn)
    cuts = np.sort([threshold[torn], np.full(n_torn, low), np.full(n_torn, high)], axis=0)
    grown.threshold[np.array([firsts, torn, firsts + n_torn])] = cuts
    grown.left[torn], grown.right[torn] = firsts, firsts + n_torn
    grown.gain[n_nodes:] = 0
    grown.cover[n_nodes:] /= 2
    return grown
