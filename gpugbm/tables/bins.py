"""Which bin a value falls in, and how values that the sample missed are noticed."""

from typing import NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import atomic_max

UNSEEN_SLOTS = 1024

# Multiplying by an odd number scrambles 64-bit keys reversibly, and leaves MISSING_KEY as it is.
SCRAMBLE = 0x1E3779B97F4A7C15
UNSCRAMBLE = (pow(SCRAMBLE, -1, 2**64) + 2**63) % 2**64 - 2**63


class Edges(NamedTuple):
    """The bins of every column, in keys (see `maths.keys`)."""

    bounds: Array  # (columns, BINS): each bin's highest key, padded with that of infinity
    values: Array  # (columns, BINS): an exact column's one key in each bin, else MISSING_KEY
    n_bins: Array  # (columns,), the missing bin included
    exact: Array  # (columns,): 1 if each value has a bin to itself


def find_bin(bounds: Array, key: int) -> int:
    """A binary search of one column's bounds, with no branch."""
    position = 0
    for halving in range(8):
        step = 128 >> halving
        position += step * int(bounds[position + step - 1] < key)
    return position


def note_unseen(slots: Array, key: int) -> None:
    """Record a value that an exact column has no bin for.

    A slot keeps the greatest scrambled key offered to it, whatever the order of offers. Values
    that lose a slot are found by the next pass.
    """
    atomic_max(slots, (key * SCRAMBLE) >> 54 & (UNSEEN_SLOTS - 1), key * SCRAMBLE)
