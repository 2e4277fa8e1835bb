"""Threads for native calls that take long, which a signal cannot interrupt.

The caller waits in Python, where Ctrl-C reaches it, and may leave a call to end by itself.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")

SIGNAL_SECONDS = 0.1  # on Windows, only a wait that ends sees a signal


def _settle(future: Future[Result], function: Callable[..., Result], *arguments: Any) -> None:
    try:
        future.set_result(function(*arguments))
    except BaseException as error:
        future.set_exception(error)


class Workers:
    """Up to `size` threads, started at need. The process does not wait for daemons at its exit."""

    def __init__(self, size: int, daemon: bool) -> None:
        self._size, self._daemon = size, daemon
        self._threads: list[threading.Thread] = []
        self._calls: SimpleQueue[tuple[Any, ...] | None] = SimpleQueue()

    def _work(self) -> None:
        while (call := self._calls.get()) is not None:
            _settle(*call)
            del call  # an idle thread keeps no arrays alive
        self._calls.put(None)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        self._calls.put((future, function, *arguments))
        if len(self._threads) < self._size:
            thread = threading.Thread(target=self._work, name="gpugbm", daemon=self._daemon)
            thread.start()
            self._threads.append(thread)
        return future

    def dismiss(self) -> None:
        """The threads end once the calls that were submitted have."""
        self._calls.put(None)

    def join(self) -> None:
        for thread in self._threads:
            thread.join()


def wait_for(futures: list[Future[Any]]) -> None:
    while wait(futures, SIGNAL_SECONDS).not_done:
        pass


def run_to_its_end(function: Callable[[], Result]) -> Result:
    """Ctrl-C stops the wait for `function`, and never `function` half way."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    workers = Workers(1, daemon=False)
    try:
        future = workers.submit(function)
    finally:
        workers.dismiss()
    wait_for([future])
    workers.join()
    return future.result()
