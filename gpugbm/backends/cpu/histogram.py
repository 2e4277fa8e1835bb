"""Histograms on the CPU.

A histogram is a flat int64 array of lines. A *line* holds one bin of one group of 8
features, as 8 (gradient, hessian) pairs. A group has as many lines as its richest feature has
bins, starting at `group_starts[group]`.

Narrow rows are first summed in a *packed* histogram, gradient * 2**32 + hessian, at one add per
cell. Over PACKED_ROWS rows, hessians stay below 2**32 and gradients within ±2**31.
"""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu.bins import GROUP, SLAB, SLAB_GROUPS, Groups, slab_rows
from gpugbm.compiler.arguments import Array, aligned_empty
from gpugbm.compiler.primitives import add_pair, item_bytes, load_as, prefetch, select
from gpugbm.maths.fixed_point import (
    Sums,
    Unrounded,
    entry_row,
    entry_units,
    fine_units,
    is_wide,
    narrow_units,
)
from gpugbm.tables.bins import DenseBins

LINE = 2 * GROUP
PACKED_ROWS = 2**16
# With fewer rows, unpacking costs more than packing saves. For bins of one byte, and of two.
LEAST_ROWS_TO_PACK = 512, 4096
BLOCK_ROWS = 2048
LOOKAHEAD = 48
RUN_ROWS = 32
NEAR_CELLS = 2**22  # a slab of fewer stays in the cache


class Scratch(NamedTuple):
    """One worker's, or with a leading axis every worker's."""

    packed: Array  # a slab's packed histogram, all zero between uses
    block: Array  # (3, 2 * BLOCK_ROWS): some rows' offsets, values or pairs, and wide entries


def make_scratch(n_workers: int, n_bins: int) -> Scratch:
    packed = aligned_empty((n_workers, SLAB * n_bins), np.int64)
    packed.fill(0)
    return Scratch(packed, np.zeros((n_workers, 3, 2 * BLOCK_ROWS + 8), np.int64))


def group_cells(group_starts: Array, histogram: Array, first: int, stop: int) -> Array:
    return histogram[group_starts[first] * LINE : group_starts[stop] * LINE]


