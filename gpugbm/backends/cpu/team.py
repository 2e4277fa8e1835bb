"""Threads that share out a kernel's tasks.

Waking a Python thread takes longer than many launches last, so helpers spin in compiled code
for a moment between launches. A launch is over when its tasks are done, whoever did them: it
never waits for a helper that the system has not scheduled. Each team has its own threads, which
makes it safe across forks and beside other teams.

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
from typing import Any

import numpy as np

from gpugbm.backends.cpu.board import (
    AWAKE,
    CANCELLED,
    LINE_WORDS,
    UNCLAIMED,
    UNFINISHED,
    Script,
    follow,
    serve,
)
from gpugbm.compiler.arguments import Array, aligned_empty, flatten
from gpugbm.compiler.host import host_kernel
from gpugbm.compiler.workers import Workers, wait_for

# A leader that has spun so many times in vain waits for a long task, or for a helper with no core.
LEADER_TURNS = 4
NAP_SECONDS = 2e-5

LARGE_WORK = 2**24  # cell visits for each thread; with fewer, no launch lasts long
LONG_SECONDS = 0.2


@cache
def _cores() -> int:
    import joblib  # on demand: it is slow to import

    return joblib.cpu_count()  # honours affinity and a container's quota


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(limit), _cores()) if limit.isdecimal() and int(limit) else _cores()
    return int(n_jobs) if n_jobs > 0 else max(_cores() + 1 + int(n_jobs), 1)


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
        self._leader = Bound(follow, team.words, script)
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

    def _help(self, server: Bound, worker: int) -> None:
        server(0, worker)
        while (
            max(self.board[UNCLAIMED::LINE_WORDS]) > 0
        ):  # posted while this thread waited for the GIL
            server(0, worker)
        self._resting.append(worker)
        self._count_awake()

    def _count_awake(self) -> None:
        self.board[AWAKE] = self.size - 1 - len(self._resting)

    def _wake(self, n_tasks: int) -> None:
        self._server = self._server or Bound(serve, self.words)
        for _ in range(min(len(self._resting), n_tasks - 1)):
            self._submit(self._help, self._server, self._resting.pop())
        self._count_awake()

    def lead(self, leader: Bound, steps: object, n_tasks: int) -> None:
        """Follow a script as far as compiled code can. Its next step has `n_tasks`."""
        self._in_use = steps  # helpers may still read their arrays after an interrupt here
        if self.size > 1:
            self._wake(n_tasks)
        leader(1)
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
