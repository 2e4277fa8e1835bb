"""The checks that every load, store and atomic of a kernel goes through."""

from functools import cache

from numba import cfunc, int64, njit, uint64

from . import layout
from .layout import NATIVE_OPTIONS, POISON, READ, SLOTS, STATE, WRITE, int32_at, int64_at, native
from .races import record_access


@njit("int64(int64, int64, int64, int64, int64)", **NATIVE_OPTIONS)
def report(fault, line, address, size, kind):
    """Keep the launch's first fault. The thread runs on until its next loop or pause."""
    state = int64_at(STATE)
    if state[layout.FAULT] == layout.NO_FAULT:
        state[layout.FAULT] = fault
        state[layout.FAULT_LINE] = line
        state[layout.FAULT_THREAD] = state[layout.THREAD]
        state[layout.FAULT_ADDRESS] = address
        state[layout.FAULT_SIZE] = size
        state[layout.FAULT_KIND] = kind
    return layout.SCRATCH


@native
def host_address(address, size, kind, line):
    state = int64_at(STATE)
    index = address >> layout.OFFSET_BITS
    if uint64(index) > uint64(layout.LAST_SLOT):
        index = layout.LAST_SLOT
    slot = int64_at(SLOTS + 8 * layout.SLOT_WORDS * index)
    offset = address & layout.OFFSET_MASK
    if offset + size > slot[layout.SIZE]:
        return report(layout.OUT_OF_BOUNDS, line, address, size, kind)
    if offset & (size - 1):
        return report(layout.MISALIGNED, line, address, size, kind)

    earliest = state[layout.BLOCK_START]
    if index < layout.GLOBAL_SLOTS:
        earliest = state[layout.LAUNCH_START]
        if slot[layout.LAST_LAUNCH] != state[layout.LAUNCH]:
            device = slot[layout.DEVICE]
            if device != state[layout.CURRENT_DEVICE] and device != layout.EVERY_DEVICE:
                return report(layout.OTHER_DEVICE, line, address, size, kind)
            slot[layout.LAST_LAUNCH] = state[layout.LAUNCH]
            slot[layout.READ_START] = slot[layout.WRITE_START] = slot[layout.SIZE]
            slot[layout.READ_STOP] = slot[layout.WRITE_STOP] = 0
            int64_at(layout.TOUCHED)[state[layout.TOUCHED_COUNT]] = index
            state[layout.TOUCHED_COUNT] += 1
        start = layout.READ_START if kind == READ else layout.WRITE_START
        slot[start] = min(slot[start], offset)
        slot[start + 1] = max(slot[start + 1], offset + size)

    if slot[layout.WORD_SHADOW] and not record_access(slot, offset, size, kind, earliest):
        return report(layout.RACE, line, address, size, kind)
    if kind != WRITE and slot[layout.POISONED]:
        # Both ends, so that a wide load may run into padding that was never written.
        words = int32_at(slot[layout.HOST])
        if words[offset >> 2] == POISON and words[(offset + size - 1) >> 2] == POISON:
            return report(layout.UNINITIALIZED, line, address, size, kind)
    return slot[layout.HOST] + offset


@cache
def checker(kind, size):
    """A native `(device address, PTX line) -> host address` for one kind and size of access."""

    @cfunc("int64(int64, int64)", error_model="numpy")
    def check(address, line):
        return host_address(address, int64(size), int64(kind), line)

    return check
