"""Stand-ins for `cupy.cuda`: devices, streams, events, graphs and the memory pool."""

import itertools

from . import layout, ordering
from .errors import CaptureError
from .machine import machine

DEFAULT_SHARED_BYTES = 48 * 1024
CUDA_VERSION = 13000
NO_DEVICE, INVALID_DEVICE = 100, 101


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(status)
        self.status = status

    def __str__(self):
        names = {NO_DEVICE: "cudaErrorNoDevice", INVALID_DEVICE: "cudaErrorInvalidDevice"}
        return names.get(self.status, f"CUDA error {self.status}")


def device_count():
    if not machine.settings.devices:
        raise CUDARuntimeError(NO_DEVICE)
    return machine.settings.devices


def _checked(device):
    if not 0 <= device < device_count():
        raise CUDARuntimeError(INVALID_DEVICE)
    return device


def current_device():
    return _checked(machine.current.device)


def _limits(device):
    """Rows of (key in `Device.attributes`, key in `getDeviceProperties`, value)."""
    _checked(device)
    settings = machine.settings
    shared = settings.shared_bytes
    return [
        ("MultiProcessorCount", "multiProcessorCount", settings.multiprocessors),
        ("MaxSharedMemoryPerBlock", "sharedMemPerBlock", min(shared, DEFAULT_SHARED_BYTES)),
        ("MaxSharedMemoryPerBlockOptin", "sharedMemPerBlockOptin", shared),
        ("MaxSharedMemoryPerMultiprocessor", "sharedMemPerMultiprocessor", shared),
        ("MaxThreadsPerBlock", "maxThreadsPerBlock", layout.MAX_THREADS),
        ("MaxThreadsPerMultiProcessor", "maxThreadsPerMultiProcessor", layout.MAX_THREADS),
        ("MaxRegistersPerBlock", "regsPerBlock", 65536),
        ("L2CacheSize", "l2CacheSize", 4 << 20),
        ("WarpSize", "warpSize", layout.WARP_SIZE),
    ]


def device_properties(device):
    capability = machine.settings.compute_capability
    return {
        "name": b"Emulated GPU",
        "major": int(capability[:-1]),
        "minor": int(capability[-1]),
        "totalGlobalMem": machine.settings.memory_bytes,
        **{key: value for _, key, value in _limits(device)},
    }


class Device:
    def __init__(self, device=None):
        self._id = current_device() if device is None else int(device)

    def __int__(self):
        return self._id

    def __eq__(self, other):
        return isinstance(other, Device) and self._id == other._id

    def __hash__(self):
        return self._id

    def __repr__(self):
        return f"<CUDA Device {self._id}>"

    def __enter__(self):
        outer = machine.current.device
        self.use()
        machine.current.outer_devices.append(outer)
        return self

    def __exit__(self, *exception):
        machine.current.device = machine.current.outer_devices.pop()

    def use(self):
        machine.current.device = _checked(self._id)
        return self

    @property
    def id(self):
        return self._id

    @property
    def pci_bus_id(self):
        return f"0000:{_checked(self._id):02}:00.0"

    @property
    def attributes(self):
        return {key: value for key, _, value in _limits(self._id)}

    @property
    def compute_capability(self):
        _checked(self._id)
        return machine.settings.compute_capability

    @property
    def mem_info(self):
        pool, total = machine.pools[_checked(self._id)], machine.settings.memory_bytes
        return total - pool.used - pool.cached, total

    def synchronize(self):
        clock = {}
        with machine.lock:
            for queue in ordering.device_queues(_checked(self._id)):
                queue.refuse_capture("a device sync")
                ordering.merge(clock, queue.clock)
            ordering.host_wait(clock)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._device = current_device()
        self._clock, self._capture = {}, None

    def record(self, stream=None):
        queue = ordering.current_queue(stream)
        queue.require_device(self._device, "event")
        with machine.lock:
            if queue.capture is None:
                queue.advance()
            self._clock, self._capture = dict(queue.clock), queue.capture

    def synchronize(self):
        if self._capture is not None:
            raise CaptureError("a sync on an event recorded during stream capture")
        ordering.host_wait(self._clock)


class Graph:
    def __init__(self, operations, device):
        self._operations, self._device = operations, device

    def launch(self, stream=None):
        queue = ordering.current_queue(stream)
        queue.require_device(self._device, "graph")
        queue.refuse_capture("a graph launch")
        machine.counts.graph_launches += 1
        for operation in self._operations:
            queue.submit(operation)


class Stream:
    _handles = itertools.count(16)

    def __init__(self, null=False, non_blocking=False):
        # The default stream has no queue of its own: it stands for the current device's.
        self._queue = None if null else ordering.Queue(current_device(), not non_blocking)
        self.ptr = 0 if null else next(self._handles)

    def __eq__(self, other):
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self):
        return self.ptr

    def __enter__(self):
        outer = machine.current.device, get_current_stream()
        self.use()
        machine.current.outer_streams.append(outer)
        return self

    def __exit__(self, *exception):
        device, stream = machine.current.outer_streams.pop()
        machine.current.streams[device] = stream

    def use(self):
        ordering.current_queue(self).require_device(current_device(), "use")
        machine.current.streams[current_device()] = self
        return self

    def synchronize(self):
        ordering.current_queue(self).synchronize()

    @property
    def done(self):
        self.synchronize()
        return True

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        queue = ordering.current_queue(self)
        if event._capture is not queue.capture:
            queue.refuse_capture("a wait for an event from outside the graph")
            queue.capture = event._capture  # waiting for a captured event joins the capture
        with machine.lock:
            ordering.merge(queue.clock, event._clock)

    def is_capturing(self):
        return ordering.current_queue(self).capture is not None

    def begin_capture(self, mode=None):
        if self._queue is None:
            raise CaptureError("the default stream cannot be captured")
        self._queue.refuse_capture("begin_capture")
        self._queue.capture = []

    def end_capture(self):
        if not self.is_capturing():
            raise CaptureError("end_capture on a stream that is not capturing")
        operations = self._queue.capture
        for queue in ordering.device_queues(self._queue.device):
            if queue.capture is operations:
                queue.capture = None
        return Graph(operations, self._queue.device)


Stream.null = Stream(null=True)


def get_current_stream(device_id=-1):
    device = current_device() if device_id == -1 else device_id
    return machine.current.streams.get(device, Stream.null)


class MemoryPool:
    """Like CuPy's, it answers for the current device."""

    def used_bytes(self):
        return machine.pools[current_device()].used

    def free_bytes(self):
        return machine.pools[current_device()].cached

    def total_bytes(self):
        return self.used_bytes() + self.free_bytes()

    def get_limit(self):
        return 0  # none

    def free_all_blocks(self):
        machine.pools[current_device()].cached = 0
