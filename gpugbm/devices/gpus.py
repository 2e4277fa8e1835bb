"""Finding GPUs, and saying why one cannot be used."""

import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpugbm.backends.cpu import CpuBackend
from gpugbm.backends.cpu.team import thread_count
from gpugbm.backends.protocol import Backend
from gpugbm.compiler.cache import cache_folder, recall, remember
from gpugbm.compiler.host import processor
from gpugbm.devices.self_check import backends_agree
from gpugbm.tables.places import card_holding

if TYPE_CHECKING:
    from gpugbm.backends.cuda.cards import Card

INSTALL_ADVICE = (
    'in gpugbm\'s source folder, run pip install ".[cuda13]" (NVIDIA driver 580 or newer) or '
    'pip install ".[cuda12]" (driver 525 or newer)'
)

_DLPACK_CUDA = (2, 13)  # device memory, managed memory

# Why each card failed its check, or None. A crash may have a cause that the user can mend, so
# only a check that ran to its end is also remembered on disk.
_verdicts: dict["Card", str | None] = {}


class DeviceError(RuntimeError):
    """The GPU that was asked for cannot be used."""


class DeviceMemoryError(DeviceError, MemoryError):
    """A fit is too large for its GPU."""


class GpuFault(DeviceError):
    """A GPU that ought to work failed its check."""


class DeviceStatus(NamedTuple):
    name: str  # a value for `device`
    usable: bool
    detail: str  # what it is, or why it cannot be used


def imported(array: Any) -> Any:
    """A DLPack tensor as a NumPy or CuPy array that shares its memory. Anything else, as it is."""
    if type(array).__module__.startswith("cupyx.scipy.sparse"):
        return array.get()
    is_native = isinstance(array, np.ndarray) or card_holding(array) is not None
    if is_native or not hasattr(array, "__dlpack__") or hasattr(array, "to_numpy"):
        return array
    tensor = array.detach() if hasattr(array, "detach") else array
    if tensor.__dlpack_device__()[0] not in _DLPACK_CUDA:
        return np.from_dlpack(tensor)
    _card_count()
    from gpugbm.backends.cuda.cards import from_dlpack

    return from_dlpack(tensor)


def _card_count() -> int:
    if sys.modules.get("cupy") is None and find_spec("cupy") is None:
        raise DeviceError(f"CuPy is not installed: {INSTALL_ADVICE}")
    try:
        from gpugbm.backends.cuda import cards
    except (ImportError, OSError) as error:
        raise DeviceError(f"CuPy cannot be imported ({error}): {INSTALL_ADVICE}") from error
    if cards.started_before_fork():
        raise DeviceError(
            "CUDA does not work in a process that was forked after its parent used a GPU: "
            'start processes by "spawn"'
        )
    try:
        return cards.card_count()
    except RuntimeError as error:
        raise DeviceError(
            f"CUDA finds no NVIDIA GPU with a working driver ({error}): check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, and install driver 580 or newer for cuda13, 525 for cuda12"
        ) from error


def gpu_backend(card: "Card", host: CpuBackend) -> Backend:
    from gpugbm.backends.cuda import CudaBackend

    return CudaBackend(card, host)


def _check(card: "Card") -> str | None:
    key = f"verdict {card._replace(number=0)}"
    verdict = recall(key)
    if verdict is None:
        try:
            agree = backends_agree(gpu_backend(card, CpuBackend(1, 0)), CpuBackend(1, 0))
        except Exception as error:
            from gpugbm.backends.cuda.cards import is_out_of_memory

            if isinstance(error, MemoryError) or is_out_of_memory(error):
                raise GpuFault(f"the {card.name} has no memory free") from None
            return f"a test fit on the {card.name} failed ({type(error).__name__}: {error})"
        remember(key, verdict := b"agrees" if agree else b"differs")
    if verdict == b"agrees":
        return None
    return (
        f"a test fit on the {card.name} gave another model than the CPU's; "
        f"to test again, delete {cache_folder()}"
    )


def working_card(number: int | None) -> "Card":
    """The GPU of that number, or CuPy's current one, once it has passed its check."""
    count = _card_count()
    from gpugbm.backends.cuda import cards

    if (number or 0) >= count:
        raise DeviceError(
            f"there is no cuda:{number or 0}: CUDA sees {count} GPU(s), numbered from 0; "
            "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    card = cards.describe_card(cards.current_card() if number is None else number)
    if reason := cards.shortcoming(card):
        raise DeviceError(reason)
    if card not in _verdicts:
        _verdicts[card] = _check(card)
    if reason := _verdicts[card]:
        raise GpuFault(reason)
    return card


def _gpu_status(number: int) -> DeviceStatus:
    try:
        card = working_card(number)
    except DeviceError as error:
        return DeviceStatus(f"cuda:{number}", False, str(error))
    driver = f"driver for CUDA {card.driver // 1000}.{card.driver % 1000 // 10}"
    detail = f"{card.name}, {driver}, CuPy {card.cupy_version}; a test fit gave the CPU's model"
    return DeviceStatus(f"cuda:{number}", True, detail)


def list_devices() -> list[DeviceStatus]:
    """The CPU and each GPU, with whether it can be used and why."""
    cpu = DeviceStatus("cpu", True, f"{processor()[0]}, {thread_count(None)} thread(s)")
    try:
        return [cpu, *map(_gpu_status, range(max(_card_count(), 1)))]
    except DeviceError as error:
        return [cpu, DeviceStatus("cuda", False, str(error))]
