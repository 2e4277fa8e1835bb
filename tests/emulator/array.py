"""The stand-in for `cupy.ndarray`: NumPy memory that the host can reach only by a transfer."""

import math
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from . import transfers
from .cuda import Device, current_device, get_current_stream
from .errors import UnsupportedError, WrongDeviceError
from .memory import Lease, Span
from .ordering import Operation, current_queue


def _forwarded(name):
    return property(lambda self: getattr(self._host, name))


class ndarray:
    """routines.py adds the operators and reductions."""

    __array_ufunc__ = None  # NumPy's operators defer to ours, which refuse host arrays
    __hash__ = None

    def __init__(self, shape, dtype=float, *, order="C"):
        if np.dtype(dtype).kind not in "biuf":
            raise TypeError(f"Unsupported dtype {np.dtype(dtype)}")
        current_device()
        current_queue().refuse_capture("an allocation")
        size = math.prod(map(int, shape)) if isinstance(shape, tuple | list) else int(shape)
        self._lease = Lease(max(size, 0) * np.dtype(dtype).itemsize)
        self._host = np.ndarray(shape, dtype, self._lease.allocation.bytes, order=order)

    shape, dtype, ndim, size = map(_forwarded, ("shape", "dtype", "ndim", "size"))
    nbytes, itemsize, strides = map(_forwarded, ("nbytes", "itemsize", "strides"))

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def device(self):
        return Device(self._lease.allocation.device)

    @property
    def data(self):
        allocation = self._lease.allocation
        address = allocation.address + self._host.ctypes.data - allocation.host
        return SimpleNamespace(ptr=address if allocation.size else 0, device_id=allocation.device)

    @property
    def __cuda_array_interface__(self):
        interface = {key: self._host.__array_interface__[key] for key in ("shape", "typestr")}
        return interface | {
            "strides": None if self.flags.c_contiguous else self.strides,
            "data": (self.data.ptr, False),
            "stream": get_current_stream().ptr or 1,
            "version": 3,
        }

    def _viewing(self, host):
        view = ndarray.__new__(ndarray)
        view._lease, view._host = self._lease, host
        return view

    def _span(self, writes):
        allocation = self._lease.allocation
        start, stop = byte_bounds(self._host) if self.size else (0, 0)
        return Span(allocation, start - allocation.host, stop - allocation.host, writes)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __repr__(self):
        return f"<emulated device array {self.shape} {self.dtype}>"

    def __reduce__(self):
        return to_device, (self.get(order="A"),)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            out = np.empty_like(self._host, order=order)
        self._require_match(out)
        if not (out.flags.c_contiguous or out.flags.f_contiguous):
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        if self.size:
            queue = current_queue(stream)
            queue.require_device(self.device.id, "a download of an array")
            transfers.download(queue, self._host, self._span(False), out, blocking)
        return out

    def set(self, arr, stream=None):
        self._require_match(arr)
        if not (self.flags.c_contiguous or self.flags.f_contiguous):
            raise RuntimeError("Cannot set to non-contiguous array")
        queue = current_queue(stream)
        queue.require_device(self.device.id, "an upload to an array")
        transfers.upload(queue, self._host, self._span(True), arr)

    def _require_match(self, host):
        if not isinstance(host, np.ndarray):
            raise TypeError(f"expected a numpy.ndarray, got {type(host).__name__}")
        if host.dtype != self.dtype:
            raise TypeError(f"dtype mismatch: {host.dtype} on the host, {self.dtype} on the device")
        if host.shape != self.shape:
            raise ValueError(f"shape mismatch: {host.shape} on the host, {self.shape} on device")

    @property
    def T(self):
        return self._viewing(self._host.T)

    def transpose(self, *axes):
        return self._viewing(self._host.transpose(*axes))

    def view(self, dtype=None):
        return self._viewing(self._host.view(self.dtype if dtype is None else dtype))

    def reshape(self, *shape):
        host = self._host.reshape(*shape)
        if self.size and not np.may_share_memory(host, self._host):
            return self.copy().reshape(*shape)
        return self._viewing(host)

    def ravel(self):
        return (self if self.flags.c_contiguous else self.copy()).reshape(-1)

    def copy(self, order="C"):
        return compute(np.copy, self, order=order, flush=False)

    def astype(self, dtype, order="K", *, copy=True):
        same = self.dtype == dtype
        if same and not copy and (order == "K" or self._host.flags[order]):
            return self
        return compute(np.ndarray.astype, self, np.dtype(dtype), order=order, flush=not same)

    def fill(self, value):
        update(np.ndarray.fill, self, value)

    def sort(self, axis=-1):
        current_queue().refuse_capture("a sort, which allocates,")
        update(np.ndarray.sort, self, axis)

    def __getitem__(self, key):
        key, basic = _index(key)
        if basic:
            return self._viewing(self._host[key])
        return compute(np.ndarray.__getitem__, self, key, flush=False)

    def __setitem__(self, key, value):
        key, basic = _index(key)
        if basic:
            update(_assign, self._viewing(self._host[key]), ..., value)
        else:
            update(_assign, self, key, value)


