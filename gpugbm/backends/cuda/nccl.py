"""Adding arrays between GPUs."""

import importlib
from typing import Any

import cupy
import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.tables.crew import Crew, Reduction


class Ring:
    """NCCL on the current card and stream."""

    def __init__(self, nccl: Any, crew: Crew) -> None:
        name = crew.gather(nccl.get_unique_id() if crew.rank == 0 else None)[0]
        self._nccl, self._crew = nccl, crew
        self._communicator = nccl.NcclCommunicator(crew.size, name, crew.rank)

    def combine(self, array: Array, how: Reduction) -> None:
        """It polls for the end, because a blocking wait would never return if a worker died."""
        words, stream = cupy.ascontiguousarray(array), cupy.cuda.get_current_stream()
        operation = self._nccl.NCCL_SUM if how == "sum" else self._nccl.NCCL_MAX
        place, kind = words.data.ptr, self._nccl.NCCL_INT64
        self._communicator.allReduce(place, place, words.size, kind, operation, stream.ptr)
        while not stream.done:
            self._crew.carry_on()
        if words is not array:
            array[...] = words

    def close(self) -> None:
        """Unlike `destroy`, this waits for no one."""
        self._communicator.abort()


def _library() -> Any:
    try:
        nccl = importlib.import_module("cupy.cuda.nccl")
        return nccl if nccl.available else None
    except ImportError:
        return None


def ring_of(crew: Crew, host: str) -> Ring | None:
    """None unless every worker has NCCL and a GPU of its own."""
    nccl = _library()
    cards = crew.gather(nccl and (host, cupy.cuda.Device().pci_bus_id))
    return Ring(nccl, crew) if all(cards) and len(set(cards)) == crew.size else None


def copy_in(array: Array, values: np.ndarray) -> None:
    array[...] = cupy.asarray(values)
