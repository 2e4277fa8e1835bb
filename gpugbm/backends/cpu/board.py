"""The compiled side of a `Team`: posting a launch's tasks on a shared *board*, and claiming them.

Each thread takes its own share of the tasks before any other's. It thus meets the same rows in one
launch after another, and they stay in its cache.
"""

from typing import NamedTuple

from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import call_kernel, ordered_add, ordered_load, ordered_store, pause

# Words of the team's board, by cache line. Each worker has a line for its count of UNCLAIMED tasks.
LINE_WORDS = 8
POSTED, TASKS, SHARES, KERNEL, WORDS = range(5)
UNFINISHED = LINE_WORDS
CANCELLED, AWAKE = 2 * LINE_WORDS, 2 * LINE_WORDS + 1
UNCLAIMED = 3 * LINE_WORDS
SPINS = 4000  # about 0.1 ms
STEPS_BETWEEN_SIGNALS = 128


def share(total: int, part: int, n_parts: int) -> tuple[int, int]:
    """The part-th of `n_parts` nearly equal stretches of range(total)."""
    return total * part // n_parts, total * (part + 1) // n_parts


def _take_share(board: Array, owner: int, worker: int) -> None:
    counter, n_done = UNCLAIMED + owner * LINE_WORDS, 0
    while ordered_load(board, counter) > 0:
        ticket = ordered_add(board, counter, -1)
        if ticket > 0:  # the launch cannot end, nor the board change, while this task is open
            task = share(board[TASKS], owner, board[SHARES])[1] - ticket
            if not ordered_load(board, CANCELLED):
                call_kernel(board[KERNEL], task, worker, board[WORDS])
            n_done += 1
    if n_done:
        ordered_add(board, UNFINISHED, -n_done)


def serve(_: int, worker: int, board: Array) -> None:
    """Worker 0 returns when the tasks are done; any worker, when it idles long."""
    idle, seen, size = 0, -1, (len(board) - UNCLAIMED) // LINE_WORDS
    while idle < SPINS and (worker != 0 or ordered_load(board, UNFINISHED) > 0):
        posted = ordered_load(board, POSTED)
        if posted == seen:
            pause()
            idle += 1
            continue
        for turn in range(size):
            _take_share(board, (worker + turn) % size, worker)
        idle, seen = 0, posted


def _post(board: Array, kernel: int, words: int, n_tasks: int, n_shares: int) -> None:
    board[TASKS], board[SHARES], board[KERNEL], board[WORDS] = n_tasks, n_shares, kernel, words
    ordered_store(board, UNFINISHED, n_tasks)
    for owner in range(n_shares):
        first, stop = share(n_tasks, owner, n_shares)
        ordered_store(board, UNCLAIMED + owner * LINE_WORDS, stop - first)
    ordered_store(board, POSTED, board[POSTED] + 1)


class Script(NamedTuple):
    kernels: Array  # (steps, 3): a kernel's address, or 0 for Python; its words'; its shares
    tasks: Array  # (steps + 1,): a step with none is skipped. If the last is not 0, all repeat.
    position: Array  # (1,): the next step
    n_threads: int


def follow(woken: int, worker: int, board: Array, script: Script) -> None:
    """Lead launches until the script ends or needs Python: for a step, for helpers or for a nap."""
    for _ in range(STEPS_BETWEEN_SIGNALS):
        if ordered_load(board, UNFINISHED) or ordered_load(board, CANCELLED):
            return
        step = script.position[0]
        n_tasks = script.tasks[step]
        if step == len(script.kernels):
            if not n_tasks:
                return
            script.position[0] = 0
            continue
        kernel, words = script.kernels[step, 0], script.kernels[step, 1]
        lacks_helpers = min(n_tasks, script.n_threads) > 1 + ordered_load(board, AWAKE)
        if n_tasks and (not kernel or (lacks_helpers and not woken)):
            return
        script.position[0], woken = step + 1, 0
        if n_tasks == 1:
            call_kernel(kernel, 0, 0, words)
        elif n_tasks:
            _post(board, kernel, words, n_tasks, script.kernels[step, 2])
            serve(0, 0, board)
