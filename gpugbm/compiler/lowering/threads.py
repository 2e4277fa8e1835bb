"""Primitives for CPU threads and their caches."""

import platform

from llvmlite import ir
from numba import types

from gpugbm.compiler import primitives
from gpugbm.compiler.lowering.arrays import ArrayType, pointer_to
from gpugbm.compiler.lowering.registry import I8, I32, I64, Call, lowers


@lowers(primitives.prefetch, types.void, ArrayType, types.int64)
def _prefetch(call: Call, array: ir.Value, index: ir.Value) -> None:
    element = call.builder.gep(pointer_to(call, array), [index])
    pointer = call.builder.bitcast(element, I8.as_pointer())
    read, keep_close, data = I32(0), I32(3), I32(1)
    call.function("llvm.prefetch.p0", ir.VoidType(), pointer, read, keep_close, data)


@lowers(primitives.ordered_load, types.int64, ArrayType, types.int64)
def _ordered_load(call: Call, array: ir.Value, index: ir.Value) -> ir.Value:
    return call.builder.load_atomic(pointer_to(call, array, index), "acquire", 8)


@lowers(primitives.ordered_store, types.void, ArrayType, types.int64, types.int64)
def _ordered_store(call: Call, array: ir.Value, index: ir.Value, value: ir.Value) -> None:
    call.builder.store_atomic(value, pointer_to(call, array, index), "release", 8)


@lowers(primitives.pause, types.void)
def _pause(call: Call) -> None:
    machine = platform.machine().lower()
    if machine in ("x86_64", "amd64"):
        call.function("llvm.x86.sse2.pause", ir.VoidType())
    elif machine in ("aarch64", "arm64"):
        call.function("llvm.aarch64.isb", ir.VoidType(), I32(15))


@lowers(primitives.call_kernel, types.void, *[types.int64] * 4)
def _call_kernel(call: Call, address: ir.Value, *arguments: ir.Value) -> None:
    prototype = ir.FunctionType(ir.VoidType(), [I64] * len(arguments))
    call.builder.call(call.builder.inttoptr(address, prototype.as_pointer()), arguments)
