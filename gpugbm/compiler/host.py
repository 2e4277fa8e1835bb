"""Kernels for this machine's CPU: `void kernel(task, worker, words)` in C's calling convention."""

import ctypes
import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from gpugbm.compiler.arguments import describe
from gpugbm.compiler.cache import compiled, compiler_lock

# ctypes releases the GIL for the length of a call.
_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)

_INTERLEAVED_VECTORS = 4


class HostKernel(NamedTuple):
    address: int
    call: Callable[[int, int, int], None]
    engine: llvm.ExecutionEngine  # owns the code


@cache
def processor() -> tuple[str, str]:
    """LLVM's name and feature list of the CPU to compile for."""
    if name := os.environ.get("GPUGBM_CPU_NAME"):
        return name, ""
    with compiler_lock:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def _triple() -> str:
    with compiler_lock:  # every call takes llvmlite's own lock, which a fork must not find held
        return llvm.get_process_triple()


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*processor(), opt=3, reloc=relocation, jit=True)


def interleaved(kernel: Callable[..., None]) -> Callable[..., None]:
    """Marks a kernel whose loops are long chains of arithmetic, to take several vectors at once."""
    vars(kernel)["is_interleaved"] = True
    return kernel


def _with_interleaving(source: str) -> str:
    """A loop's hint is on the branch that repeats it, and means nothing on any other."""
    hinted = re.sub(r"(?m)^(  br label [^\s,]+)$", r"\1, !llvm.loop !1000000", source)
    hint = f'!{{!"llvm.loop.interleave.count", i32 {_INTERLEAVED_VECTORS}}}'
    return f"{hinted}\n!1000000 = distinct !{{!1000000, {hint}}}"


def host_module(function: Callable[..., Any], kinds: tuple[Any, ...], name: str) -> llvm.ModuleRef:
    """Optimised IR of `function(task, worker, *arguments)`, as the C function `name`."""
    from gpugbm.compiler import frontend

    body = frontend.lower(function, (int, int, *kinds))
    loads = "\n".join(
        f"%word{index} = getelementptr i64, ptr %words, i64 {index - 2}\n"
        f"%argument{index} = load {kind}, ptr %word{index}"
        for index, kind in enumerate(body.parameters)
        if index >= 2
    )
    entry = f"""
        {body.declaration()}
        define void @{name}(i64 %argument0, i64 %argument1, ptr %words) {{
            {loads}
            {body.call()}
            ret void
        }}"""
    source = _with_interleaving(body.source) if "is_interleaved" in vars(function) else body.source
    return frontend.optimise([source, entry], name, _machine())


@cache
def host_kernel(function: Callable[..., Any], kinds: tuple[Any, ...]) -> HostKernel:
    key = describe((function, kinds, _triple(), processor()))
    name = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    code = compiled(key, lambda: _machine().emit_object(host_module(function, kinds, name)))
    with compiler_lock:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        address = engine.get_function_address(name)
    return HostKernel(address, _PROTOTYPE(address), engine)
