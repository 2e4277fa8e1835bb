"""Packages that only some features need."""

import importlib
from types import ModuleType


def extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        advice = f"pip install 'gpugbm[{name}]'"
        raise ImportError(f"this needs the {name} package: {advice}") from error
