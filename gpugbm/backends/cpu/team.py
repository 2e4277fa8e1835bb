"""Threads that share out a kernel's tasks.

Waking a Python thread takes longer than many launches last, so helpers spin in compiled code
for a moment between launches. A launch is over when its tasks are done, whoever did them: it
never waits for a helper that the system has not scheduled. Each team has its own threads, which
makes it safe across forks and beside other teams.

Compiled code sees no signals. In a large job, a launch that may last long is therefore led by a
thread of the team, while the caller waits in Python.
"""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import cache
from typing import Any

import joblib
import numpy as np

from gpugbm.compiler.arguments import Array, flatten
from gpugbm.compiler.host import host_kernel
from gpugbm.compiler.primitives import call_kernel, ordered_add, ordered_load, ordered_store, pause
from gpugbm.compiler.workers import Workers, wait_for

# Words of the team's board. The two counters have a cache line each.
UNCLAIMED, UNFINISHED, TASKS, KERNEL, WORDS, CANCELLED, BOARD_SIZE = 0, 8, 16, 17, 18, 19, 24
SPINS = 4000  # about 0.1 ms
# A leader that has spun so many times in vain waits for a long task, or for a helper with no core.
LEADER_TURNS = 4
NAP_SECONDS = 2e-5

LARGE_WORK = 2**24  # cell visits for each thread; with fewer, no launch lasts long
LONG_SECONDS = 0.2

_cores = cache(joblib.cpu_count)  # honours affinity and a container's quota


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(limit), _cores()) if limit.isdecimal() and int(limit) else _cores()
    return int(n_jobs) if n_jobs > 0 else max(_cores() + 1 + int(n_jobs), 1)


def _take_tasks(board: Array, worker: int) -> None:
    while ordered_load(board, UNCLAIMED) > 0:
        ticket = ordered_add(board, UNCLAIMED, -1)
        if ticket > 0:  # the launch cannot end, nor the board change, while this task is open
            if not ordered_load(board, CANCELLED):
                call_kernel(board[KERNEL], board[TASKS] - ticket, worker, board[WORDS])
            ordered_add(board, UNFINISHED, -1)


def _serve(n_tasks: int, worker: int, board: Array, kernel: int, words: int) -> None:
    """Worker 0 posts `n_tasks` and returns when they are done; any worker, when it idles long."""
    if n_tasks:
        board[TASKS], board[KERNEL], board[WORDS] = n_tasks, kernel, words
        ordered_store(board, UNFINISHED, n_tasks)
        ordered_store(board, UNCLAIMED, n_tasks)
    idle = 0
    while idle < SPINS and (worker != 0 or ordered_load(board, UNFINISHED) > 0):
        if ordered_load(board, UNCLAIMED) > 0:
            _take_tasks(board, worker)
            idle = 0
        else:
            pause()
            idle += 1


class Bound:
    """A kernel `function(task, worker, *arguments)`, compiled and holding its arguments."""

    def __init__(self, function: Callable[..., None], *arguments: Any) -> None:
        words: list[int] = []
        self.kernel = host_kernel(function, tuple(flatten(value, words) for value in arguments))
        self._keep_alive = (arguments, packed := np.array(words, np.int64))
        self.words = packed.ctypes.data

    def __call__(self, task: int = 0, worker: int = 0) -> None:
        self.kernel.call(task, worker, self.words)


class Launch:
    def __init__(self, team: "Team", work: Bound, n_tasks: int) -> None:
        self._team, self._work, self._n_tasks = team, work, n_tasks
        self._serve: Bound | None = None
        self._longest_seconds: float | None = None

    def _run_here(self, n_tasks: int) -> None:
        if n_tasks == 1:
            self._work()
        elif n_tasks:
            if self._serve is None:
                kernel, words = self._work.kernel.address, self._work.words
                self._serve = Bound(_serve, self._team.board, kernel, words)
            self._team.lead(self._serve, self._work, n_tasks)

    def _run_interruptibly(self, n_tasks: int) -> None:
        longest, start = self._longest_seconds, time.perf_counter()
        if longest is None or longest >= LONG_SECONDS:
            self._team.hand_over(self._run_here, [n_tasks])
        else:
            self._run_here(n_tasks)
        self._longest_seconds = max(longest or 0.0, time.perf_counter() - start)

    def run(self, n_tasks: int) -> None:
        if self._team.has_large_job:
            self._run_interruptibly(n_tasks)
        else:
            self._run_here(n_tasks)

    def __call__(self) -> None:
        self.run(self._n_tasks)


class Team:
    def __init__(self, size: int, work: int = 0) -> None:
        """`work` is about how many cells one round, or one prediction, visits."""
        self.size, self.has_large_job = size, work >= LARGE_WORK * size
        self.board = np.zeros(BOARD_SIZE, np.int64)
        self._resting = list(range(1, size))
        self._workers: Workers | None = None
        self._current: Bound | None = None

    def close(self) -> None:
        """A cancelled team's open tasks end by themselves, and keep their arrays until then."""
        workers, self._workers = self._workers, None
        if workers is not None:
            workers.dismiss()
            if not self.board[CANCELLED]:
                workers.join()

    def _submit(self, function: Callable[..., object], *arguments: Any) -> Future[object]:
        if self._workers is None:
            self._workers = Workers(self.size, daemon=True)
        return self._workers.submit(function, *arguments)

    def _help(self, serve: Bound, worker: int) -> None:
        serve(0, worker)
        while self.board[UNCLAIMED] > 0:  # posted while this thread waited for the GIL
            serve(0, worker)
        self._resting.append(worker)

    def lead(self, serve: Bound, work: Bound, n_tasks: int) -> None:
        self._current = work  # helpers may still read its arrays after an interrupt here
        if self._resting and not self.board[CANCELLED]:
            for _ in range(min(len(self._resting), n_tasks - 1)):
                self._submit(self._help, serve, self._resting.pop())
        serve(n_tasks)
        turns = 0
        while self.board[UNFINISHED]:
            time.sleep(NAP_SECONDS)
            if (turns := turns + 1) < LEADER_TURNS:
                serve()
        self._current = None

    def hand_over(self, function: Callable[[Any], object], items: Iterable[Any]) -> None:
        """Run calls on the team's threads. An interrupt cancels the team, for good."""
        try:
            futures = [self._submit(function, item) for item in items]
            wait_for(futures)
        except BaseException:
            self.board[CANCELLED] = 1
            raise
        for future in futures:
            future.result()

    def launch(self, function: Callable[..., None], n_tasks: int, *arguments: Any) -> Launch:
        return Launch(self, Bound(function, *arguments), n_tasks)

    def map(self, function: Callable[[Any], object], items: Iterable[Any]) -> None:
        """Share out Python calls that release the GIL."""
        if self.size > 1 or self.has_large_job:
            self.hand_over(function, items)
        else:
            list(map(function, items))


def share(total: int, part: int, n_parts: int) -> tuple[int, int]:
    """The part-th of `n_parts` nearly equal stretches of range(total)."""
    return total * part // n_parts, total * (part + 1) // n_parts
