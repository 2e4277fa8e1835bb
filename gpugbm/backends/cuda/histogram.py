"""Histograms of dense rows on the GPU.

A block sums one stretch of rows over a *tile* of two groups, in shared memory, where only 32-bit
atomics are native. The tile is (2, 256, 32) words, so a feature is a bank. Two lanes share a
row, a group each, and the 16 pairs of a warp visit their features in different orders: no two
lanes ever meet in a bank.

Most nodes of a deep tree have a single stretch. Its blocks store their tiles, so the pool is
neither cleared for them nor read.

Wide rows are added one 16-bit limb at a time. No limb exceeds 2**16, so MAX_STRETCH_ROWS of
them fit an int32. Two-byte bins fit no tile, and their rows seldom meet: they go straight to the
pool.
"""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.cuda.bins import GROUP, bin_in_row
from gpugbm.backends.cuda.levels import Frontier, Level, Pool, Queue, child_in_slot, enqueue
from gpugbm.backends.gradients import Gradients
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import (
    WARP,
    atomic_add,
    barrier,
    block_index,
    item_bytes,
    load_16_bytes,
    pick_byte,
    select,
    shared_array,
    thread_index,
)
from gpugbm.compiler.ptx import needs_registers
from gpugbm.maths.fixed_point import (
    LIMB_BITS,
    Sums,
    entry_row,
    entry_units,
    is_wide,
    narrow_units,
    search_units,
)
from gpugbm.maths.splits import BYTE_BINS
from gpugbm.tables.bins import DenseBins

THREADS = 512
CLEAR_THREADS = 256
PLANE = BYTE_BINS * WARP
SHARED_BYTES = 2 * PLANE * 4
MAX_STRETCH_ROWS = 30720
MOST_DIRECT_ROWS = 96  # so few rows cost less in global atomics than clearing and flushing a tile


class Share(NamedTuple):
    """The rows and the group that one thread adds."""

    first: int
    step: int
    word: int  # where the group starts in a row of bins


def _clear(cells: Array, n_threads: int) -> None:
    for index in range(thread_index(), len(cells), n_threads):
        cells[index] = Sums(0, 0)


def prepare_histograms(
    frontier: Frontier,
    level: Level,
    pool: Pool,
    to_sum: Queue,
    to_partition: Queue,
    stored_rows: int,
) -> None:
    """A block for each slot and group: list its rows, and clear what they will be added to.

    A node of up to `stored_rows` rows is left to the blocks that sum it.
    """
    slot, group = divmod(block_index(), len(pool.group_starts) - 1)
    if block_index() == 0 and thread_index() == 0 and level.first_unit == 0:
        to_partition.length[0] = 0
    child = child_in_slot(frontier, level, slot)
    if not child.is_built():
        return
    if not 0 < child.end - child.begin <= stored_rows:
        _clear(pool.group_cells(slot, group), CLEAR_THREADS)
    if group == 0 and thread_index() < WARP:
        if thread_index() < 2:
            pool.totals[slot, thread_index()] = 0
        enqueue(to_sum, child, slot)


def _add_row(tile: Array, words: tuple[int, int, int, int], units: Sums) -> None:
    """At step s, a lane adds to feature s ^ turn of its group."""
    turn, side = thread_index() >> 1 & 15, thread_index() & 1
    a, b, c, d = words
    odd, high = turn & 4 != 0, turn & 8 != 0
    a, b, c, d = select(odd, b, a), select(odd, a, b), select(odd, d, c), select(odd, c, d)
    a, b, c, d = select(high, c, a), select(high, d, b), select(high, a, c), select(high, b, d)
    bank = side * GROUP + turn
    _add_word(tile, a, bank, 0, units)
    _add_word(tile, b, bank, 4, units)
    _add_word(tile, c, bank, 8, units)
    _add_word(tile, d, bank, 12, units)


def _add_word(tile: Array, word: int, bank: int, first_step: int, units: Sums) -> None:
    """The step comes in last, or else all 16 banks would be kept in registers."""
    for step in range(first_step, first_step + 4):
        cell = (pick_byte(word, (bank ^ step) & 3) * WARP + bank) ^ step
        atomic_add(tile, cell, units.gradient)
        atomic_add(tile, cell + PLANE, units.hessian)


def _add_narrow_rows(tile: Array, entries: Array, rows: Array, share: Share) -> Share:
    """Returns the share from its first wide row on, which is usually nothing.

    Each turn starts the next row's loads before its own atomics, to hide their latency.
    """
    last, first_wide = len(entries) - 1, len(entries)
    entry, coming = entries[min(share.first, last)], entries[min(share.first + share.step, last)]
    words = load_16_bytes(rows[entry_row(entry)], share.word)
    index = share.first
    while index <= last:
        index += share.step
        coming_words = load_16_bytes(rows[entry_row(coming)], share.word)
        later = entries[min(index + share.step, last)]
        if is_wide(entry):
            first_wide = min(first_wide, index - share.step)
        else:
            _add_row(tile, words, narrow_units(entry))
        entry, coming, words = coming, later, coming_words
    return Share(first_wide, share.step, share.word)


def _limb(value: int, limb: int, n_limbs: int) -> int:
    """Only the top limb has a sign."""
    return value >> LIMB_BITS * limb & select(limb == n_limbs - 1, -1, 0xFFFF)


