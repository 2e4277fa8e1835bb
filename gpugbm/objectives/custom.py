"""A user's loss, given by a function (y_true, raw score) -> (gradient, hessian)."""

import re
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from gpugbm.compiler.arguments import Array, ArrayKind
from gpugbm.compiler.ptx import kernel_ptx
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import (
    QUERIES,
    Device,
    Objective,
    Together,
    by_columns,
    given_derivatives,
    no_start,
)
from gpugbm.objectives.user_code import portable_copy
from gpugbm.params import CUSTOM

Function = TypeVar("Function")
STEEPEST = 1e100  # in seeking a start


def scalar_objective(function: Function) -> Function:
    """Marks an objective that takes one row's two numbers, to be compiled for the device."""
    if not isinstance(function, FunctionType):
        raise TypeError(f"scalar_objective takes a plain Python function, not {function!r}")
    vars(function)["takes_scalars"] = True
    return function


def _apply(output: int, row: int, function: Any, targets: Array, scores: Array, out: Array) -> None:
    gradient, hessian = function(targets[output % len(targets), row], scores[output, row])
    out[output, row] = Derivatives(gradient * 1.0, hessian * 1.0)


def _probe(function: Any, numbers: Array, out: Array) -> None:
    _apply(0, 0, function, numbers, numbers, out)


def _cause(message: str) -> str:
    """Numba wraps a fault in a report for each caller."""
    if "failed to unpack" in message or "tuple length" in message:
        return "it must return a pair, (gradient, hessian)"
    if missing := re.search(r"maths.portable' has no attribute '(\w+)'", message):
        return f"it uses {missing[1]}, which has no portable version"
    innermost = re.split(r"nopython mode pipeline.*|raised a specific error:", message)[-1]
    return innermost.strip().partition("\n")[0].rstrip(".:")


def _compilable(function: FunctionType) -> FunctionType:
    """It is tried for a GPU even where there is none, so that what runs here runs anywhere."""
    try:
        copy = portable_copy(function)
        kernel_ptx(_probe, (copy, ArrayKind("d", 2), ArrayKind(Derivatives, 2)), 1)
    except Exception as error:
        cause = _cause(str(error))
        raise TypeError(
            f"the scalar objective {function.__name__} cannot be compiled: {cause}. "
            "docs/objectives.md lists what it may use"
        ) from error
    return copy


def _call_on_arrays(function: Any, device: Device, targets: Array, rows: Together) -> None:
    n_outputs = len(rows.scores) // rows.n_members
    for first in range(0, len(rows.scores), n_outputs):
        own = np.s_[first : first + n_outputs] if n_outputs > 1 else first
        scores = rows.scores[own].T.copy()
        result = function(targets.copy(), scores)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError("the objective must return a pair: (gradient, hessian)")
        for part, name in enumerate(Derivatives._fields):
            values = device.xp.asarray(result[part], np.float64)
            if values.shape not in (scores.shape, ()):
                raise ValueError(
                    f"the objective's {name} has the shape {values.shape}, not {scores.shape}"
                )
            rows.out.words.view(np.float64)[own, :, part] = values.T


def _check(device: Device, rows: Together) -> None:
    """A negative hessian counts as 0. The search for a start may go so far as to overflow."""
    values, iteration = rows.out.words.view(np.float64), int(rows.rounds[0])
    if iteration < 0:
        values[...] = device.xp.minimum(device.xp.maximum(values, -STEEPEST), STEEPEST)
    if not (finite := device.xp.isfinite(values)).all():
        output, row, part = map(int, np.unravel_index(int((~finite).argmax()), values.shape))
        raise ValueError(
            f"the objective's {Derivatives._fields[part]} is {float(values[output, row, part])} at "
            f"training row {row}, whose score is {float(rows.scores[output, row])}"
        )
    values[:, :, 1] = device.xp.maximum(values[:, :, 1], 0.0)
    if iteration == 0 and not values[:, :, 1].any():
        raise ValueError("the objective has no positive hessian: for gradient steps, return 1")


def _steps(
    function: Any, base: Objective, device: Device, rows: Together
) -> list[Callable[[], None]]:
    targets = rows.targets[:, 0] if base.labels == QUERIES else rows.targets
    if getattr(function, "takes_scalars", False):
        if base.classifies and len(rows.scores) > rows.n_members:
            raise ValueError("a scalar objective sees one score, so cannot serve over two classes")
        columns = by_columns(device, targets)
        arguments = _compilable(function), columns, rows.scores, rows.out
        derive = device.each(_apply, rows.scores.shape, *arguments)
    else:
        targets = targets.astype(np.int64) if base.classifies else targets
        derive = partial(_call_on_arrays, function, device, targets, rows)
    return [derive, partial(_check, device, rows)]


def custom(function: Any, base: Objective) -> Objective:
    """`base` gives all else: the labels, the start, the link and the metrics."""
    return base._replace(
        derivatives=given_derivatives,
        together=partial(_steps, function, base),
        within_queries=False,
        useful_shift=1000,
    )


# The base of a regressor's. It has no loss, and its scores are its predictions.
UNKNOWN_LOSS = Objective(CUSTOM, no_start, seeks_start=True)
