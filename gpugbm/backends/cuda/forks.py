"""A forest's splits, packed for the GPU. The lanes scatter over them, so each is one load.

A column's two numeric probes share a *slot*, and so a key. A fork says which of its children are
leaves, so the leaves' own forks, which are half of all, are never read. Only a tree with no split
is read as one, which leads to itself.
"""

from typing import Annotated, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array, Int32, Records
from gpugbm.compiler.primitives import load_16_bytes, select, shared_array
from gpugbm.forest import (
    CATEGORY,
    LEAF,
    MISSING_LEFT,
    MISSING_RIGHT,
    Forest,
    Fork,
    follow,
    probe_key,
)
from gpugbm.maths.keys import HIGHEST_KEY, LOWEST_KEY, key_of

# A *source* is a slot, two bits for the probe's mode, and a bit for each child that is a leaf.
MODE_SHIFT, SLOT_SHIFT = 2, 4
NARROW_SOURCE_BITS = 16

# Scaled by this, a float32's bits lie in its float64, with so many zeros after them.
NARROW_SCALE, NARROW_SHIFT = 2.0**-896, 29
NARROW_MISSING, NARROW_INFINITY = -(2**31), 0x7F800000


class WideFork(NamedTuple):
    test: int  # a set's mask, or a threshold's limit
    jump: Int32  # from this node to its first child
    source: Int32


class NarrowFork(NamedTuple):
    limit: Int32  # of the threshold rounded down, which no float32 can tell
    word: Annotated[int, np.uint32]  # the jump, then the source


class WideForks(NamedTuple):
    """For any forest and table."""

    forks: Array

    def shared_keys(self, length: int) -> Array:
        return shared_array(np.int64, length)

    def key_for(self, value: float, mode: int) -> int:
        return probe_key(value, select(mode == CATEGORY, CATEGORY, MISSING_LEFT))

    def fork_at(self, index: int) -> tuple[int, int, int]:
        low, high, jump, source = load_16_bytes(self.forks, index)
        return high << 32 | low, jump, source

    def side_of(self, key: int, test: int, mode: int) -> int:
        fork = Fork(select(mode == CATEGORY, test, -1), select(mode == CATEGORY, 0, test), 0, 0)
        return follow(fork, select((mode == MISSING_RIGHT) & (key == LOWEST_KEY), HIGHEST_KEY, key))


class NarrowForks(NamedTuple):
    """For thresholds on a float32 table, whose keys take 32 bits. All is half the size."""

    forks: Array

    def shared_keys(self, length: int) -> Array:
        return shared_array(np.int32, length)

    def key_for(self, value: float, mode: int) -> int:
        key = key_of(value * NARROW_SCALE, LOWEST_KEY)
        narrow = min(max(key >> NARROW_SHIFT, -NARROW_INFINITY), NARROW_INFINITY)
        return select(key == LOWEST_KEY, NARROW_MISSING, narrow)

    def fork_at(self, index: int) -> tuple[int, int, int]:
        limit, word = self.forks[index]
        return limit, word >> NARROW_SOURCE_BITS, word & (2**NARROW_SOURCE_BITS - 1)

    def side_of(self, key: int, test: int, mode: int) -> int:
        return int((key > test) | ((mode == MISSING_RIGHT) & (key == NARROW_MISSING)))


def probe_slots(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's first probe, and each probe's slot. Slots keep the probes' order."""
    probes = forest.routes.probes.fields()
    kinds = 2 * probes["column"].astype(np.int64) + (probes["mode"] == CATEGORY)
    _, firsts, uses = np.unique(kinds, return_index=True, return_inverse=True)
    return np.sort(firsts), np.searchsorted(np.sort(firsts), firsts[uses])


def _links(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Each node's jump and source."""
    forks, is_leaf = forest.routes.forks.fields(), forest.left == LEAF
    by_probe = (
        probe_slots(forest)[1] << SLOT_SHIFT | forest.routes.probes.fields()["mode"] << MODE_SHIFT
    )
    ends = is_leaf[forks["left"]] + 2 * is_leaf[forks["left"] + ~is_leaf]
    return forks["left"] - np.arange(len(forks)), by_probe[forks["probe"]] | ends


def wide_forks(forest: Forest) -> Records:
    forks, packed = forest.routes.forks.fields(), Records.empty(np, WideFork, len(forest.left))
    fields = packed.fields()
    fields["jump"], fields["source"] = _links(forest)
    is_set = fields["source"] >> MODE_SHIFT & 3 == CATEGORY
    fields["test"] = np.where(is_set, forks["mask"], forks["limit"])
    return packed


def narrow_forks(forest: Forest) -> Records | None:
    """None if the forest has sets, or too many slots or nodes."""
    jumps, sources = _links(forest)
    is_too_large = (sources >> NARROW_SOURCE_BITS) | (jumps >> 32 - NARROW_SOURCE_BITS)
    if forest.right_categories.any() or is_too_large.any():
        return None
    thresholds = np.where(forest.left == LEAF, np.inf, forest.threshold)
    with np.errstate(over="ignore", under="ignore"):
        nearest = thresholds.astype(np.float32)
    bits = np.abs(nearest).view(np.int32)
    packed = Records.empty(np, NarrowFork, len(jumps))
    packed.fields()["limit"] = np.where(nearest < 0, -bits, bits) - (nearest > thresholds)
    packed.fields()["word"] = jumps << NARROW_SOURCE_BITS | sources
    return packed
