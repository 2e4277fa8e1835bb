"""A user's scalar function, made fit to compile for both devices."""

import dis
import hashlib
import math
import sys
from numbers import Real
from types import CellType, FunctionType
from typing import Any

import numpy as np

from gpugbm.maths import portable

_STAND_INS = {
    id(getattr(module, name)): getattr(portable, name)
    for module in (math, np)
    for name in portable.__all__
    if hasattr(module, name)
} | {id(math): portable, id(np): portable}
_BUILT_IN = ("abs", "min", "max", "float", "int", "range")

# By a digest of the code and all that it names, so that a kernel is compiled once for each.
_copies: dict[str, FunctionType] = {}


def _portable(name: str, value: Any, callers: tuple[FunctionType, ...]) -> Any:
    if isinstance(value, Real | np.bool_):
        return np.asarray(value).item()
    if id(value) in _STAND_INS:
        return _STAND_INS[id(value)]
    if isinstance(value, FunctionType) and value not in callers:
        return portable_copy(value, callers)
    raise TypeError(f"it uses {name}, which is not a number, math, numpy or a plain function")


def portable_copy(function: FunctionType, callers: tuple[FunctionType, ...] = ()) -> FunctionType:
    """With the numbers that it names frozen as they now are, and its maths replaced by our own."""
    code, callers = function.__code__, (*callers, function)
    if any(one.opname == "RAISE_VARARGS" for one in dis.get_instructions(code)):
        raise TypeError("it uses assert or raise, which a kernel cannot report")
    used = {one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL"}
    used -= set(_BUILT_IN) - function.__globals__.keys()
    named = {
        name: _portable(name, function.__globals__.get(name), callers) for name in sorted(used)
    }
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    enclosed = [_portable(name, cell.cell_contents, callers) for name, cell in cells]
    defaults = tuple(
        _portable("a default", value, callers) for value in function.__defaults__ or ()
    )
    values = [getattr(one, "__qualname__", one) for one in (*named.values(), *enclosed, *defaults)]
    content = sys.version, code.co_code, code.co_consts, code.co_names, code.co_argcount, values
    digest = hashlib.sha256(repr(content).encode()).hexdigest()[:24]
    if digest not in _copies:
        closure = tuple(map(CellType, enclosed))
        copy = FunctionType(code, named | {"__name__": __name__}, None, defaults or None, closure)
        copy.__qualname__ = f"user_{digest}"
        _copies[digest] = copy
    return _copies[digest]
