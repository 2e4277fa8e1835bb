"""Where an array is, found without importing CuPy."""

import sys
from typing import Any


def card_holding(array: Any) -> int | None:
    """The GPU that a CuPy array is on; None for anything else."""
    cupy = sys.modules.get("cupy")
    return array.device.id if cupy is not None and isinstance(array, cupy.ndarray) else None


def on_host(array: Any) -> Any:
    return array if card_holding(array) is None else array.get()
