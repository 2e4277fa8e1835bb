"""Primitives for GPU threads, as placeholders `simt.*` that `ptx` renames to `llvm.nvvm.*`."""

from typing import Any

from llvmlite import ir
from numba import types

from gpugbm.compiler import primitives
from gpugbm.compiler.lowering.arrays import ArrayType, make_array, pointer_to
from gpugbm.compiler.lowering.registry import I32, I64, Call, lowers

WHOLE_WARP = I32(-1)


def _placeholder(call: Call, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    return call.function(f"simt.{name}", result, *arguments)


def _special_register(function: Any, name: str) -> None:
    @lowers(function, types.int64)
    def emit(call: Call) -> ir.Value:
        return call.builder.zext(_placeholder(call, f"read.ptx.sreg.{name}", I32), I64)


_special_register(primitives.thread_index, "tid.x")
_special_register(primitives.block_index, "ctaid.x")
_special_register(primitives.block_count, "nctaid.x")


@lowers(primitives.barrier, types.void)
def _barrier(call: Call) -> None:
    _placeholder(call, "barrier0", ir.VoidType())


@lowers(primitives.shuffle, types.int64, types.int64, types.int64)
@lowers(primitives.shuffle, types.float64, types.float64, types.int64)
def _shuffle(call: Call, value: ir.Value, lane: ir.Value) -> ir.Value:
    builder = call.builder
    halves, source = builder.bitcast(value, ir.VectorType(I32, 2)), builder.trunc(lane, I32)
    for half in (I32(0), I32(1)):
        word = builder.extract_element(halves, half)
        word = _placeholder(call, "shfl.sync.idx.i32", I32, WHOLE_WARP, word, source, I32(31))
        halves = builder.insert_element(halves, word, half)
    return builder.bitcast(halves, value.type)


@lowers(primitives.ballot, types.int64, types.boolean)
def _ballot(call: Call, condition: ir.Value) -> ir.Value:
    votes = _placeholder(call, "vote.ballot.sync", I32, WHOLE_WARP, condition)
    return call.builder.zext(votes, I64)


@lowers(primitives.pick_byte, types.int64, types.int64, types.int64)
def _pick_byte(call: Call, word: ir.Value, position: ir.Value) -> ir.Value:
    builder = call.builder
    # Each hex digit picks a byte of the result; 4 is the first byte of the zero operand.
    selector = builder.or_(builder.trunc(position, I32), I32(0x4440))
    byte = _placeholder(call, "prmt", I32, builder.trunc(word, I32), I32(0), selector)
    return builder.zext(byte, I64)


def _array_of(dtype: types.NumberClass, length: types.Type) -> ArrayType:
    return ArrayType(dtype.instance_type.name, 1)


@lowers(primitives.shared_array, _array_of, types.NumberClass, types.int64)
def _shared_array(call: Call, dtype: ir.Value, length: ir.Value) -> ir.Value:
    element = call.context.get_data_type(call.signature.return_type.stored)
    return make_array(call, _placeholder(call, "shared", element.as_pointer()), [length])


@lowers(primitives.load_16_bytes, types.UniTuple(types.int64, 4), ArrayType, types.int64)
def _load_16_bytes(call: Call, array: ir.Value, index: ir.Value) -> ir.Value:
    builder = call.builder
    pointer = builder.bitcast(pointer_to(call, array, index), ir.VectorType(I32, 4).as_pointer())
    words = builder.load(pointer, align=16)
    return call.pack([builder.zext(builder.extract_element(words, I32(i)), I64) for i in range(4)])
