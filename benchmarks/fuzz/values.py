"""Changes to one value, anywhere within nested dicts and lists."""

import copy
from datetime import date
from decimal import Decimal
from random import Random
from typing import Any

import numpy as np

from gpugbm.params import MAX_COLUMNS, QUANTITY_OBJECTIVES, SURVIVAL_OBJECTIVES
from gpugbm.tables import columns

NUMBERS = [-2, -1, 0, 1, 2, 3, 62, 63, 64, 255, 256, 10**6, MAX_COLUMNS, 2**31 - 1, -(2**31), 2**62]
FLOATS = [0.5, -0.0, 1e-320, 1e308, -1e308, np.inf, -np.inf, np.nan]
WORDS = [
    *("", "x", "\0", "\ud800", "cuda:x", "custom", "Mars/Olympus", "+99:00", "day of week"),
    *("GBMRegressor", "GBMClassifier", "GBMRanker", *QUANTITY_OBJECTIVES, *SURVIVAL_OBJECTIVES),
    *(columns.TEXT, columns.CODES, columns.EMPTY, columns.DATES, columns.ZONED_DATES),
    *(columns.TIMES, columns.DURATIONS),
]
DTYPES = ["?", "i1", "u1", "<i4", "<i8", ">i8", "<u8", "<f2", "<f4", "<f8", ">f8", "<U1", "S1"]
HOLLOW = np.empty((10**12, 0))  # no bytes, and endless to go through
ODD = [None, True, 2**64, 10**400, [], {}, [[]], [None], {"x": {}}, 0.5, "x", 0]
ODD_IN_PYTHON = [(), b"x", Decimal("1e999999"), date.min, np.int8(1), np.zeros(()), HOLLOW]


def _places(random: Random, holder: Any) -> list[tuple[Any, Any]]:
    """(holder, key) along one way down, from a top entry to a value with no parts."""
    places = []
    while isinstance(holder, dict | list) and holder:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        places.append((holder, key))
        holder = holder[key]
    return places


def _with_odd_cell(random: Random, array: np.ndarray) -> np.ndarray:
    cells = array.reshape(-1)
    at = random.randrange(min(len(cells), random.choice([4, len(cells)])))
    if array.dtype == object:
        cells[at] = random.choice(ODD + ODD_IN_PYTHON)
    elif array.dtype.kind not in "if":
        cells[at : at + 1].view(np.uint8)[:] = random.randrange(256)
    else:
        odd = [random.choice(NUMBERS + FLOATS), cells[at] + 1, cells[at] - 1, random.choice(cells)]
        cells[at] = np.array(random.choice(odd)).astype(array.dtype)
    return array


def _changed_array(random: Random, array: np.ndarray) -> np.ndarray:
    if random.random() < 0.6:
        return _with_odd_cell(random, array)
    others = [array[:-1], array[:0], array[::-1], array.T]
    others += [np.zeros_like(array), np.repeat(array, random.choice([2, 1000]), axis=0)]
    if array.dtype.kind in "bif":
        others += [array[None], array[..., None]]
        others += [array.astype(random.choice(DTYPES)), np.full_like(array, array.max())]
    return random.choice(others)


def _changed(random: Random, value: Any) -> Any:
    """Another value of much the same type, which passes more checks than an odd one."""
    if isinstance(value, np.ndarray) and value.ndim and value.size:
        return _changed_array(random, value)
    if isinstance(value, list | tuple):
        return random.choice([value[:-1], value[::-1], value * 2, value * 100])
    if isinstance(value, str):
        return random.choice(random.choice([WORDS, DTYPES]) if value[:1] in "<|" else WORDS)
    if isinstance(value, dict) and value:
        moved = random.choice(list(value))
        return value | {random.choice(NUMBERS + WORDS): value[moved]}
    near = [value - 1, value + 1] * 4 if type(value) is int else []
    return random.choice(NUMBERS + FLOATS + near)


def change_one(random: Random, top: dict[str, Any], odd: list[Any]) -> None:
    """The forest and the schema, which kernels read, get more than their share."""
    start = top.get(random.choice(["forest_", "schema_", "calibration_", "", ""]))
    places = _places(random, start) or _places(random, top)
    holder, key = places[-1] if random.random() < 0.7 else random.choice(places)
    chance = random.random()
    if chance < 0.7:
        with np.errstate(all="ignore"):
            holder[key] = _changed(random, holder[key])
    elif chance < 0.85:
        holder[key] = copy.deepcopy(random.choice(odd))
    elif chance < 0.95:
        other, other_key = random.choice(_places(random, top))
        holder[key] = copy.deepcopy(other[other_key])
    else:
        del holder[key]
