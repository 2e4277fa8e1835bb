"""Presses Ctrl-C in the middle of a launch that does not end. Run it as a process of its own."""

import itertools
import os
import signal
import threading
from contextlib import contextmanager
from ctypes import c_void_p, cast
from unittest.mock import patch

from gpugbm.backends.cpu import team
from gpugbm.compiler.host import _PROTOTYPE, HostKernel

HANG_SECONDS = 120


class Stall:
    """A kernel that signals, and then waits. ctypes drops what it raises, as native code would."""

    def __init__(self):
        self.released, self.ended, self._calls = threading.Event(), False, itertools.count()
        call = _PROTOTYPE(self._run)
        self.kernel = HostKernel(cast(call, c_void_p).value, call, None)

    def _run(self, task, worker, words):
        if next(self._calls) == 0:
            os.kill(os.getpid(), signal.SIGINT)
        self.released.wait(HANG_SECONDS)
        self.ended = True

    @property
    def n_calls(self):
        return next(self._calls)


@contextmanager
def stalling(position):
    """The launch that is bound at that position stalls, in a job that counts as large."""
    stall, positions, real = Stall(), itertools.count(), team.Team.launch

    def launch(*arguments):
        made = real(*arguments)
        if next(positions) == position:
            made.work.kernel = stall.kernel
        return made

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with patch.object(team.Team, "launch", launch), patch.object(team, "LARGE_WORK", 0):
        yield stall, positions
    stall.released.set()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()


def interrupt_each_launch(action, check, n_threads, most=25):
    """How often `action` was stopped while its launch still ran. `check` follows each time."""
    with stalling(-1) as (_, positions):
        action()
    n_launches, n_stopped = next(positions), 0
    for position in range(0, n_launches, n_launches // most + 1):
        with stalling(position) as (stall, _):
            try:
                action()
            except KeyboardInterrupt:
                assert not stall.ended
                n_stopped += 1
                check()
            else:
                assert stall.n_calls == 0, "the signal was lost"
                continue
        assert stall.n_calls <= n_threads, "tasks were started after the interrupt"
    return n_stopped
