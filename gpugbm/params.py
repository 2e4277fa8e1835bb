"""Each parameter's default, range and meaning, once."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_ROWS = 2**31 - 1
MAX_CLASSES = 8192
MAX_DEPTH = 64


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _parameter(default: Any, allowed: str, accepts: Callable[[Any], Any], meaning: str) -> Any:
    return field(
        default=default, metadata={"allowed": allowed, "accepts": accepts, "help": meaning}
    )


def _integer(default: int, low: int, high: int, meaning: str) -> Any:
    allowed = f"an integer from {low:,} to {high:,}"
    return _parameter(default, allowed, lambda n: _is_integer(n) and low <= n <= high, meaning)


def _non_negative(default: float, meaning: str) -> Any:
    return _parameter(default, "a number from 0 up", lambda x: _is_finite(x) and x >= 0, meaning)


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """The estimators inherit these fields, and with them their constructor."""

    n_estimators: int = _integer(
        100, 1, 10**7, "Boosting rounds. With three or more classes, each grows a tree per class."
    )
    learning_rate: float = _parameter(
        0.1,
        "a number above 0",
        lambda rate: _is_finite(rate) and rate > 0,
        "The factor that shrinks each tree before it is added.",
    )
    max_depth: int = _integer(6, 1, MAX_DEPTH, "The most splits between a root and a leaf.")
    max_bin: int = _integer(
        255,
        2,
        256,
        "The most bins for a column's values. Missing values have one more, and a column has 256 "
        "in all, so 256 gives the same as 255.",
    )
    reg_lambda: float = _non_negative(1.0, "L2 penalty on leaf values.")
    min_child_weight: float = _non_negative(
        1.0, "The least sum of hessians in a leaf. Under squared error, a typical row counts 1."
    )
    device: str = _parameter(
        "auto",
        '"auto", "cpu", "cuda" or "cuda:<index>"',
        lambda name: isinstance(name, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name),
        'Where to train. "auto" takes a working GPU for large inputs; "cuda" never falls back.',
    )
    n_jobs: int | None = _parameter(
        None,
        "None or an integer from -1,024 to 1,024 other than 0",
        lambda jobs: jobs is None or (_is_integer(jobs) and 0 < abs(jobs) <= 1024),
        "The most CPU threads. None takes OMP_NUM_THREADS or else every core that the process may "
        "use; -1 is every core, -2 all but one. The model does not depend on it.",
    )
    random_state: int | np.random.RandomState | None = _parameter(
        None,
        "None, an integer from 0 to 2**63 - 1 or a RandomState",
        lambda seed: (
            seed is None
            or isinstance(seed, np.random.RandomState)
            or (_is_integer(seed) and 0 <= seed < 2**63)
        ),
        "Seeds the rounding of gradients and the sample that places bin edges, both used only on "
        "large data. None is the same as 0, so fits repeat.",
    )


def check_parameters(parameters: Parameters) -> None:
    for parameter in fields(Parameters):
        value, about = getattr(parameters, parameter.name), parameter.metadata
        if not about["accepts"](value):
            raise ValueError(f"{parameter.name} must be {about['allowed']}, not {value!r}")


def seed_of(parameters: Parameters) -> int:
    state = parameters.random_state
    return int(state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state or 0)
