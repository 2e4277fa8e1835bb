"""Packages that only some features need."""

import importlib
from types import ModuleType


def extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(f"this needs the {name} package: pip install {name}") from error
