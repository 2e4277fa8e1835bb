"""Counts a kernel's memory traffic by warp-level requests. Imported only when that is wanted.

The lanes of a warp run one after another here, so each logs its events. When the next warp starts,
the logs are replayed side by side in the order of convergence.py: lanes at one rank make a request.
"""

import numpy as np
from numba import cfunc

from . import layout
from .arithmetic import INT64
from .convergence import rank_instructions
from .errors import UnsupportedError
from .layout import ATOMIC, READ, STATE, WARP_SIZE, int64_at, native
from .traffic import BANKS, SECTOR_BYTES, Traffic
from .translator import CHECKER, Translator

# An event is `rank << 16 | bytes << 8 | kind`, where the kind is one of access or one of these.
WAIT, SHUFFLE = 0, 8
NO_EVENT = 1 << 62

LOG_EVENTS = 1 << 24  # of a warp between two barriers
TABLE_BITS = 24
MOST_KEYS = 3 << TABLE_BITS - 2

(
    REQUESTED_BYTES, REQUEST_SECTORS, BLOCK_SECTORS, LAUNCH_SECTORS, ATOMIC_SECTORS, STORED_SECTORS,
    GLOBAL_ATOMICS, SHARED_PASSES, SHARED_ATOMICS, ATOMIC_REQUESTS, BANK_CONFLICTS, ADDRESS_REPLAYS,
    SHUFFLES,
    # Requests are numbered. The *_FIRST fields hold the first number of the block and the launch.
    REQUEST, BLOCK_FIRST, LAUNCH_FIRST, LOGGED_WARP, LOGGED_BLOCK, LANE_EVENTS, KEYS, OVERFLOWED,
) = range(21)  # fmt: skip
tally = np.zeros(21, np.int64)

_log = np.empty((LOG_EVENTS, 2), np.int64)  # (event, address), in a stretch for each lane
_table = np.zeros((1 << TABLE_BITS, 2), np.int64)  # (key, the latest request to touch it)
_lanes = np.zeros((3, WARP_SIZE), np.int64)  # events logged, events replayed, a request's addresses
_banks = np.zeros((2, BANKS), np.int64)  # of a request: distinct words, and all words
TALLY, LOG, TABLE = (array.ctypes.data for array in (tally, _log, _table))
LOGGED, REPLAYED, ADDRESSES, BANK_WORDS, BANK_LANES = (
    row.ctypes.data for row in (*_lanes, *_banks)
)


@native
def touch(key):
    """The number of the last request of this launch that touched `key`, or else a lower one."""
    counts, table = int64_at(TALLY), int64_at(TABLE)
    index = key * 0x1E3779B97F4A7C15 >> 64 - TABLE_BITS
    while counts[KEYS] < MOST_KEYS:
        index &= (1 << TABLE_BITS) - 1
        last = table[2 * index + 1]
        if last < counts[LAUNCH_FIRST] or table[2 * index] == key:
            counts[KEYS] += last < counts[LAUNCH_FIRST]
            table[2 * index], table[2 * index + 1] = key, counts[REQUEST]
            return last
        index += 1
    counts[OVERFLOWED] = 1
    return 0


@native
def count_global(n_lanes, size, kind):
    counts, addresses = int64_at(TALLY), int64_at(ADDRESSES)
    counts[REQUESTED_BYTES] += n_lanes * size
    counts[GLOBAL_ATOMICS] += n_lanes * (kind == ATOMIC)
    for lane in range(n_lanes):
        sector = addresses[lane] & -SECTOR_BYTES
        last = touch(sector + (kind != READ))
        if last < counts[REQUEST]:
            counts[REQUEST_SECTORS] += 1
            counts[STORED_SECTORS] += kind != READ and kind != ATOMIC
            counts[BLOCK_SECTORS] += kind != READ or last < counts[BLOCK_FIRST]
            new = int(last < counts[LAUNCH_FIRST])
            if kind == ATOMIC:
                new += touch(sector) < counts[LAUNCH_FIRST]
                counts[ATOMIC_SECTORS] += new
            counts[LAUNCH_SECTORS] += new


@native
def count_shared(n_lanes, size, kind):
    counts, addresses = int64_at(TALLY), int64_at(ADDRESSES)
    words, lanes = int64_at(BANK_WORDS), int64_at(BANK_LANES)
    for lane in range(n_lanes):
        for word in range(addresses[lane] >> 2, (addresses[lane] + size + 3) >> 2):
            words[word & (BANKS - 1)] += touch(word << 2) < counts[REQUEST]
            lanes[word & (BANKS - 1)] += 1
    most_words = most_lanes = 0
    for bank in range(BANKS):
        most_words, most_lanes = max(most_words, words[bank]), max(most_lanes, lanes[bank])
        words[bank] = lanes[bank] = 0
    counts[SHARED_PASSES] += most_lanes if kind == ATOMIC else most_words
    if kind == ATOMIC:
        counts[SHARED_ATOMICS] += n_lanes
        counts[ATOMIC_REQUESTS] += 1
        counts[BANK_CONFLICTS] += most_words - 1
        counts[ADDRESS_REPLAYS] += most_lanes - most_words


