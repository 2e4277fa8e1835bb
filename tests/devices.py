"""The places where a test can run: the CPU, the emulator and a real GPU."""

import importlib
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import numpy as np

import gpugbm.backends
from gpugbm import GBMClassifier, GBMRegressor
from gpugbm.backends.cpu import CpuBackend
from gpugbm.devices import gpus, on_host
from tests.emulator import emulate
from tests.emulator.machine import machine

CUDA_PACKAGE = "gpugbm.backends.cuda"

# The CUDA backend binds `cupy` on import and caches kernels and streams, so the emulator has a
# copy of its own. It is kept between tests, which saves translating every kernel again.
_emulated_modules = {}


@dataclass
class Device:
    kind: str  # "cpu", "emulator" or "cuda"
    xp: Any
    emulator: Any = None

    @property
    def name(self):
        """The value for an estimator's `device`."""
        return "cpu" if self.kind == "cpu" else "cuda"

    def array(self, values):
        return self.xp.asarray(np.asarray(values))

    def regressor(self, **parameters):
        return GBMRegressor(device=self.name, **parameters)

    def classifier(self, **parameters):
        return GBMClassifier(device=self.name, **parameters)

    def backend(self):
        """A backend that skips the first-use check, so that a broken card still runs its tests."""
        cpu = CpuBackend(1, 0)
        if self.kind == "cpu":
            return cpu
        return gpus.gpu_backend(cuda_module("cards").describe_card(0), cpu)

    def each(self, function, count, *arrays):
        """Run `function(0, i, *arrays)` for each i below `count`; return the arrays as they end."""
        with self.backend() as backend:
            arrays = [self.array(array.copy()) for array in arrays]
            backend.each(function, (1, count), *arrays)()
            return [on_host(array) for array in arrays]

    def traffic_of(self, action, *arguments):
        """{kernel: its `Traffic`} on a `counting_gpu`."""
        self.emulator.reset_counts()
        action(*arguments)
        return dict(self.emulator.traffic)

    def skip_race_checks(self):
        """For the rest of the test: they make the emulator too slow for large data."""
        if self.emulator:
            machine.settings = replace(machine.settings, check_races=False)


def cuda_module(name):
    """A module of the CUDA backend, from the copy that is now in force."""
    return importlib.import_module(f"{CUDA_PACKAGE}.{name}")


def _swap_cuda_backend(incoming):
    names = [name for name in sys.modules if name.startswith(CUDA_PACKAGE)]
    outgoing = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(incoming)
    vars(gpugbm.backends).pop("cuda", None)
    if CUDA_PACKAGE in incoming:
        gpugbm.backends.cuda = incoming[CUDA_PACKAGE]
    return outgoing


@contextmanager
def emulated_gpu(stored_verdicts=None, **settings):
    """`emulate`, kept apart from any real GPU in the same process, and from verdicts on disk.

    The first-use check counts as passed, unless a dict is given to stand for the stored verdicts.
    """
    trusted = stored_verdicts is None
    verdicts = patch.multiple(
        gpus,
        _verdicts={},
        recall=(lambda key: b"agrees") if trusted else stored_verdicts.get,
        remember=None if trusted else stored_verdicts.__setitem__,
    )
    outer = _swap_cuda_backend(_emulated_modules)
    try:
        with verdicts, emulate(**settings) as emulator:
            yield Device("emulator", emulator.cupy, emulator)
    finally:
        _emulated_modules.update(_swap_cuda_backend(outer))


@contextmanager
def counting_gpu(**settings):
    """An `emulated_gpu` that counts traffic. Kernels of `each` go by their function's name."""
    unchecked = {"check_races": False, "check_uninitialized": False}
    with emulated_gpu(count_traffic=True, **unchecked, **settings) as gpu:
        launch = cuda_module("launch")
        load = launch._load

        def load_and_label(function, kinds, *rest):
            loaded = load(function, kinds, *rest)
            if function.__module__ == launch.__name__:
                loaded.label = kinds[0].__name__
            return loaded

        with patch.object(launch, "_load", load_and_label):
            yield gpu
