"""The workers that hold a table's rows between them. All make the same calls, in one order."""

import warnings
from typing import Any, Literal, Protocol, TypeVar

from gpugbm.compiler.arguments import Array

Value = TypeVar("Value")
Reduction = Literal["sum", "max"]


class Crew(Protocol):
    size: int
    rank: int

    def gather(self, value: Value) -> list[Value]:
        """Every worker's value, by rank."""

    def combine(self, array: Array, how: Reduction = "sum") -> None:
        """Replace an int64 array, on the host or a GPU, by the sum or maximum of all workers'."""

    def carry_on(self) -> None:
        """Raise if the work is no longer wanted."""

    def warn(self, message: str) -> None:
        """Give a RuntimeWarning in the user's own process."""


class _Alone:
    size, rank = 1, 0

    def gather(self, value: Any) -> list[Any]:
        return [value]

    def combine(self, array: Array, how: Reduction = "sum") -> None:
        """There is nothing to add."""

    def carry_on(self) -> None:
        """Only Ctrl-C stops a fit in the user's own process."""

    def warn(self, message: str) -> None:
        warnings.warn(message, RuntimeWarning, stacklevel=2)


ALONE: Crew = _Alone()