@native
def next_request():
    """The lowest event that a lane is at, and how many are. Their addresses go to ADDRESSES."""
    logged, replayed, log = int64_at(LOGGED), int64_at(REPLAYED), int64_at(LOG)
    stretch, lowest, members = int64_at(TALLY)[LANE_EVENTS], NO_EVENT, 0
    for lane in range(WARP_SIZE):
        if replayed[lane] < logged[lane]:
            event = log[2 * (lane * stretch + replayed[lane])]
            if event < lowest:
                lowest, members = event, 0
            members |= (event == lowest) << lane
    n_lanes = 0
    for lane in range(WARP_SIZE):
        if members >> lane & 1:
            int64_at(ADDRESSES)[n_lanes] = log[2 * (lane * stretch + replayed[lane]) + 1]
            replayed[lane] += 1
            n_lanes += 1
    return lowest, n_lanes


@native
def replay_warp():
    counts = int64_at(TALLY)
    while True:
        event, n_lanes = next_request()
        if not n_lanes:
            break
        size, kind, slot = (
            event >> 8 & 255,
            event & 255,
            int64_at(ADDRESSES)[0] >> layout.OFFSET_BITS,
        )
        counts[SHUFFLES] += kind == SHUFFLE
        if size and slot == layout.SHARED_SLOT:
            count_shared(n_lanes, size, kind)
        elif size and slot < layout.GLOBAL_SLOTS:
            count_global(n_lanes, size, kind)
        counts[REQUEST] += 1
    for lane in range(WARP_SIZE):
        int64_at(LOGGED)[lane] = int64_at(REPLAYED)[lane] = 0


@cfunc("int64(int64, int64)", error_model="numpy")
def note(event, address):
    """Log an event of the running thread. NO_EVENT ends the launch."""
    state, counts, logged = int64_at(STATE), int64_at(TALLY), int64_at(LOGGED)
    if event == NO_EVENT or counts[LOGGED_WARP] != state[layout.WARP_START]:
        replay_warp()
        counts[LOGGED_WARP] = state[layout.WARP_START]
        if counts[LOGGED_BLOCK] != state[layout.BLOCK_START]:
            counts[LOGGED_BLOCK], counts[BLOCK_FIRST] = state[layout.BLOCK_START], counts[REQUEST]
    lane = state[layout.THREAD] & (WARP_SIZE - 1)
    if logged[lane] == counts[LANE_EVENTS]:
        counts[OVERFLOWED] = 1
    elif event != NO_EVENT:
        place = 2 * (lane * counts[LANE_EVENTS] + logged[lane])
        int64_at(LOG)[place], int64_at(LOG)[place + 1] = event, address
        logged[lane] += 1
    return 0


def begin_launch(threads):
    tally[:REQUEST] = tally[KEYS:] = 0
    tally[LAUNCH_FIRST] = tally[REQUEST] = tally[REQUEST] + 1
    tally[LANE_EVENTS] = LOG_EVENTS // min(threads, WARP_SIZE)


def end_launch():
    note.ctypes(NO_EVENT, 0)
    if tally[OVERFLOWED]:
        raise UnsupportedError("the launch is too large for its traffic to be counted")
    return Traffic(1, *tally[:REQUEST].tolist())


class CountingTranslator(Translator):
    """Also makes each access, shuffle and turn of a loop an event."""

    def __init__(self, entry, *arguments):
        super().__init__(entry, *arguments)
        self._ranks, self._waits = rank_instructions(entry)
        self._position = -1

    def _note(self, ranks, kind, size=0, address=None):
        if self._position in ranks:
            event = INT64(ranks[self._position] << 16 | size << 8 | kind)
            callee = self.build.inttoptr(INT64(note.address), CHECKER)
            self.build.call(callee, [event, address or INT64(0)])

    def translate_guarded(self, instruction):
        self._position += 1
        self._note(self._waits, WAIT)
        if instruction.words[0] == "shfl":
            self._note(self._ranks, SHUFFLE)
        super().translate_guarded(instruction)

    def checked(self, address, size, kind, line):
        self._note(self._ranks, kind, size, address)
        return super().checked(address, size, kind, line)
