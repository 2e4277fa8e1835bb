"""Running sums of floats, in an order that does not depend on the device or its threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpugbm.compiler.arguments import Array

CHUNK = 512


def _sum_chunk(series: int, chunk: int, values: Array, totals: Array) -> None:
    total = 0.0
    for index in range(chunk * CHUNK, min((chunk + 1) * CHUNK, values.shape[1])):
        total += values[series, index]
        values[series, index] = total
    totals[series, chunk] = total


def _add_earlier_chunks(series: int, index: int, values: Array, totals: Array) -> None:
    if index >= CHUNK:
        values[series, index] += totals[series, index // CHUNK - 1]


def running_sum_steps(device: Any, values: Array) -> list[Callable[[], None]]:
    """Steps that replace each row of a 2-D array by its running sum."""
    totals = device.xp.empty((len(values), -(-values.shape[1] // CHUNK)), np.float64)
    within = device.each(_sum_chunk, totals.shape, values, totals)
    if totals.shape[1] == 1:
        return [within]
    across = device.each(_add_earlier_chunks, values.shape, values, totals)
    return [within, *running_sum_steps(device, totals), across]
