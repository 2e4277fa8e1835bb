"""Work that a data set keeps from one fit for the next."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from gpugbm.backends.protocol import Backend

Value = TypeVar("Value")


class Memo:
    """Keeps the latest result of each kind, so that its memory does not grow with a search."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Any, Any]] = {}
        # By process: a forked child must not wait for a thread that only its parent has.
        self._locks: dict[int, Any] = defaultdict(threading.RLock)

    def recall(
        self, backend: Backend, kind: str, key: Callable[[Value], Any], make: Callable[[], Value]
    ) -> Value:
        """`key(result)` is all that the result depends on, besides the rows and the device."""
        with self._locks[os.getpid()]:
            kept = self._kept.pop(kind, None)
            if kept is None or kept[0] != (backend.name, key(kept[1])):
                del kept  # frees its memory first
                value = make()
                backend.synchronize()  # another thread may read it, on its own stream
                kept = (backend.name, key(value)), value
            self._kept[kind] = kept
            return kept[1]

    def devices(self) -> set[str]:
        """The names of those that it keeps something on."""
        return {key[0] for key, _ in list(self._kept.values())}

    def clear(self) -> None:
        self._kept.clear()
