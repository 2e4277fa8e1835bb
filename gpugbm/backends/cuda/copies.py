"""Counters in shared memory, copied so that the lanes of a warp seldom meet in a bank.

A counter's copies lie side by side. With WARP of them, each lane has a bank to itself.
"""

from gpugbm.backends.cuda.warps import lane_index
from gpugbm.compiler.primitives import WARP

SHARED_WORDS = 8192  # of four bytes


def copies_of(n_counters: int) -> int:
    """As many as fit in SHARED_WORDS, but at least one. A power of two."""
    n_copies = WARP
    while n_copies > 1 and n_copies * n_counters > SHARED_WORDS:
        n_copies >>= 1
    return n_copies


def copy_at(counter: int, n_copies: int, turn: int) -> int:
    """A lane's own copy at turn 0, and each of the others in the turns up to `n_copies`."""
    return counter * n_copies + ((lane_index() + turn) & (n_copies - 1))
