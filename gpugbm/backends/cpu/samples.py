"""Sorting the keys of sampled cells on the CPU. As float32, they sort three times as fast."""

import math

import numpy as np

from gpugbm.backends.cpu.team import Team
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import select
from gpugbm.maths.keys import MISSING_KEY, key_of, value_of


def _narrow(column: int, worker: int, keys: Array, values: Array, n_missing: Array) -> None:
    """Missing values become infinite, and are counted. The count is -1 if a value would change."""
    own, out, count, changed = keys[column], values[column], 0, 0
    for index in range(len(own)):
        value = out[index] = select(own[index] == MISSING_KEY, math.inf, value_of(own[index]))
        count += int(own[index] == MISSING_KEY)
        changed |= int(out[index] != value)
    n_missing[column] = -1 if changed else count


def _widen(column: int, worker: int, values: Array, n_missing: Array, keys: Array) -> None:
    own, count = keys[column], n_missing[column]
    if count >= 0:
        for index in range(count):
            own[index] = MISSING_KEY
        for index in range(count, len(own)):
            own[index] = key_of(values[column, index - count], MISSING_KEY)


def sort_sample(team: Team, keys: np.ndarray) -> None:
    """Each row of `keys`."""
    values, n_missing = np.empty(keys.shape, np.float32), np.empty(len(keys), np.int64)
    team.launch(_narrow, len(keys), keys, values, n_missing)()

    def sort(columns: np.ndarray) -> None:
        for column in columns.tolist():
            (keys if n_missing[column] < 0 else values)[column].sort()

    team.map(sort, np.array_split(np.arange(len(keys)), min(team.size, len(keys))))
    team.launch(_widen, len(keys), values, n_missing, keys)()
