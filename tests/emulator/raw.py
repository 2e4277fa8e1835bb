"""Stand-ins for `cupy.RawModule` and `cupy.RawKernel`, with the checks of a launch."""

import operator
from pathlib import Path

import numpy as np

from . import layout
from .array import ndarray, require_current_device
from .cuda import DEFAULT_SHARED_BYTES, current_device
from .errors import LaunchError, UnsupportedError
from .machine import machine
from .ordering import Operation, current_queue
from .program import load_program

PYTHON_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}


class RawModule:
    def __init__(self, *, path):
        self._program = load_program(Path(path).read_text())

    def get_function(self, name):
        if name != self._program.name:
            raise LaunchError(f"no kernel {name} in the module, which holds {self._program.name}")
        kernel = RawKernel.__new__(RawKernel)
        kernel._program = self._program
        kernel.label = name  # what its traffic is counted under
        kernel._shared_limits = {}  # by device: the driver loads a function once for each
        return kernel


class RawKernel:
    def __init__(self, code, name):
        raise UnsupportedError("the emulator runs PTX only: use RawModule(path=...)")

    @property
    def name(self):
        return self._program.name

    @property
    def max_threads_per_block(self):
        return min(self._program.max_threads, layout.MAX_THREADS)

    @property
    def max_dynamic_shared_size_bytes(self):
        default = DEFAULT_SHARED_BYTES - self._program.static_shared_bytes
        return self._shared_limits.get(current_device(), default)

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        self._check_card_limit(size)
        self._shared_limits[current_device()] = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        blocks = self._extent(grid, "grid", 2**31 - 1)
        threads = self._extent(block, "block", self.max_threads_per_block)
        self._check_card_limit(shared_mem)
        if shared_mem > self.max_dynamic_shared_size_bytes:
            self._refuse(
                f"{shared_mem} bytes of dynamic shared memory, but "
                f"max_dynamic_shared_size_bytes is {self.max_dynamic_shared_size_bytes}"
            )
        program, words = self._program, self._pack(args)

        def run(queue):
            machine.counts.launches += 1
            machine.counts.launches_by_kernel[program.name] += 1
            launch = blocks, threads, words, shared_mem, queue.device
            if not machine.settings.count_traffic:
                return program.run(*launch)
            spans, traffic = program.run_counting(*launch)
            machine.traffic[self.label] += traffic
            return spans

        current_queue().submit(Operation(f"kernel {self.name}", run))

    def _refuse(self, cause):
        raise LaunchError(f"kernel {self.name}: {cause}")

    def _check_card_limit(self, size):
        limit = machine.settings.shared_bytes - self._program.static_shared_bytes
        if not 0 <= operator.index(size) <= limit:
            self._refuse(f"{size} bytes of dynamic shared memory, but the card's limit is {limit}")

    def _extent(self, shape, what, limit):
        if not isinstance(shape, tuple) or not shape or set(shape[1:]) - {1}:
            self._refuse(f"the {what} must be a one-dimensional tuple, got {shape!r}")
        if not 1 <= operator.index(shape[0]) <= limit:
            self._refuse(f"{what} size {shape[0]} is outside 1 to {limit}")
        return int(shape[0])

    def _pack(self, arguments):
        """One little-endian word per parameter."""
        sizes = self._program.parameter_sizes
        if len(arguments) != len(sizes):
            self._refuse(f"takes {len(sizes)} arguments, got {len(arguments)}")
        words = []
        for index, (value, size) in enumerate(zip(arguments, sizes, strict=True)):
            if isinstance(value, ndarray):
                require_current_device(value, f"kernel {self.name}")
                value = np.uint64(value.data.ptr)
            elif type(value) in PYTHON_SCALARS:
                value = PYTHON_SCALARS[type(value)](value)
            if not isinstance(value, np.number | np.bool_):
                self._refuse(f"argument {index} is a host {type(value).__name__}")
            if value.itemsize != size:
                self._refuse(f"argument {index} has {value.itemsize} bytes, the PTX wants {size}")
            words.append(value.tobytes().ljust(8, b"\0"))
        return np.frombuffer(b"".join(words), np.int64)
