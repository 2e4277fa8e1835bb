"""Random numbers as a hash of a position, so that they do not depend on who asks, or when."""

from numpy import int64, uint64


def random_bits(seed: int, position: int) -> int:
    """63 random bits: the output of the SplitMix64 generator at `position`."""
    state = uint64(seed) + uint64(position + 1) * uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int(int64((state ^ (state >> uint64(31))) >> uint64(1)))


def stratified_row(seed: int, draw: int, n_draws: int, n_rows: int) -> int:
    """A random row from the draw-th of `n_draws` equal stretches; n_draws <= n_rows."""
    first = draw * n_rows // n_draws
    return first + random_bits(seed, draw) % ((draw + 1) * n_rows // n_draws - first)
