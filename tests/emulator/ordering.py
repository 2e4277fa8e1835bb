"""Stream order and graph capture.

Work runs as soon as it is submitted, and vector clocks then check that a GPU would have had to
run it in that order: a clock maps each queue to the latest of its operations known to be done.
"""

import weakref
from collections.abc import Callable
from typing import NamedTuple

from .errors import AccessError, CaptureError, StreamOrderError, WrongDeviceError
from .machine import machine

_queues = weakref.WeakSet()
_default_queues = {}
_host_clock = {}
_completions = []  # (queue, tick, callback), called once the host has waited for that tick


class Operation(NamedTuple):
    """`action(queue)` does the work, and may return spans that were not known beforehand."""

    name: str
    action: Callable
    spans: tuple = ()


def merge(clock, other):
    for queue, tick in other.items():
        if clock.get(queue, 0) < tick:
            clock[queue] = tick


class Queue:
    """The state behind a stream."""

    def __init__(self, device, blocking):
        self.device, self.blocking = device, blocking
        self.tick = 0
        self.clock = {}
        self.capture = None  # the operations recorded so far, while capturing
        _queues.add(self)

    def submit(self, operation):
        with machine.lock:
            if self.capture is not None:
                self.capture.append(operation)
                return
            if not all(span.allocation.live for span in operation.spans):
                raise AccessError(f"{operation.name}: a graph uses freed memory")
            self.advance()
            for span in (*operation.spans, *(operation.action(self) or ())):
                if span.start < span.stop:
                    self._check_order(span, operation.name)

    def advance(self):
        """Start an operation. The default stream and blocking streams wait for each other."""
        default = default_queue(self.device)
        if self is default:
            for queue in device_queues(self.device):
                if queue.blocking:
                    if queue.capture is not None:
                        raise CaptureError("the default stream is used while a stream captures")
                    merge(self.clock, queue.clock)
        elif self.blocking:
            merge(self.clock, default.clock)
        self.tick += 1
        self.clock[self] = self.tick

    def _check_order(self, span, name):
        allocation, start, stop, writes = span
        for queue, accesses in allocation.history.items():
            done = max(self.clock.get(queue, 0), _host_clock.get(queue, 0))
            if done >= queue.tick:
                continue
            for (other_start, other_stop, wrote), (tick, other) in accesses.items():
                if tick > done and (writes or wrote) and start < other_stop and other_start < stop:
                    raise StreamOrderError(
                        f"{name} {'writes' if writes else 'reads'} memory that {other} "
                        f"{'writes' if wrote else 'reads'} on another stream, "
                        "with no event or sync between them"
                    )
        allocation.history[self][start, stop, writes] = self.tick, name

    def when_done(self, callback):
        """Call back when the host has waited for the operation now running."""
        _completions.append((self, self.tick, callback))

    def refuse_capture(self, what):
        if self.capture is not None:
            raise CaptureError(f"{what} during stream capture")

    def require_device(self, device, what):
        if self.device != device:
            raise WrongDeviceError(f"{what} on device {device}, stream of device {self.device}")

    def synchronize(self):
        self.refuse_capture("a sync")
        with machine.lock:
            self.advance()
            host_wait(self.clock)


def default_queue(device):
    if device not in _default_queues:
        _default_queues[device] = Queue(device, blocking=True)
    return _default_queues[device]


def device_queues(device):
    return [queue for queue in _queues if queue.device == device]


def current_queue(stream=None):
    """The queue of `stream`, or else of the current stream."""
    stream = stream or machine.current.streams.get(machine.current.device)
    if stream is None or stream._queue is None:
        return default_queue(machine.current.device)
    return stream._queue


def host_wait(clock):
    with machine.lock:
        machine.counts.syncs += 1
        merge(_host_clock, clock)
        pending, _completions[:] = list(_completions), []
        due = []
        for queue, tick, callback in pending:
            if tick <= _host_clock.get(queue, 0):
                due.append(callback)
            else:
                _completions.append((queue, tick, callback))
        for callback in due:
            callback()


def drain(complete):
    """End an emulation: all work is done, and streams that live on start afresh."""
    callbacks = [callback for _, _, callback in _completions]
    _completions.clear()
    for queue in list(_queues):
        queue.capture = None
        _host_clock[queue] = queue.tick
    if complete:
        for callback in callbacks:
            callback()
