"""Threads that share out a kernel's tasks.

Waking a Python thread takes longer than many launches last, so helpers spin in compiled code
for a moment between launches. A launch is over when its tasks are done, whoever did them: it
never waits for a helper that the system has not scheduled. Each team has its own threads, which
makes it safe across forks and beside other teams.

Each thread takes its own share of the tasks before any other's. It thus meets the same rows in one
launch after another, and they stay in its cache.

A `Program` goes from one launch to the next in compiled code, as a CUDA graph does.

Compiled code sees no signals. In a large job, a launch that may last long is therefore led by a
thread of the team, while the caller waits in Python.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from copy import copy
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array, aligned_empty, flatten
from gpugbm.compiler.host import host_kernel
from gpugbm.compiler.primitives import call_kernel, ordered_add, ordered_load, ordered_store, pause
from gpugbm.compiler.workers import Workers, wait_for

# Words of the team's board, by cache line. Each worker has a line for its count of UNCLAIMED tasks.
LINE_WORDS = 8
POSTED, TASKS, SHARES, KERNEL, WORDS = range(5)
UNFINISHED = LINE_WORDS
CANCELLED, AWAKE = 2 * LINE_WORDS, 2 * LINE_WORDS + 1
UNCLAIMED = 3 * LINE_WORDS
SPINS = 4000  # about 0.1 ms
# A leader that has spun so many times in vain waits for a long task, or for a helper with no core.
LEADER_TURNS = 4
NAP_SECONDS = 2e-5

LARGE_WORK = 2**24  # cell visits for each thread; with fewer, no launch lasts long
LONG_SECONDS = 0.2
STEPS_BETWEEN_SIGNALS = 128


@cache
def _cores() -> int:
    import joblib  # on demand: it is slow to import

    return joblib.cpu_count()  # honours affinity and a container's quota


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(limit), _cores()) if limit.isdecimal() and int(limit) else _cores()
    return int(n_jobs) if n_jobs > 0 else max(_cores() + 1 + int(n_jobs), 1)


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


def _serve(_: int, worker: int, board: Array) -> None:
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


def _follow(woken: int, worker: int, board: Array, script: Script) -> None:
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
            _serve(0, 0, board)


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
        self._team, self.work, self.n_tasks = team, work, n_tasks
        self.n_shares = team.size  # with 1, all the threads take the tasks in order
        self._alone: Program | None = None

    def __call__(self) -> None:
        if self.n_tasks == 1 and not self._team.has_large_job:
            self.work()
            return
        if self._alone is None:  # of a copy, since a cycle would keep the arrays from being freed
            self._alone = Program(self._team, [copy(self)])
        self._alone()


class Program:
    def __init__(
        self, team: "Team", steps: Sequence[Callable[[], None]], tasks: Array | None = None
    ) -> None:
        """`tasks` is `Script.tasks`, for a program whose kernels change it."""
        self._team, self._steps = team, steps
        rows = [
            (step.work.kernel.address, step.work.words, step.n_shares, step.n_tasks)
            if isinstance(step, Launch)
            else (0, 0, 0, 1)
            for step in steps
        ]
        table = np.array([*rows, (0, 0, 0, 0)], np.int64)
        tasks = table[:, 3].copy() if tasks is None else tasks
        script = Script(table[:-1, :3].copy(), tasks, np.zeros(1, np.int64), team.size)
        # Python reads a memoryview's numbers several times as fast as an array's.
        self._tasks, self._position = script.tasks.data, script.position.data
        self._leader = Bound(_follow, team.words, script)
        self._longest_seconds: dict[int, float] = {}  # by the step that a stretch starts at

    def _lead(self, step: int) -> None:
        self._team.lead(self._leader, self._steps, self._tasks[step])

    def _lead_interruptibly(self, step: int) -> None:
        longest, start = self._longest_seconds.get(step), time.perf_counter()
        if longest is None or longest >= LONG_SECONDS:
            self._team.hand_over(self._lead, [step])
        else:
            self._lead(step)
        self._longest_seconds[step] = max(longest or 0.0, time.perf_counter() - start)

    def __call__(self) -> None:
        position, steps = self._position, self._steps
        lead = self._lead_interruptibly if self._team.has_large_job else self._lead
        step = position[0] = 0
        while (step < len(steps) or self._tasks[step]) and not self._team.board[CANCELLED]:
            if step < len(steps) and not isinstance(steps[step], Launch) and self._tasks[step]:
                steps[step]()
                position[0] += 1
            else:
                lead(step)
            step = position[0]


class Team:
    def __init__(self, size: int, work: int = 0) -> None:
        """`work` is about how many cells one round, or one prediction, visits."""
        self.size, self.has_large_job = size, work >= LARGE_WORK * size
        self.words = aligned_empty((UNCLAIMED + size * LINE_WORDS,), np.int64)
        self.words.fill(0)
        self.board = self.words.data
        self._resting = list(range(1, size))
        self._workers: Workers | None = None
        self._server: Bound | None = None
        self._in_use: object = None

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
        while (
            max(self.board[UNCLAIMED::LINE_WORDS]) > 0
        ):  # posted while this thread waited for the GIL
            serve(0, worker)
        self._resting.append(worker)
        self._count_awake()

    def _count_awake(self) -> None:
        self.board[AWAKE] = self.size - 1 - len(self._resting)

    def _wake(self, n_tasks: int) -> None:
        self._server = self._server or Bound(_serve, self.words)
        for _ in range(min(len(self._resting), n_tasks - 1)):
            self._submit(self._help, self._server, self._resting.pop())
        self._count_awake()

    def lead(self, follow: Bound, steps: object, n_tasks: int) -> None:
        """Follow a script as far as compiled code can. Its next step has `n_tasks`."""
        self._in_use = steps  # helpers may still read their arrays after an interrupt here
        if self.size > 1:
            self._wake(n_tasks)
        follow(1)
        turns = 0
        while self.board[UNFINISHED]:
            time.sleep(NAP_SECONDS)
            if (turns := turns + 1) < LEADER_TURNS and self._server:
                self._server()
        self._in_use = None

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

    def map(self, function: Callable[[Any], object], items: Sequence[Any]) -> None:
        """Share out Python calls that release the GIL."""
        if min(self.size, len(items)) > 1 or self.has_large_job:
            self.hand_over(function, items)
        else:
            list(map(function, items))


def share(total: int, part: int, n_parts: int) -> tuple[int, int]:
    """The part-th of `n_parts` nearly equal stretches of range(total)."""
    return total * part // n_parts, total * (part + 1) // n_parts
