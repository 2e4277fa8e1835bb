"""How a parameter is declared: its default, what it allows, and what it means."""

import math
from collections.abc import Callable
from dataclasses import field
from numbers import Integral, Real
from typing import Any

AUTO = "auto"


def is_auto(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == AUTO)


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def declared(
    default: Any,
    allowed: str,
    accepts: Callable[[Any], Any],
    meaning: str,
    kind: type | None = None,
) -> Any:
    """`kind` is the type of a value on the command line; None if it cannot be given there."""
    about = {"allowed": allowed, "accepts": accepts, "help": meaning, "kind": kind}
    return field(default=default, metadata=about)


def tunable(plain: Any, allowed: str, accepts: Callable[[Any], Any], meaning: str) -> Any:
    """A parameter that the default recipe chooses, and that is `plain` in plain boosting."""
    about = {
        "allowed": f'"auto" or {allowed}',
        "accepts": lambda value: is_auto(value) or accepts(value),
        "help": meaning,
        "kind": type(plain),
        "plain": plain,
    }
    return field(default=AUTO, metadata=about)


def integers(low: int, high: int) -> tuple[str, Callable[[Any], bool]]:
    return f"an integer from {low:,} to {high:,}", lambda n: is_integer(n) and low <= n <= high


def choices(*names: str) -> tuple[str, Callable[[Any], bool]]:
    allowed = " or ".join(f'"{name}"' for name in names)
    return allowed, lambda name: isinstance(name, str) and name in names


def or_none(allowed: str, accepts: Callable[[Any], Any]) -> tuple[str, Callable[[Any], bool]]:
    return f"None or {allowed}", lambda value: value is None or accepts(value)


NON_NEGATIVE = "a number from 0 up", lambda x: is_finite(x) and x >= 0
SHARE = "a number above 0 and at most 1", lambda x: is_finite(x) and 0 < x <= 1