def to_device(host):
    array = ndarray(host.shape, host.dtype, order="F" if np.isfortran(host) else "C")
    array.set(host)
    return array


def require_current_device(array, name):
    if array.device.id != current_device():
        raise WrongDeviceError(
            f"{name}: array on device {array.device.id}, but device {current_device()} is current"
        )


def _index(key):
    """The key as a tuple, and whether it selects a view. Like CuPy, uploads host indices."""
    parts = [
        to_device(np.asarray(part)) if isinstance(part, list | np.ndarray) else part
        for part in (key if isinstance(key, tuple) else (key,))
    ]
    arrays = [part for part in parts if isinstance(part, ndarray)]
    if any(array.dtype == bool for array in arrays):
        current_queue().synchronize()  # the host needs the number of selected elements
    if not any(part is ... for part in parts):
        parts.append(...)  # so that one element is a 0-d array
    return tuple(parts), not arrays


def _assign(target, key, value):
    converts = isinstance(value, np.ndarray) and value.dtype != target.dtype
    target[key] = flushed(flushed(value).astype(target.dtype)) if converts else value


def flushed(value):
    """CuPy compiles its kernels with -ftz=true."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype == np.float32:
        denormal = np.abs(value) < np.finfo(np.float32).tiny
        value = np.array(value)
        np.multiply(value, 0, out=value, where=denormal)
    return value


def _unwrap(value, spans, name, flush=False):
    if isinstance(value, tuple | list):
        return tuple(_unwrap(part, spans, name, flush) for part in value)
    if isinstance(value, np.ndarray):
        raise TypeError(f"{name}: unsupported type numpy.ndarray; move it to the device first")
    if isinstance(value, ndarray):
        require_current_device(value, name)
        spans.append(value._span(False))
        value = value._host
    return flushed(value) if flush else value


def integers_only(function):
    def checked(values, **options):
        result = function(values, **options)
        if result.dtype.kind == "f":
            raise UnsupportedError(f"a float {function.__name__} depends on CuPy's order of adding")
        return result

    checked.__name__ = function.__name__
    return checked


def compute(function, *arguments, flush=True, **options):
    """Apply a NumPy function to device arrays, giving new ones. `flush` is for arithmetic."""
    name, spans, queue = function.__name__, [], current_queue()
    queue.refuse_capture(f"{name} makes an allocation")
    arguments = _unwrap(arguments, spans, name, flush)
    options = {key: _unwrap(value, spans, name, flush) for key, value in options.items()}
    if not spans and name != "arange":
        raise TypeError(f"{name}: expected a device array")
    with np.errstate(all="ignore"):
        results = function(*arguments, **options)
    arrays = []
    for result in results if isinstance(results, tuple) else (results,):
        result = np.asarray(flushed(result) if flush else result)
        keeps_order = "order" in options and np.isfortran(result)
        arrays.append(ndarray(result.shape, result.dtype, order="F" if keeps_order else "C"))
        arrays[-1]._host[...] = result
        spans.append(arrays[-1]._span(True))
    queue.submit(Operation(name, lambda queue: None, tuple(spans)))
    return tuple(arrays) if isinstance(results, tuple) else arrays[0]


def update(function, target, *arguments):
    """Apply a NumPy function that changes `target` in place. A graph can record this."""
    name, spans = function.__name__.strip("_"), [target._span(True)]
    arguments = _unwrap((target, *arguments), spans, name)

    def run(queue):
        with np.errstate(all="ignore"):
            function(*arguments)

    current_queue().submit(Operation(name, run, tuple(spans)))
    return target
