"""Device allocations, and their entries in the table that kernels are checked against."""

import itertools
import mmap
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from . import layout
from .errors import UnsupportedError
from .machine import machine

POOL_GRANULE = 512

allocations = {}  # live ones, by slot
# Slots are reused as late as possible, so that stale pointers keep faulting.
_slot_cycle = itertools.cycle(range(1, layout.GLOBAL_SLOTS))


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(size, total, limit)

    def __str__(self):
        size, total, _ = self.args
        return f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes)."


def poison(count):
    """At least `count` poisoned bytes, in whole words."""
    return np.full(count // 4 + 1, layout.POISON, np.int32).view(np.uint8)


def _zeros(count):
    """Large shadows are mapped, so that only the pages a kernel touches cost anything."""
    if count < 1 << 16:
        return np.zeros(count, np.uint8)
    return np.frombuffer(mmap.mmap(-1, count, access=mmap.ACCESS_COPY), np.uint8)


class Storage:
    """Poisoned bytes and their race shadows."""

    def __init__(self, size, shadowed):
        self.bytes = poison(size)
        self.host = self.bytes.ctypes.data
        self.shadows = [_zeros(scale * self.bytes.size) for scale in (2, 8) if shadowed]

    def publish(self, slot, size, device, check_races, check_uninitialized):
        shadows = [shadow.ctypes.data for shadow in self.shadows] if check_races else [0, 0]
        row = (self.host, size, device, check_uninitialized, *shadows)
        layout.slots[slot, : layout.BYTE_SHADOW + 1] = row


class Allocation(Storage):
    def __init__(self, size, device):
        check_races = machine.settings.check_races and device != layout.EVERY_DEVICE
        super().__init__(size, check_races)
        self.size, self.device, self.live = size, device, True
        self.history = defaultdict(dict)  # queue -> {(start, stop, writes): (tick, name)}
        with machine.lock:
            candidates = itertools.islice(_slot_cycle, layout.GLOBAL_SLOTS)
            self.slot = next((slot for slot in candidates if slot not in allocations), None)
            if self.slot is None:
                raise UnsupportedError(f"more than {layout.GLOBAL_SLOTS} live allocations")
            allocations[self.slot] = self
        self.address = self.slot << layout.OFFSET_BITS
        self.publish(self.slot, size, device, check_races, machine.settings.check_uninitialized)

    def free(self):
        with machine.lock:
            self.live = False
            layout.slots[self.slot, layout.SIZE] = 0
            del allocations[self.slot]


class Span(NamedTuple):
    """The bytes of an allocation that one operation reads or writes."""

    allocation: Allocation
    start: int
    stop: int
    writes: bool


class Lease:
    """Pool memory, freed with the last array that views it. Graphs do not keep it alive."""

    allocation = None

    def __init__(self, size):
        # Kept, so that an array that outlives its emulation does not upset the next one's counts.
        self._pool, self._counts = machine.pools[machine.current.device], machine.counts
        self._rounded = -(-size // POOL_GRANULE) * POOL_GRANULE
        if self._pool.used + self._rounded > machine.settings.memory_bytes:
            raise OutOfMemoryError(self._rounded, self._pool.used)
        self.allocation = Allocation(size, machine.current.device)
        self._account(self._rounded)

    def __del__(self):
        if self.allocation is not None:
            self.allocation.free()
            self._account(-self._rounded)

    def _account(self, change):
        self._pool.used += change
        self._pool.cached = max(0, self._pool.cached - change)
        self._counts.live_bytes += change
        self._counts.peak_bytes = max(self._counts.peak_bytes, self._counts.live_bytes)
