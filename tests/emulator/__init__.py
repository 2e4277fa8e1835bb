"""Runs the CUDA backend with no GPU: its PTX as native host code, under a strict stand-in CuPy.

    with emulate(multiprocessors=4) as gpu:
        model = GBMRegressor(device="cuda").fit(X, y)
        assert gpu.counts.syncs < 10

PTX goes through parser.py and translator.py (the instructions are in arithmetic.py and
instructions.py) to program.py. scheduler.py runs its threads; access.py and races.py check them.
modules.py lists what the stand-in offers, and errors.py what the emulator catches.
With `count_traffic=True`, requests.py fills `gpu.traffic` with the counts that traffic.py defines.
"""

import sys
from contextlib import contextmanager

from . import errors, ordering
from .errors import EmulatorError
from .machine import Settings, machine
from .modules import MODULES

__all__ = ["EmulatedGPU", "EmulatorError", "emulate", "errors"]


class EmulatedGPU:
    cupy = MODULES["cupy"]
    cupyx = MODULES["cupyx"]

    def __init__(self):
        self.counts, self.traffic = machine.counts, machine.traffic

    def reset_counts(self):
        """Zero the counters; the peak restarts from the bytes now live."""
        machine.reset_counts()


@contextmanager
def emulate(**settings):
    """Make `import cupy` give the stand-in. The keywords are the fields of `machine.Settings`."""
    outer_modules = {name: sys.modules[name] for name in MODULES if name in sys.modules}
    outer_machine = dict(vars(machine))
    machine.reset(Settings(**settings))
    sys.modules.update(MODULES)
    succeeded = False
    try:
        yield EmulatedGPU()
        succeeded = True
    finally:
        for name in MODULES:
            sys.modules.pop(name, None)
        sys.modules.update(outer_modules)
        vars(machine).update(outer_machine)
        ordering.drain(complete=succeeded)
