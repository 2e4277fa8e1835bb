"""Making an iterator's items readable again, from a file with no name."""

import mmap
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any


def spooled(items: Iterable[Any], folder: str) -> Callable[[], Iterator[Any]]:
    """The file goes when the function that reads it does."""
    with tempfile.TemporaryFile(dir=folder) as file:
        ends = [0]
        for item in items:
            pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
            ends.append(file.tell())
        file.flush()
        stored = memoryview(
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if ends[-1] else b""
        )
    return lambda: (pickle.loads(stored[start:stop]) for start, stop in pairwise(ends))
