"""Histograms on the CPU.

A histogram is a flat int64 array of lines. A *line* holds one bin of one group of 8
features, as 8 (gradient, hessian) pairs. A group has as many lines as its richest feature has
bins, starting at `group_starts[group]`.

Narrow rows are first summed in a *packed* histogram, gradient * 2**32 + hessian, at one add per
cell. Over PACKED_ROWS rows, hessians stay below 2**32 and gradients within ±2**31.
"""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu.bins import SLAB, SLAB_GROUPS, aligned_empty, slab_rows
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Bins
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import LANES, add_pair, load_as, prefetch, select
from gpugbm.maths.fixed_point import entry_row, entry_units, is_wide, narrow_units
from gpugbm.maths.splits import BINS

LINE = 2 * LANES
PACKED_ROWS = 2**16
LEAST_ROWS_TO_PACK = 512  # below it, unpacking costs more than packing saves
BLOCK_ROWS = 2048
LOOKAHEAD = 32


class Layout(NamedTuple):
    bins: Bins
    group_starts: Array  # (groups + 1,)


class Scratch(NamedTuple):
    """For each worker."""

    packed: Array  # a slab's packed histogram, all zero between uses
    block: Array  # (4, BLOCK_ROWS + LOOKAHEAD): offsets, two values and wide entries of some rows


def make_layout(bins: Bins, n_bins: np.ndarray) -> Layout:
    lines = np.maximum.reduceat(n_bins, np.arange(0, len(n_bins), LANES))
    return Layout(bins, np.concatenate([[0], np.cumsum(lines)]))


def make_scratch(n_workers: int) -> Scratch:
    packed = aligned_empty((n_workers, SLAB * BINS), np.int64)
    packed.fill(0)
    return Scratch(packed, np.zeros((n_workers, 4, BLOCK_ROWS + LOOKAHEAD), np.int64))


def slab_groups(layout: Layout, slab: int) -> tuple[int, int]:
    return slab * SLAB_GROUPS, min((slab + 1) * SLAB_GROUPS, len(layout.group_starts) - 1)


def _add_four(packed: Array, rows: Array, offset: int, first_lane: int, value: int) -> None:
    for lane in range(first_lane, first_lane + 4):
        packed[rows[offset + lane] * LANES + lane] += value


def _add_packed(
    rows: Array, offsets: Array, values: Array, width: int, first: Array, second: Array
) -> None:
    """Add `width` features of some rows to two groups, which together fit the L1 cache."""
    for index in range(len(values)):
        prefetch(rows, offsets[index + LOOKAHEAD])
        offset, value = offsets[index], values[index]
        _add_four(first, rows, offset, 0, value)
        if width > 4:
            _add_four(first, rows, offset, 4, value)
        if width > 8:
            _add_four(second, rows, offset + LANES, 0, value)
        if width > 12:
            _add_four(second, rows, offset + LANES, 4, value)


def _pack_block(entries: Array, layout: Layout, slab: int, packed: Array, block: Array) -> bool:
    """Add a block's narrow rows to the packed histogram. True if it has wide rows too."""
    rows, pitch = slab_rows(layout.bins, slab)
    offsets, values, any_wide = block[0], block[1][0 : len(entries)], 0
    for index in range(len(entries)):
        entry = entries[index]
        units = narrow_units(entry)
        offsets[index] = entry_row(entry) * pitch
        values[index] = select(is_wide(entry), 0, (units.gradient << 32) + units.hessian)
        any_wide |= int(is_wide(entry))
    first, stop = slab_groups(layout, slab)
    starts = layout.group_starts
    for group in range(first, stop, 2):
        _add_packed(
            rows[(group - first) * LANES : len(rows)],
            offsets,
            values,
            len(layout.bins.columns) - group * LANES,
            packed[(starts[group] - starts[first]) * LANES : len(packed)],
            packed[(starts[group + 1] - starts[first]) * LANES : len(packed)],
        )
    return any_wide != 0


def _unpack(packed: Array, cells: Array) -> None:
    for index in range(len(cells) // 2):
        cells[2 * index] += packed[index] >> 32
        cells[2 * index + 1] += packed[index] & 0xFFFFFFFF
        packed[index] = 0


def _add_pairs(rows: Array, block: Array, count: int, width: int, cells: Array) -> None:
    for index in range(count):
        prefetch(rows, block[0, index + LOOKAHEAD])
        word, gradient, hessian = (
            load_as(rows, block[0, index], np.int64),
            block[1, index],
            block[2, index],
        )
        for lane in range(4):
            add_pair(cells, (word >> 8 * lane & 255) * LINE + 2 * lane, gradient, hessian)
        if width > 4:
            for lane in range(4, LANES):
                add_pair(cells, (word >> 8 * lane & 255) * LINE + 2 * lane, gradient, hessian)


def _add_block(
    entries: Array,
    derivatives: Array,
    scales: Array,
    layout: Layout,
    slab: int,
    block: Array,
    out: Array,
) -> None:
    """Add a block's rows straight to the histogram."""
    rows, pitch = slab_rows(layout.bins, slab)
    for index in range(len(entries)):
        block[0, index] = entry_row(entries[index]) * pitch
        prefetch(rows, block[0, index])
        block[1, index], block[2, index] = entry_units(entries[index], derivatives, scales)
    first, stop = slab_groups(layout, slab)
    for group in range(first, stop):
        _add_pairs(
            rows[(group - first) * LANES : len(rows)],
            block,
            len(entries),
            len(layout.bins.columns) - group * LANES,
            group_cells(layout, out, group, group + 1),
        )


def _wide_entries(entries: Array, out: Array) -> Array:
    count = 0
    for index in range(len(entries)):
        out[count] = entries[index]
        count += int(is_wide(entries[index]))
    return out[0:count]


def group_cells(layout: Layout, histogram: Array, first: int, stop: int) -> Array:
    return histogram[layout.group_starts[first] * LINE : layout.group_starts[stop] * LINE]


def build_slab(
    entries: Array,
    gradients: Gradients,
    output: int,
    layout: Layout,
    slab: int,
    scratch: Scratch,
    worker: int,
    out: Array,
) -> None:
    """Set one slab of the histogram `out` to the sums over `entries`."""
    packed, block, scales = scratch.packed[worker], scratch.block[worker], gradients.scales[output]
    first, stop = slab_groups(layout, slab)
    cells = group_cells(layout, out, first, stop)
    for index in range(len(cells)):
        cells[index] = 0
    packing = scales.dither != 0.0 and len(entries) >= LEAST_ROWS_TO_PACK
    for start in range(0, len(entries), BLOCK_ROWS):
        end = min(start + BLOCK_ROWS, len(entries))
        rest = entries[start:end]
        if packing:
            any_wide = _pack_block(rest, layout, slab, packed, block)
            rest = _wide_entries(rest, block[3]) if any_wide else rest[0:0]
            if end % PACKED_ROWS == 0 or end == len(entries):
                _unpack(packed, cells)
        _add_block(rest, gradients.derivatives[output], scales, layout, slab, block, out)


def add_cells(cells: Array, other: Array, sign: int) -> None:
    for index in range(len(cells)):
        cells[index] += sign * other[index]
