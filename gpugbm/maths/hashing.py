"""Random numbers as a hash of a position, so that they do not depend on who asks, or when."""

from numpy import int64, uint64

from gpugbm.compiler.primitives import float_bits, to_float
from gpugbm.maths.elementary import exponent_above


def random_bits(seed: int, position: int) -> int:
    """63 random bits: the output of the SplitMix64 generator at `position`."""
    state = uint64(seed) + uint64(position + 1) * uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int(int64((state ^ (state >> uint64(31))) >> uint64(1)))


def dither_bits(seed: int, position: int) -> int:
    """32 bits that are good enough to round by, from the narrow products that vectors have."""
    state = (position ^ seed) * 0x7FEB352D + (seed >> 32) & 0xFFFFFFFF
    state = (state ^ state >> 15) * 0x2C1B3C6D & 0xFFFFFFFF
    state = (state ^ state >> 13) * 0x297A2D39 & 0xFFFFFFFF
    return state ^ state >> 16


def random_share(seed: int, position: int) -> float:
    """Uniform from 0 up to 1."""
    return to_float(random_bits(seed, position) >> 32) * 2.0**-31


def stratified_row(seed: int, draw: int, n_draws: int, n_rows: int) -> int:
    """A random row from the draw-th of `n_draws` equal stretches; n_draws <= n_rows."""
    first = draw * n_rows // n_draws
    return first + random_bits(seed, draw) % ((draw + 1) * n_rows // n_draws - first)


def random_below(bits: int, count: int) -> int:
    """From 0 to count - 1, for a count under 2**31, with no division."""
    return (bits >> 32) * count >> 31


def shuffled(seed: int, index: int, count: int) -> int:
    """Where `index` lands in a random permutation of range(count).

    Each step is reversible on the bits that hold `count`. What lands beyond it goes round again.
    """
    width = exponent_above(float_bits(to_float(count)))
    mask, bits = (1 << width) - 1, random_bits(seed, 0)
    while True:
        for step in range(3):
            index = (index + (bits >> 10 * step)) & mask
            index = index * ((bits >> 8 * step + 3) & 0x3FFFFFFF | 1) & mask
            index ^= index >> (width + 1) // 2
        if index < count:
            break
    index += random_below(bits, count)  # every index is now as likely to land anywhere
    return index - count if index >= count else index