def _add_wide_rows(
    tile: Array,
    entries: Array,
    rows: Array,
    share: Share,
    gradients: Gradients,
    output: int,
    limb: int,
) -> None:
    index = share.first
    while index < len(entries):
        if is_wide(entries[index]):
            row, scales = entry_row(entries[index]), gradients.scales[output]
            gradient, hessian = search_units(gradients.unrounded(output), row)
            units = Sums(_limb(gradient, limb, scales.limbs), _limb(hessian, limb, scales.limbs))
            _add_row(tile, load_16_bytes(rows[row], share.word), units)
        index += share.step


def _tile_words(pool: Pool, slot: int, first_group: int) -> tuple[Array, int]:
    """With where the second group starts in them, or 0 if there is none."""
    paired = first_group + 2 < len(pool.group_starts)
    second = 2 * len(pool.group_cells(slot, first_group)) if paired else 0
    return pool.words_from(slot, first_group), second


def _flush(tile: Array, out: Array, second: int, limb: int) -> None:
    """Add the tile to its groups, the second of which is `second` words on, and clear it."""
    for index in range(thread_index(), 2 * PLANE, THREADS):
        part, cell = index & 1, index >> 1
        value = tile[part * PLANE + cell]
        if value != 0:
            tile[part * PLANE + cell] = 0
            word = (cell >> 4 & 1) * second + (cell >> 5) * 2 * GROUP + 2 * (cell & 15) + part
            atomic_add(out, word, value << LIMB_BITS * limb)


def _tile_cells(pool: Pool, slot: int, first_group: int) -> Array:
    return pool.cells_of(slot, first_group, min(len(pool.group_starts) - 1 - first_group, 2))


def _take(tile: Array, cell: int) -> int:
    value, tile[cell] = tile[cell], 0
    return value


def _store(tile: Array, pool: Pool, slot: int, first_group: int) -> None:
    """Move the tile to its groups' cells. With no second group, it holds two copies of one."""
    cells, second = _tile_cells(pool, slot, first_group), len(pool.group_cells(slot, first_group))
    side = thread_index() >> 4 & 1
    start, stop = (second, len(cells)) if side else (0, second)
    cell = thread_index()
    index = start + (cell >> 5) * GROUP + (cell & 15)
    while index < stop:
        gradient, hessian = _take(tile, cell), _take(tile, PLANE + cell)
        if second == len(cells):
            gradient += _take(tile, cell + GROUP)
            hessian += _take(tile, PLANE + cell + GROUP)
        cells[index] = Sums(gradient, hessian)
        cell, index = cell + THREADS, index + THREADS // 2


def _add_directly(
    out: Array,
    second: int,
    entries: Array,
    bins: DenseBins,
    first_group: int,
    gradients: Gradients,
    output: int,
) -> None:
    """A warp for each row, and a lane for each feature."""
    feature = thread_index() & (WARP - 1)
    if first_group * GROUP + feature < len(bins.columns):
        for index in range(thread_index() >> 5, len(entries), THREADS // WARP):
            entry = entries[index]
            units = entry_units(entry, gradients.unrounded(output))
            found = bin_in_row(bins, entry_row(entry), first_group * GROUP + feature)
            cell = (feature >> 4) * second + 2 * (found * GROUP + (feature & 15))
            atomic_add(out, cell, units.gradient)
            atomic_add(out, cell + 1, units.hessian)


@needs_registers
def sum_histograms(
    queue: Queue, depth: int, bins: DenseBins, gradients: Gradients, pool: Pool
) -> None:
    """A block for each stretch and tile."""
    rows, n_groups = bins.rows, len(pool.group_starts) - 1
    position, tile_index = divmod(block_index(), (n_groups + 1) >> 1)
    if position >= queue.length[0]:
        return
    output, slot, begin, end = queue.stretches[position]
    entries, first_group = gradients.entries[depth & 1, output][begin:end], 2 * tile_index
    paired, thread, is_alone = first_group + 1 < n_groups, thread_index(), queue.is_alone(position)
    if len(entries) <= MOST_DIRECT_ROWS or item_bytes(bins.columns) > 1:
        if is_alone:
            _clear(_tile_cells(pool, slot, first_group), THREADS)
            barrier()
        out, second = _tile_words(pool, slot, first_group)
        _add_directly(out, second, entries, bins, first_group, gradients, output)
        return

    # A last tile of one group gives every lane a row, and keeps two copies of the group.
    share = Share(thread, THREADS, 2 * first_group)
    if paired:
        share = Share(thread >> 1, THREADS // 2, 2 * (first_group + (thread & 1)))
    tile = shared_array(np.int32, 2 * PLANE)
    for index in range(thread, len(tile), THREADS):
        tile[index] = 0
    barrier()
    share = _add_narrow_rows(tile, entries, rows, share)
    for limb in range(gradients.scales[output].limbs):
        _add_wide_rows(tile, entries, rows, share, gradients, output, limb)
        barrier()
        slot = queue.stretches[position].target  # read again, to spare the loops a register
        if limb == 0 and is_alone:
            _store(tile, pool, slot, first_group)
        else:
            out, second = _tile_words(pool, slot, first_group)
            _flush(tile, out, second, limb)
        barrier()
