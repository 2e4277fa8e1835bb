"""Copies between host and device. Those from and to pinned memory are asynchronous."""

import numpy as np

from .errors import StreamOrderError
from .machine import machine
from .memory import poison
from .ordering import Operation


class _PinnedBytes(np.ndarray):
    """Marks the buffer at the root of a pinned array and all its views."""


def empty_pinned(shape, dtype=float, order="C"):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = _PinnedBytes(size, np.uint8)
    buffer[:] = poison(size)[:size]
    return np.ndarray(shape, dtype, buffer, order=order)


def is_pinned(array):
    while array is not None and not isinstance(array, _PinnedBytes):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array is not None


def upload(queue, target, span, source):
    """Copy a host array into `target`, the NumPy view of a device array."""
    same_layout = source.flags["C" if target.flags.c_contiguous else "F"]
    asynchronous = is_pinned(source) and same_layout
    if not asynchronous:
        queue.refuse_capture("a copy from pageable host memory")

    def copy(queue):
        machine.counts.uploads += 1
        machine.counts.upload_bytes += target.nbytes
        target[...] = source
        if asynchronous:
            sent = source.tobytes()
            queue.when_done(lambda: _require_unchanged(source, sent))

    queue.submit(Operation("an upload", copy, (span,)))


def _require_unchanged(source, sent):
    if source.tobytes() != sent:
        raise StreamOrderError("pinned memory was overwritten before its upload was waited for")


def download(queue, source, span, target, blocking):
    """Copy `source`, the NumPy view of a device array, into a host array."""
    blocking = blocking or not is_pinned(target)
    if blocking:
        queue.refuse_capture("a synchronous copy to the host")

    def copy(queue):
        machine.counts.downloads += 1
        machine.counts.download_bytes += source.nbytes
        received = source.copy()
        if not blocking:
            target[...] = np.ndarray(target.shape, target.dtype, poison(target.nbytes))
        queue.when_done(lambda: np.copyto(target, received))

    queue.submit(Operation("a download", copy, (span,)))
    if blocking:
        queue.synchronize()
