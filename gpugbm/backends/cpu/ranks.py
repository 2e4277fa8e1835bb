"""Counting how many of some sorted bounds lie below each of many keys, on the CPU.

The bounds are laid out as a binary tree, from the end of a row: the root is at -1, and the children
of place i are at 2i and 2i - 1. A step down is then a doubling and the borrow of a comparison.
All the keys go down a few levels at a time, so that their loads overlap.
"""

from functools import cache

import numpy as np
from numpy import uint64

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import bits_float
from gpugbm.maths.keys import LOWEST_KEY, MISSING_KEY, key_of

LEAP = 2  # levels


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
    levels = np.frexp((bounds < padding).sum(axis=1))[1]
    trees[:, -1] = -(2**depth >> levels)
    return trees


def unsigned(key: int) -> int:
    """In the same order, as an unsigned word; and back."""
    return key ^ LOWEST_KEY


def as_unsigned_keys(words: Array) -> None:
    """From the bits of floats."""
    for index in range(len(words)):
        words[index] = unsigned(key_of(bits_float(words[index]), MISSING_KEY))


def _descend(end: Array, keys: Array, n_levels: int, places: Array) -> None:
    for index in range(len(keys)):
        place, key = places[index], uint64(keys[index])
        for _ in range(n_levels):
            place = 2 * place - int(uint64(end[place]) < key)
        places[index] = place


def rank_keys(tree: Array, keys: Array, places: Array, out: Array) -> None:
    """Set `out` for each of the `unsigned` keys. `places` is room for as many int32."""
    end, lowest = tree[len(tree) - 1 : len(tree)], -len(tree)
    level = end[0]
    for index in range(len(keys)):
        places[index] = level
    while level << LEAP >= lowest:
        _descend(end, keys, LEAP, places)
        level <<= LEAP
    while level > lowest:
        _descend(end, keys, 1, places)
        level <<= 1
    for index in range(len(keys)):
        out[index] = lowest - places[index]
