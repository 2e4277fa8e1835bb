"""Runs a grid: blocks, warps and lanes in shuffled order, each thread until it must wait."""

from numba import njit

from . import layout
from .access import report
from .layout import REASON_MASK, STATE, STATUS, WARP_SIZE, call_address, int32_at, int64_at, native
from .races import TICK


@native
def random_below(limit):
    state = int64_at(STATE)
    state[layout.RANDOM] = state[layout.RANDOM] * 6364136223846793005 + 1442695040888963407
    return (state[layout.RANDOM] >> 33 & 0x7FFFFFFF) * limit >> 31


@native
def release_lanes(frames, frame_bytes, lanes, waiting):
    """Complete each collective whose members all wait at it. Returns those members."""
    state, exchange = int64_at(STATE), int64_at(layout.EXCHANGE)
    released = ballot = 0
    for leader in range(lanes):
        if not (waiting & ~released) >> leader & 1:
            continue
        first = int64_at(frames + leader * frame_bytes)
        members = first[layout.MEMBERS] & ((1 << lanes) - 1)
        arrived = 0
        for lane in range(lanes):
            frame = int64_at(frames + lane * frame_bytes)
            if frame[STATUS] == first[STATUS] and frame[layout.MEMBERS] == first[layout.MEMBERS]:
                arrived |= 1 << lane
                exchange[lane] = frame[layout.OFFERED]
                ballot |= (frame[layout.OFFERED] & 1) << lane
        if arrived == members:
            released |= members
            if first[STATUS] & REASON_MASK == layout.AT_WARP_BARRIER:
                state[layout.CLOCK] += TICK
    state[layout.BALLOT] = ballot
    return released


@native
def run_warp(step, frames, frame_bytes, first_thread, lanes):
    """Run until every lane has exited or waits at a block barrier, or until a fault."""
    state = int64_at(STATE)
    state[layout.CLOCK] += TICK
    state[layout.WARP_START] = state[layout.CLOCK]
    runnable, waiting = (1 << lanes) - 1, 0
    # An odd stride visits every lane once.
    start, stride = random_below(WARP_SIZE), random_below(WARP_SIZE) | 1
    while True:
        for turn in range(WARP_SIZE):
            lane = (start + turn * stride) & (WARP_SIZE - 1)
            if runnable >> lane & 1:
                state[layout.THREAD] = first_thread + lane
                frame = frames + lane * frame_bytes
                status = call_address(step, frame)
                int64_at(frame)[STATUS] = status
                if status & REASON_MASK >= layout.AT_COLLECTIVE:
                    waiting |= 1 << lane
        if state[layout.FAULT] or not waiting:
            return
        runnable = release_lanes(frames, frame_bytes, lanes, waiting)
        if not runnable:
            lane = 0
            while not waiting >> lane & 1:
                lane += 1
            state[layout.THREAD] = first_thread + lane
            line = int64_at(frames + lane * frame_bytes)[STATUS] >> 32
            report(layout.DIVERGENT_WARP, line, 0, 0, 0)
            return
        waiting &= ~runnable


@native
def run_block(step, frames, frame_bytes, warp_order):
    state = int64_at(STATE)
    threads = state[layout.THREADS]
    warps = (threads + WARP_SIZE - 1) // WARP_SIZE
    for thread in range(threads):
        int64_at(frames + thread * frame_bytes)[STATUS] = 0
    while True:
        state[layout.PHASE_START] = state[layout.CLOCK] + TICK
        for warp in range(warps):
            other = random_below(warp + 1)
            warp_order[warp] = warp_order[other]
            warp_order[other] = warp
        for turn in range(warps):
            first = warp_order[turn] * WARP_SIZE
            lanes = min(WARP_SIZE, threads - first)
            run_warp(step, frames + first * frame_bytes, frame_bytes, first, lanes)
            if state[layout.FAULT]:
                return
        expected = int64_at(frames)[STATUS]
        for thread in range(threads):
            status = int64_at(frames + thread * frame_bytes)[STATUS]
            if status != expected:
                state[layout.THREAD] = thread if status > expected else 0
                report(layout.DIVERGENT_BARRIER, max(status, expected) >> 32, 0, 0, 0)
                return
        if expected == layout.EXITED:
            return


@njit(error_model="numpy", nogil=True)
def run_grid(step, frames, frame_bytes, block_order, warp_order):
    """Run the translated kernel at address `step`. A fault is left in `layout.state`."""
    state = int64_at(STATE)
    shared = int64_at(layout.SLOTS + 8 * layout.SLOT_WORDS * layout.SHARED_SLOT)
    shared_words = int32_at(shared[layout.HOST])
    launch_start = state[layout.CLOCK] + TICK
    for turn in range(state[layout.BLOCKS]):
        state[layout.BLOCK] = block_order[turn]
        state[layout.LAUNCH_START] = launch_start  # a fence moves it, for that block only
        state[layout.BLOCK_START] = state[layout.CLOCK] + TICK
        for word in range((shared[layout.SIZE] + 3) >> 2):
            shared_words[word] = layout.POISON
        run_block(step, frames, frame_bytes, warp_order)
        if state[layout.FAULT]:
            return
