"""What the emulator raises where a GPU would crash, hang or silently give wrong numbers."""


class EmulatorError(Exception):
    """Not a RuntimeError, so that code which recovers from CUDA errors cannot swallow it."""


class UnsupportedError(EmulatorError):
    """PTX or a CuPy feature that the emulator does not implement."""


class LaunchError(EmulatorError):
    """A launch whose grid, block, shared memory or arguments do not fit the kernel."""


class AccessError(EmulatorError):
    """An access that is out of bounds, misaligned or to freed memory, or a trap."""


class UninitializedError(EmulatorError):
    """A kernel read memory that nothing has written."""


class DivergenceError(EmulatorError):
    """A barrier or warp collective that some of its threads never reach."""


class RaceError(EmulatorError):
    """Conflicting accesses by two threads with no barrier between them."""


class StreamOrderError(EmulatorError):
    """Conflicting accesses by two streams, or a stream and the host, with no wait between them."""


class CaptureError(EmulatorError):
    """An operation that a CUDA graph cannot record."""


class WrongDeviceError(EmulatorError):
    """Memory or a stream used while another device is current."""
