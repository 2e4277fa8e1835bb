"""What the driver says about this machine's GPUs."""

import os
from typing import NamedTuple

import cupy

from gpugbm.compiler.ptx import OLDEST_COMPUTE_CAPABILITY, OLDEST_DRIVER

OUT_OF_MEMORY = 2  # the status from CUDA's runtime, and from its driver

_starting_process: int | None = None


class Card(NamedTuple):
    number: int
    name: str
    compute_capability: int  # 90 for 9.0
    multiprocessors: int
    driver: int  # 13000 for CUDA 13.0
    cupy_version: str


def card_count() -> int:
    global _starting_process
    count, _starting_process = cupy.cuda.runtime.getDeviceCount(), os.getpid()
    return count


def started_before_fork() -> bool:
    return _starting_process not in (None, os.getpid())


def current_card() -> int:
    return cupy.cuda.Device().id


def describe_card(number: int) -> Card:
    properties = cupy.cuda.runtime.getDeviceProperties(number)
    return Card(
        number,
        properties["name"].decode(),
        10 * properties["major"] + properties["minor"],
        properties["multiProcessorCount"],
        cupy.cuda.runtime.driverGetVersion(),
        cupy.__version__,
    )


def shortcoming(card: Card) -> str | None:
    """Why the kernels cannot run on this card, if they cannot."""
    if card.compute_capability < OLDEST_COMPUTE_CAPABILITY:
        return (
            f"the {card.name} has compute capability {card.compute_capability / 10}, and gpugbm "
            f"needs {OLDEST_COMPUTE_CAPABILITY / 10} (a T4, an RTX 20) or newer"
        )
    if card.driver < OLDEST_DRIVER:
        return "the NVIDIA driver is older than CUDA 12: install driver 525 or newer"
    return None


def free_bytes(number: int) -> int:
    """With what CuPy's pool has cached, and within the pool's limit, if the user set one."""
    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Device(number) as device:
        free, limit = device.mem_info[0] + pool.free_bytes(), pool.get_limit()
        return max(min(free, limit - pool.used_bytes()), 0) if limit else free


def is_out_of_memory(error: Exception) -> bool:
    """CuPy's pool has an error of its own. Graphs and kernels are allocated by CUDA."""
    if isinstance(error, cupy.cuda.memory.OutOfMemoryError):
        return True
    return type(error).__name__.startswith("CUDA") and getattr(error, "status", 0) == OUT_OF_MEMORY


def release_memory(number: int) -> None:
    """Hand what CuPy's pool has cached back to the driver."""
    with cupy.cuda.Device(number):
        cupy.get_default_memory_pool().free_all_blocks()


def from_dlpack(tensor: object) -> cupy.ndarray:
    return cupy.from_dlpack(tensor)
