"""What the driver says about this machine's GPUs."""

from typing import NamedTuple

import cupy

from gpugbm.compiler.ptx import OLDEST_COMPUTE_CAPABILITY, OLDEST_DRIVER


class Card(NamedTuple):
    number: int
    name: str
    compute_capability: int  # 90 for 9.0
    multiprocessors: int
    driver: int  # 13000 for CUDA 13.0
    cupy_version: str


def card_count() -> int:
    return cupy.cuda.runtime.getDeviceCount()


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
    with cupy.cuda.Device(number) as device:
        return device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()


def from_dlpack(tensor: object) -> cupy.ndarray:
    return cupy.from_dlpack(tensor)
