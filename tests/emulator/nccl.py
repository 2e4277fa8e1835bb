"""A stand-in for `cupy.cuda.nccl`, between threads. The names and arguments are CuPy 14's."""

import threading
import uuid

import numpy as np

from . import cuda, layout
from .memory import allocations

available = True
NCCL_INT64, NCCL_SUM, NCCL_MAX = 4, 0, 2

meetings = {}
open_communicators = set()


def get_unique_id():
    return uuid.uuid4().bytes


def _words(pointer, count):
    slot, offset = divmod(pointer, 1 << layout.OFFSET_BITS)
    assert offset + 8 * count <= allocations[slot].size
    return allocations[slot].bytes[offset : offset + 8 * count].view(np.int64)


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        meeting = [None] * ndev, threading.Barrier(ndev, timeout=120)
        (self._board, self._barrier), self._rank = meetings.setdefault(commId, meeting), rank
        open_communicators.add(self)

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        assert (datatype, stream) == (NCCL_INT64, cuda.get_current_stream().ptr)
        assert not cuda.get_current_stream().is_capturing()
        self._board[self._rank] = _words(sendbuf, count).copy()
        self._barrier.wait()
        _words(recvbuf, count)[:] = {NCCL_SUM: np.sum, NCCL_MAX: np.max}[op](self._board, axis=0)
        self._barrier.wait()

    def abort(self):
        open_communicators.remove(self)
