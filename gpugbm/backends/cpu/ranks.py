"""Counting how many of some sorted bounds lie below each of many keys, on the CPU.

The bounds are laid out as a binary tree, from the end of a row: the root is at -1, and the children
of place i are at 2i and 2i - 1. A step down is then a doubling and the borrow of a comparison.
Several keys go down together, so that their loads overlap.
"""

from functools import cache

import numpy as np
from numpy import uint64

from gpugbm.compiler.arguments import Array
from gpugbm.maths.keys import LOWEST_KEY

TOGETHER = 4


@cache
def _tree_order(depth: int) -> np.ndarray:
    steps = [2**height for height in range(depth, 0, -1)]
    return np.concatenate([[0], *(np.arange(step // 2 - 1, 2**depth, step) for step in steps)])[
        ::-1
    ]


def search_trees(bounds: np.ndarray, padding: int) -> np.ndarray:
    """For rows that end in `padding`, which no key is above.

    A tree's last word is the place to start at, so that few bounds take few steps.
    """
    depth = (bounds.shape[1] - 1).bit_length()
    trees = bounds.take(_tree_order(depth), axis=1, mode="clip")
    trees ^= LOWEST_KEY
    trees[:, -1] = -(2**depth >> np.frexp((bounds < padding).sum(axis=1))[1])
    return trees


def unsigned(key: int) -> int:
    """In the same order, as an unsigned word; and back."""
    return key ^ LOWEST_KEY


def _down(end: Array, place: int, key: int) -> int:
    return 2 * place - int(uint64(end[place]) < uint64(key))


def rank_keys(tree: Array, keys: Array, out: Array) -> None:
    """Set `out` for as many `unsigned` keys. Both arrays have room for TOGETHER more."""
    end, lowest = tree[len(tree) - 1 : len(tree)], -len(tree)
    for first in range(0, len(out), TOGETHER):
        own, ranks = keys[first : first + TOGETHER], out[first : first + TOGETHER]
        level = a = b = c = d = end[0]
        while level > lowest:
            level *= 2
            a, b = _down(end, a, own[0]), _down(end, b, own[1])
            c, d = _down(end, c, own[2]), _down(end, d, own[3])
        ranks[0], ranks[1], ranks[2], ranks[3] = lowest - a, lowest - b, lowest - c, lowest - d
