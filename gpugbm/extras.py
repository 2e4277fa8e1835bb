"""Packages that only some features need."""

import importlib
from types import ModuleType


def extra(name: str, group: str | None = None) -> ModuleType:
    """`group` is the extra that installs it, if that has another name."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        advice = f"pip install 'gpugbm[{group or name}]'"
        raise ImportError(f"this needs the {name} package: {advice}") from error
