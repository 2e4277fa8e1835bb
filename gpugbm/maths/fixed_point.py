"""Gradients as integers, whose sums do not depend on the order of adding.

Each tree has two scales for its gradients and two for its hessians, all powers of two:

- The *fine* scale gives the largest value `fine_bits(n_rows)` bits. Leaf values come from it.
- The *search* scale fills the histograms. On small data it is the fine one. On large data the
  bulk of the rows fits 16 bits, which both devices add fastest, and the rest are *wide*.

No value exceeds 2**fine_bits, so no sum over the rows exceeds 2**62.
"""

from typing import NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import float_bits, select, to_float
from gpugbm.maths.elementary import exponent_above, nearest_integer, power_of_two
from gpugbm.maths.hashing import dither_bits

SMALL_DATA_ROWS = 2**15
NARROW_BITS = 15
NARROW_LIMIT = 2**NARROW_BITS
LIMB_BITS = 16

# The search scale is refined until all but the smallest 5% of the values have this many bits.
LEAST_BITS = 3
NEGLECTED_SHARE = 20
OCTAVES = 64  # values further below the largest count as zero

# Keeps a diverging fit finite, so that every sum still means what it says.
DERIVATIVE_LIMIT = 1e250


class Derivatives(NamedTuple):
    gradient: float
    hessian: float


class Sums(NamedTuple):
    gradient: int
    hessian: int


class Scales(NamedTuple):
    """One tree's fixed point."""

    gradient: float
    hessian: float
    fine_gradient: float
    fine_hessian: float
    reg_lambda: float  # in search units
    min_hessian: float  # in search units; at least 1, so that no child is empty
    dither: float  # 1.0 where rounding is coarse, else 0.0
    salt: int  # seeds the dither and the tree's random choices
    limbs: int  # 16-bit pieces in the largest search value


class Unrounded(NamedTuple):
    """One tree's rows."""

    derivatives: Array
    numbers: Array  # see `row_number`
    scales: Scales


def fine_bits(n_rows: int) -> int:
    return min(48, 62 - (n_rows - 1).bit_length())


def shift_to_fit(peak_bits: int, bits: int) -> int:
    """The power of two that brings a magnitude to just under 2**bits."""
    return min(bits - exponent_above(peak_bits), 1000)


def search_shift(peak_bits: int, octaves: Array, bits: int, useful_shift: int) -> int:
    """The search scale's power of two on large data.

    `octaves[k]` counts sampled values that lie k halvings below the peak. Precision past
    `useful_shift` is not worth a wide row.
    """
    remaining = 0
    for octave in range(OCTAVES):
        remaining += octaves[octave]
    neglected, depth = remaining // NEGLECTED_SHARE, 0
    while remaining - octaves[depth] > neglected:
        remaining -= octaves[depth]
        depth += 1
    wanted = min(shift_to_fit(peak_bits, depth + 1 + LEAST_BITS), useful_shift)
    return min(max(shift_to_fit(peak_bits, NARROW_BITS), wanted), shift_to_fit(peak_bits, bits))


def fine_units(row: Derivatives, scales: Scales) -> Sums:
    return Sums(
        nearest_integer(row.gradient * scales.fine_gradient),
        nearest_integer(row.hessian * scales.fine_hessian),
    )


def _noise(bits: int) -> float:
    """Uniform strictly within ±1/2, so that rounding is unbiased and leaves integers alone."""
    return (to_float(bits & 0xFFFF) - 32767.5) * (1 / 65536)


def row_number(numbers: Array, row: int) -> int:
    """A row's number among all the workers' rows, which is what random draws depend on."""
    return numbers[row] if len(numbers) else row


def search_units(rows: Unrounded, row: int) -> Sums:
    values, scales = rows.derivatives[row], rows.scales
    bits = dither_bits(scales.salt, row_number(rows.numbers, row))
    return Sums(
        nearest_integer(values.gradient * scales.gradient + scales.dither * _noise(bits)),
        nearest_integer(values.hessian * scales.hessian + scales.dither * _noise(bits >> 16)),
    )


# An *entry* is a row's number, gradient and hessian in 32 + 16 + 16 bits. Trees partition entries,
# so a histogram reads its gradients in order. A wide row's are looked up again by its number.
_WIDE = NARROW_LIMIT << 16


def make_entry(row: int, units: Sums) -> int:
    fits = (abs(units.gradient) < NARROW_LIMIT) & (units.hessian >> 16 == 0)
    return row << 32 | select(fits, (units.gradient & 0xFFFF) << 16 | units.hessian, _WIDE)


def entry_row(entry: int) -> int:
    return entry >> 32


def is_wide(entry: int) -> bool:
    return entry & 0xFFFFFFFF == _WIDE


def is_idle(entry: int) -> bool:
    """Whether the entry adds nothing to any sum."""
    return entry & 0xFFFFFFFF == 0


def narrow_units(entry: int) -> Sums:
    return Sums(((entry >> 16 & 0xFFFF) ^ NARROW_LIMIT) - NARROW_LIMIT, entry & 0xFFFF)


def entry_units(entry: int, rows: Unrounded) -> Sums:
    if not is_wide(entry):
        return narrow_units(entry)
    if rows.scales.dither == 0.0:  # the two scales are one, and the hash is not needed
        return fine_units(rows.derivatives[entry_row(entry)], rows.scales)
    return search_units(rows, entry_row(entry))


def exact_sum(values: Array) -> float:
    """The sum of a float64 array, the same in any order and on either device."""
    peak = max(abs(float(values.max())), abs(float(values.min())))
    scale = power_of_two(shift_to_fit(float_bits(peak), 62 - len(values).bit_length()))
    return int((values * scale).astype(np.int64).sum()) / scale
