"""The y of a survival objective, as the bounds of each row's time."""

import math

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.estimators.inputs import Given, as_numbers, bounded_numbers, refuse_first


def _event_column(columns: list[Array], roles: tuple[str, ...]) -> int | None:
    """None if the two are bounds."""
    if roles.count("event") == 1:
        return roles.index("event")
    if len(timed := [k for k, role in enumerate(roles) if role in ("time", "duration")]) == 1:
        return 1 - timed[0]
    if ((columns[0] == 1) | (columns[0] == 2)).all() and not (
        (columns[1] == 0) | (columns[1] == 1)
    ).all():
        raise ValueError(
            "y's first column holds only 1 and 2: code events as 0 and 1, "
            'or name the columns "lower" and "upper"'
        )
    flags = [k for k, one in enumerate(columns) if ((one == 0) | (one == 1)).all()]
    if flags and (len(flags) == 2 or (columns[0] <= columns[1]).all()):
        raise ValueError(
            'y\'s columns can be read in two ways: give a data frame that names one "event", or '
            'names them "lower" and "upper"'
        )
    return flags[0] if flags else None


def _given_bounds(backend: Backend, y: Array, roles: tuple[str, ...]) -> tuple[Array, Array]:
    if y.ndim == 1:
        return (bounded_numbers(backend, y, "y"),) * 2
    if y.shape[1] != 2:
        raise ValueError(f"y has {y.shape[1]} columns: give (time, event) or (lower, upper)")
    columns = [as_numbers(backend, y[:, k], f"y[:, {k}]") for k in range(2)]
    reason = "a time's upper bound must be a number, and not below its lower one"
    if set(roles) == {"lower", "upper"}:
        columns = [columns[roles.index(name)] for name in ("lower", "upper")]
    elif (flag := _event_column(columns, roles)) is None:
        reason += ". For (time, event), a column must hold just 0 and 1"
    else:
        times, events = bounded_numbers(backend, columns[1 - flag], "y's time"), columns[flag]
        refuse_first((events != 0) & (events != 1), events, "y's event", "it must be 0 or 1")
        return times, backend.xp.where(events == 1, times, math.inf)
    lower, upper = bounded_numbers(backend, columns[0], "y's lower bound"), columns[1]
    refuse_first(~(upper >= lower), upper, "y", reason)
    return lower, upper


def checked_bounds(backend: Backend, given: Given, objective: str) -> Array:
    """(rows, 2)"""
    roles = tuple("event" if flag else name.lower() for name, flag in given.y_columns.items())
    lower, upper = _given_bounds(backend, given.y, roles)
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
