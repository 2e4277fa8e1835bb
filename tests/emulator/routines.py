"""The array functions and operators on offer. A new function takes one line of `FUNCTIONS`."""

import inspect

import numpy as np

from .array import (
    compute,
    flushed,
    integers_only,
    ndarray,
    require_current_device,
    to_device,
    update,
)
from .ordering import current_queue


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def full(shape, fill_value, dtype=None, order="C"):
    array = empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype, order)
    array.fill(fill_value)
    return array


def _filled(value):
    return lambda shape, dtype=float, order="C": full(shape, value, np.dtype(dtype), order)


def _like(create):
    return lambda a, /, dtype=None: create(
        a.shape, a.dtype if dtype is None else dtype, "F" if np.isfortran(a._host) else "C"
    )


def asarray(a, dtype=None, order=None, *, blocking=False):
    if isinstance(a, ndarray):
        require_current_device(a, "asarray")
        return a.astype(a.dtype if dtype is None else dtype, order or "K", copy=False)
    array = to_device(np.asarray(a, dtype, order))
    if blocking:
        current_queue().synchronize()
    return array


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out, blocking) if isinstance(a, ndarray) else np.asarray(a)


def _in_order(order):
    def convert(a, dtype=None):
        if not isinstance(a, ndarray):
            raise TypeError(f"expected a device array, got {type(a).__name__}")
        return asarray(a if a.ndim else a.reshape(1), dtype, order)

    return convert


def searchsorted(a, v, side="left"):
    if not isinstance(a, ndarray) or not isinstance(v, ndarray):
        raise TypeError("searchsorted: both arguments must be device arrays")
    return compute(np.searchsorted, a, v, side)


def _offer(function, parameters, *, flush=True, syncs=False):
    """A NumPy function on device arrays, cut down to parameters that CuPy has too.

    `flush=False` is for functions that only move values. `syncs` is for those whose result has a
    size that the host must wait for.
    """
    required = [name for name in parameters.split() if not name.endswith("=")]
    signature = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in required]
        + [
            inspect.Parameter(name[:-1], inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
            for name in parameters.split()[len(required) :]
        ]
    )

    def offered(*arguments, **options):
        given = signature.bind(*arguments, **options).arguments
        positional = [given.pop(name) for name in required]
        result = compute(function, *positional, flush=flush, **given)
        if syncs:
            current_queue().synchronize()
        return result

    offered.__signature__ = signature
    return offered


def arange(start, stop=None, step=1, dtype=None):
    return compute(np.arange, start, stop, step, dtype=dtype)


def argsort(values, axis=-1, kind=None):
    return np.argsort(values, axis, kind="stable")  # as CuPy's always is


FUNCTIONS = {
    "empty": empty,
    "zeros": _filled(0),
    "ones": _filled(1),
    "full": full,
    "empty_like": _like(empty),
    "zeros_like": _like(_filled(0)),
    "arange": arange,
    "asarray": asarray,
    "asnumpy": asnumpy,
    "ascontiguousarray": _in_order("C"),
    "asfortranarray": _in_order("F"),
    "searchsorted": searchsorted,
    "concatenate": _offer(np.concatenate, "arrays axis=", flush=False),
    "stack": _offer(np.stack, "arrays axis=", flush=False),
    "take": _offer(np.take, "a indices axis=", flush=False),
    "where": _offer(np.where, "condition x y", flush=False),
    "sort": _offer(np.sort, "a axis=", flush=False),
    "argsort": _offer(argsort, "a axis= kind=", flush=False),
    "unique": _offer(np.unique, "a return_index= return_inverse= return_counts=", syncs=True),
    "flatnonzero": _offer(np.flatnonzero, "a", syncs=True),
    "count_nonzero": _offer(np.count_nonzero, "a axis="),
    "array_equal": _offer(np.array_equal, "a b equal_nan="),
    "cumsum": _offer(integers_only(np.cumsum), "a axis= dtype="),
    "sum": _offer(integers_only(np.sum), "a axis= dtype="),
    "max": _offer(np.max, "a axis="),
    "min": _offer(np.min, "a axis="),
    "any": _offer(np.any, "a axis="),
    "all": _offer(np.all, "a axis="),
    "argmax": _offer(np.argmax, "a axis="),
    "isfinite": _offer(np.isfinite, "x"),
    "isinf": _offer(np.isinf, "x"),
    "isnan": _offer(np.isnan, "x"),
    "abs": _offer(np.abs, "x"),
    "floor": _offer(np.floor, "x"),
    "minimum": _offer(np.minimum, "x y"),
    "maximum": _offer(np.maximum, "x y"),
}

METHODS = ("sum", "cumsum", "max", "min", "any", "all", "argmax", "take")
UNARY_OPERATORS = {"neg": np.negative, "abs": np.abs, "invert": np.invert}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
BINARY_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}


def _operand(value):
    if isinstance(value, list | tuple):
        raise TypeError(f"unsupported operand type {type(value).__name__}")
    return value


def _binary_operators(function):
    """The plain, reflected and in-place methods."""

    def in_place(target, other):
        function(flushed(target), flushed(other), out=target)
        target[...] = flushed(target)

    return (
        lambda self, other: compute(function, self, _operand(other)),
        lambda self, other: compute(function, _operand(other), self),
        lambda self, other: update(in_place, self, _operand(other)),
    )


def _add_methods():
    for name in METHODS:
        setattr(ndarray, name, FUNCTIONS[name])
    ndarray.argsort = _offer(argsort, "a axis=", flush=False)  # CuPy's method takes no `kind`
    for name, function in UNARY_OPERATORS.items():
        setattr(ndarray, f"__{name}__", _offer(function, "x"))
    for name, function in COMPARISONS.items():
        setattr(ndarray, f"__{name}__", _binary_operators(function)[0])
    for name, function in BINARY_OPERATORS.items():
        for prefix, method in zip(("", "r", "i"), _binary_operators(function), strict=True):
            setattr(ndarray, f"__{prefix}{name}__", method)


_add_methods()
