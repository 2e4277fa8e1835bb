"""The stand-in `cupy` and `cupyx` modules, built once so that `import cupy` may be cached."""

from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np

from . import cuda, memory, raw, transfers
from .array import ndarray
from .routines import FUNCTIONS

NUMPY_NAMES = (
    "dtype", "bool_", "int8", "int16", "int32", "int64", "intp", "uint8", "uint16", "uint32",
    "uint64", "float16", "float32", "float64", "inf", "nan", "newaxis",
)  # fmt: skip

_POOL = cuda.MemoryPool()

CONTENTS = {
    "cupy": {
        "__version__": "14.3.0",
        "ndarray": ndarray,
        "RawModule": raw.RawModule,
        "RawKernel": raw.RawKernel,
        "get_default_memory_pool": lambda: _POOL,
        **{name: getattr(np, name) for name in NUMPY_NAMES},
        **FUNCTIONS,
    },
    "cupy.cuda": {
        "Device": cuda.Device,
        "Event": cuda.Event,
        "Graph": cuda.Graph,
        "MemoryPool": cuda.MemoryPool,
        "Stream": cuda.Stream,
        "get_current_stream": cuda.get_current_stream,
    },
    "cupy.cuda.memory": {"OutOfMemoryError": memory.OutOfMemoryError},
    "cupy.cuda.runtime": {
        "CUDARuntimeError": cuda.CUDARuntimeError,
        "getDevice": cuda.current_device,
        "getDeviceCount": cuda.device_count,
        "getDeviceProperties": cuda.device_properties,
        "driverGetVersion": lambda: cuda.CUDA_VERSION,
        "runtimeGetVersion": lambda: cuda.CUDA_VERSION,
    },
    "cupyx": {"empty_pinned": transfers.empty_pinned},
}


def _build_modules():
    modules = {}
    for name, contents in CONTENTS.items():
        module = modules[name] = ModuleType(name)
        # importlib.util.find_spec raises for a loaded module that has no spec.
        vars(module).update(contents, __spec__=ModuleSpec(name, None), __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


MODULES = _build_modules()
