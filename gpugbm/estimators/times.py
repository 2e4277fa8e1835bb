"""The y of a survival objective, as the bounds of each row's time."""

import math

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.estimators.inputs import as_numbers, bounded_numbers, refuse_first


def _given_bounds(backend: Backend, y: Array) -> tuple[Array, Array]:
    if y.ndim == 1:
        return (bounded_numbers(backend, y, "y"),) * 2
    if y.shape[1] != 2:
        raise ValueError(f"y has {y.shape[1]} columns: give (time, event) or (lower, upper)")
    first, second = (as_numbers(backend, y[:, k], f"y[:, {k}]") for k in range(2))
    are_flags = [bool(((one == 0) | (one == 1)).all()) for one in (first, second)]
    if all(are_flags):
        raise ValueError("both columns of y hold only 0 and 1, so neither is plainly the event")
    if not any(are_flags):
        reason = (
            "with no column of just 0 and 1 for the events, y is (lower, upper) with lower <= upper"
        )
        refuse_first(
            ~(second >= bounded_numbers(backend, first, "y[:, 0]")), second, "y[:, 1]", reason
        )
        return first, second
    times, events = (second, first) if are_flags[0] else (first, second)
    times = bounded_numbers(backend, times, "y's time")
    return times, backend.xp.where(events == 1, times, math.inf)


def checked_bounds(backend: Backend, y: Array, objective: str) -> Array:
    """(rows, 2)"""
    lower, upper = _given_bounds(backend, y)
    reason = "a time cannot be negative; mark censored rows in a second column of y"
    refuse_first(lower < 0, lower, "y", reason)
    if objective == "cox":
        reason = 'Cox\'s model takes only exact and right-censored times: use objective="aft"'
        refuse_first((upper > lower) & (upper < math.inf), upper, "y", reason)
    else:
        refuse_first(
            upper < 1e-300, upper, "y", 'under objective="aft" an event\'s time must be above 0'
        )
    return backend.xp.stack([lower, upper]).T
