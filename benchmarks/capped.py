"""Run a function in a forked child, under caps on memory and CPU time. Linux only."""

import os
import pickle
import re
import resource
import signal
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

STATUS = Path("/proc/self/status")
MEBIBYTE = 2**20
WAITING = (
    30  # a child that blocks uses no CPU time, so it gets this many times as long by the clock
)


class Ending(NamedTuple):
    value: Any = None
    fault: str | None = None  # the exception or the signal that ended the child


def status_bytes(field: str, process: int | str = "self") -> int:
    """getrusage would not do: its peak starts from the parent's."""
    return 1024 * int(
        re.findall(rf"{field}:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text())[0]
    )


def _attempt(action: Callable[[], Any], mebibytes: int, seconds: int) -> Ending:
    room = status_bytes("VmSize") + mebibytes * MEBIBYTE
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(WAITING * seconds)
    try:
        return Ending(action())
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        return Ending(fault=f"{type(error).__name__} at {place}: {str(error)[:300]}")


def capped(action: Callable[[], Any], mebibytes: int, seconds: int) -> Ending:
    """`mebibytes` is address space beyond what this process has, with its loaded kernels."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with open(writer, "wb") as pipe:
                pickle.dump(_attempt(action, mebibytes, seconds), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        return Ending(fault=signal.Signals(-code).name if code < 0 else f"exit status {code}")
    return pickle.loads(answer)
