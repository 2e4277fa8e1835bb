"""Race detection, with one 64-bit shadow cell per 4-byte word.

Blocks run one after another, and between two barriers (a phase) so do warps. The clock ticks
whenever a warp starts or passes a warp barrier, so comparing a cell's time with the start of the
current launch, block, phase and warp tells who touched it last. The cell holds, from the top:

    time | thread | split flag | five sets of access kinds

Reads commute with reads and atomics with atomics; every other pair needs a barrier between.
"""

from . import layout
from .layout import STATE, WRITE, int64_at, native

# Where each set lies. The first three include the current thread's own accesses.
BY_WARP, IN_PHASE, IN_LAUNCH, BY_OTHER_WARPS, BY_OTHER_BLOCKS = range(0, 15, 3)
KINDS = 7
SPLIT = 1 << 15  # the word was accessed in parts, and its bytes have their own cells
THREAD_SHIFT = 16
SEVERAL_THREADS = 2047
TICK = 1 << 27
CONFLICT = -1


@native
def updated_cell(cell, kind, earliest):
    """The cell after an access, or CONFLICT. Accesses before `earliest` are forgotten."""
    state = int64_at(STATE)
    sets = cell & (SPLIT - 1)
    if cell < state[layout.CLOCK]:
        sets &= ~(KINDS << BY_WARP)
    if cell < state[layout.WARP_START]:
        sets |= (sets >> IN_PHASE & KINDS) << BY_OTHER_WARPS
    if cell < state[layout.PHASE_START]:
        sets &= KINDS << IN_LAUNCH | KINDS << BY_OTHER_BLOCKS
    if cell < state[layout.BLOCK_START]:
        sets |= (sets >> IN_LAUNCH & KINDS) << BY_OTHER_BLOCKS
    if cell < earliest:
        sets = 0

    thread = state[layout.THREAD]
    by_other_lanes = sets & KINDS if cell >> THREAD_SHIFT & SEVERAL_THREADS != thread else 0
    unordered = (by_other_lanes | sets >> BY_OTHER_WARPS | sets >> BY_OTHER_BLOCKS) & KINDS
    if unordered & (KINDS if kind == WRITE else ~kind):
        return CONFLICT
    if by_other_lanes:
        thread = SEVERAL_THREADS
    sets |= kind << BY_WARP | kind << IN_PHASE | kind << IN_LAUNCH
    return state[layout.CLOCK] | thread << THREAD_SHIFT | sets


@native
def record_access(slot, offset, size, kind, earliest):
    """Note an aligned access in the slot's shadow. Returns False if it races."""
    words, parts = int64_at(slot[layout.WORD_SHADOW]), int64_at(slot[layout.BYTE_SHADOW])
    before = after = CONFLICT
    for word in range(offset >> 2, (offset + size + 3) >> 2):
        cell = words[word]
        split = cell & SPLIT != 0 and cell >= earliest
        if size >= 4 and not split:
            if cell != before:
                before, after = cell, updated_cell(cell, kind, earliest)
                if after == CONFLICT:
                    return False
            words[word] = after
            continue
        if not split:
            for byte in range(4):
                parts[4 * word + byte] = cell
        words[word] = int64_at(STATE)[layout.CLOCK] | SPLIT
        for byte in range(max(offset, 4 * word), min(offset + size, 4 * word + 4)):
            parts[byte] = updated_cell(parts[byte], kind, earliest)
            if parts[byte] == CONFLICT:
                return False
    return True
