"""Primitives on single numbers."""

from llvmlite import ir
from numba import types

from gpugbm.compiler import primitives
from gpugbm.compiler.lowering.registry import F64, I32, I64, Call, lowers


@lowers(primitives.float_bits, types.int64, types.float64)
def _float_bits(call: Call, value: ir.Value) -> ir.Value:
    return call.builder.bitcast(value, I64)


@lowers(primitives.bits_float, types.float64, types.int64)
def _bits_float(call: Call, bits: ir.Value) -> ir.Value:
    return call.builder.bitcast(bits, F64)


@lowers(primitives.to_float, types.float64, types.int64)
def _to_float(call: Call, integer: ir.Value) -> ir.Value:
    return call.builder.sitofp(integer, F64)


@lowers(primitives.select, types.int64, types.boolean, types.int64, types.int64)
@lowers(primitives.select, types.float64, types.boolean, types.float64, types.float64)
def _select(call: Call, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> ir.Value:
    return call.builder.select(condition, if_true, if_false)


@lowers(primitives.square_root, types.float64, types.float64)
def _square_root(call: Call, value: ir.Value) -> ir.Value:
    return call.function("llvm.sqrt.f64", F64, value)


@lowers(primitives.count_bits, types.int64, types.int64)
def _count_bits(call: Call, word: ir.Value) -> ir.Value:
    return call.builder.zext(call.builder.ctpop(call.builder.trunc(word, I32)), I64)


@lowers(primitives.lowest_bit, types.int64, types.int64)
def _lowest_bit(call: Call, word: ir.Value) -> ir.Value:
    return call.builder.cttz(word, ir.IntType(1)(1))