def first_cell(group_starts: Array, position: int) -> int:
    """Where the missing bin of the feature at a position is. Its others follow, a LINE apart."""
    return group_starts[position // GROUP] * LINE + 2 * (position % GROUP)


def sum_bins(histogram: Array, first: int, count: int) -> Sums:
    """Of one feature, from the cell `first`."""
    gradient = hessian = 0
    for line in range(count):
        gradient += histogram[first + line * LINE]
        hessian += histogram[first + line * LINE + 1]
    return Sums(gradient, hessian)


class Slab(NamedTuple):
    """Some groups of one slab."""

    rows: Array
    pitch: int
    width: int  # features from its first to the table's last
    group_starts: Array  # of its own groups


def add_lanes(packed: Array, rows: Array, offset: int, width: int, value: int) -> None:
    for lane in range(GROUP):  # a fixed length unrolls
        packed[rows[offset + lane] * GROUP + lane] += value
        if lane + 1 == width:
            break


def _fetch(slab: Slab, entries: Array, first: int, stop: int) -> None:
    for index in range(first, min(stop, len(entries))):
        prefetch(slab.rows, entry_row(entries[index]) * slab.pitch)


def _add_packed(
    slab: Slab, group: int, width: int, offsets: Array, values: Array, coming: Array, packed: Array
) -> None:
    """Add some rows to one group, whose 16 KiB leave half of a small L1 for the rows.

    Each group also fetches its share of the `coming` block, so that memory is never idle.
    """
    rows, starts = slab.rows[group * GROUP : len(slab.rows)], slab.group_starts
    cells = packed[(starts[group] - starts[0]) * GROUP : len(packed)]
    n_fetched = (RUN_ROWS + len(starts) - 2) // (len(starts) - 1)
    for start in range(0, len(values), RUN_ROWS):
        first = (group * BLOCK_ROWS + start) // RUN_ROWS * n_fetched
        _fetch(slab, coming, first, first + n_fetched)
        for index in range(start, min(start + RUN_ROWS, len(values))):
            prefetch(rows, offsets[index + LOOKAHEAD])
            add_lanes(cells, rows, offsets[index], width, values[index])


def _pack_block(entries: Array, coming: Array, slab: Slab, scratch: Scratch) -> bool:
    """Add a block's narrow rows to the packed histogram. True if it has wide rows too."""
    offsets, values, any_wide = scratch.block[0], scratch.block[1][0 : len(entries)], 0
    for index in range(len(entries)):
        entry = entries[index]
        units = narrow_units(entry)
        offsets[index] = entry_row(entry) * slab.pitch
        values[index] = select(is_wide(entry), 0, (units.gradient << 32) + units.hessian)
        any_wide |= int(is_wide(entry))
    for group in range(len(slab.group_starts) - 1):
        width = slab.width - group * GROUP
        if width >= GROUP:  # a constant, which leaves the loop with no test
            _add_packed(slab, group, GROUP, offsets, values, coming, scratch.packed)
        else:
            _add_packed(slab, group, width, offsets, values, coming, scratch.packed)
    return any_wide != 0


def _unpack(packed: Array, cells: Array) -> None:
    for index in range(len(cells) // 2):
        cells[2 * index] += packed[index] >> 32
        cells[2 * index + 1] += packed[index] & 0xFFFFFFFF
        packed[index] = 0


def _add_pairs(rows: Array, block: Array, count: int, width: int, cells: Array) -> None:
    bits = 8 * item_bytes(rows)
    mask = (1 << bits) - 1
    for index in range(count):
        prefetch(rows, block[0, index + LOOKAHEAD])
        offset, gradient, hessian = block[0, index], block[1, 2 * index], block[1, 2 * index + 1]
        word = load_as(rows, offset, np.int64)
        for lane in range(GROUP):
            if bits * lane == 64:
                word = load_as(rows, offset + lane, np.int64)
            line = word >> bits * lane % 64 & mask
            add_pair(cells, line * LINE + 2 * lane, gradient, hessian)
            if lane + 1 == width:
                break


def _list_units(
    entries: Array, values: Unrounded, slab: Slab, offsets: Array, pairs: Array
) -> None:
    if values.scales.dither == 0.0:  # a loop with no branch, whose two halves share instructions
        for index in range(len(entries)):
            row = entry_row(entries[index])
            gradient, hessian = fine_units(values.derivatives[row], values.scales)
            offsets[index] = row * slab.pitch
            pairs[2 * index] = gradient
            pairs[2 * index + 1] = hessian
        return
    for index in range(len(entries)):
        offsets[index] = entry_row(entries[index]) * slab.pitch
        prefetch(slab.rows, offsets[index])
        pairs[2 * index], pairs[2 * index + 1] = entry_units(entries[index], values)


def _add_block(
    entries: Array, values: Unrounded, sign: int, slab: Slab, block: Array, out: Array
) -> None:
    """Add a block's rows straight to the histogram."""
    _list_units(entries, values, slab, block[0], block[1])
    for index in range(2 * len(entries) if sign < 0 else 0):
        block[1, index] = -block[1, index]
    for group in range(len(slab.group_starts) - 1):
        rows, width = slab.rows[group * GROUP : len(slab.rows)], slab.width - group * GROUP
        cells = group_cells(slab.group_starts, out, group, group + 1)
        if width >= GROUP:
            _add_pairs(rows, block, len(entries), GROUP, cells)
        else:
            _add_pairs(rows, block, len(entries), width, cells)


def _wide_entries(entries: Array, out: Array) -> Array:
    count = 0
    for index in range(len(entries)):
        out[count] = entries[index]
        count += int(is_wide(entries[index]))
    return out[0:count]


def slab_of(bins: DenseBins, group_starts: Array, groups: Groups) -> Slab:
    (rows, pitch), (first, stop) = slab_rows(bins, groups.first // SLAB_GROUPS), groups
    rows = rows[first % SLAB_GROUPS * GROUP : len(rows)]
    return Slab(rows, pitch, len(bins.columns) - first * GROUP, group_starts[first : stop + 1])


def remove_dense_rows(
    slab: Slab, entries: Array, values: Unrounded, scratch: Scratch, out: Array
) -> None:
    """Take a block of rows at most away from a histogram."""
    _add_block(entries, values, -1, slab, scratch.block, out)


def add_dense_rows(
    slab: Slab, entries: Array, values: Unrounded, scratch: Scratch, out: Array
) -> None:
    rows, group_starts = slab.rows, slab.group_starts
    packing = (
        values.scales.dither != 0.0 and len(entries) >= LEAST_ROWS_TO_PACK[item_bytes(rows) - 1]
    )
    is_far = len(rows) > NEAR_CELLS and len(group_starts) > 2
    for start in range(0, len(entries), BLOCK_ROWS):
        end = min(start + BLOCK_ROWS, len(entries))
        rest = entries[start:end]
        if packing:
            coming = entries[end : min(end + BLOCK_ROWS, len(entries)) if is_far else end]
            any_wide = _pack_block(rest, coming, slab, scratch)
            rest = _wide_entries(rest, scratch.block[2]) if any_wide else rest[0:0]
            if end % PACKED_ROWS == 0 or end == len(entries):
                _unpack(scratch.packed, group_cells(group_starts, out, 0, len(group_starts) - 1))
        _add_block(rest, values, 1, slab, scratch.block, out)


def add_cells(cells: Array, other: Array, sign: int) -> None:
    for index in range(len(cells)):
        cells[index] += sign * other[index]
