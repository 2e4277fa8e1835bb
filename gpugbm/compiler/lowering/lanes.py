"""CPU vectors, as portable LLVM IR: each machine's back end picks its own instructions."""

import operator
import re
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from gpugbm.compiler import primitives
from gpugbm.compiler.host import processor
from gpugbm.compiler.lowering.arrays import ArrayType, pointer_to
from gpugbm.compiler.lowering.registry import F64, I32, I64, Call, lowers
from gpugbm.compiler.primitives import LANES, STRIDE


class LanesType(types.Type):
    def __init__(self, scalar: types.Type) -> None:
        self.scalar = scalar
        super().__init__(f"Lanes({scalar})")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        scalar = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, LANES))


INTEGERS, FLOATS, MASK = map(LanesType, (types.int64, types.float64, types.boolean))


def _shuffle(call: Call, vector: ir.Value, positions: list[int], second: Any = None) -> ir.Value:
    mask = ir.Constant(ir.VectorType(I32, len(positions)), positions)
    return call.builder.shuffle_vector(vector, second or vector, mask)


@lowers(primitives.broadcast, INTEGERS, types.int64)
@lowers(primitives.broadcast, FLOATS, types.float64)
def _spread(call: Call, value: ir.Value) -> ir.Value:
    if isinstance(value.type, ir.VectorType):
        return value
    single = call.builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, I32(0))
    return _shuffle(call, single, [0] * LANES)


def _common(*operands: types.Type) -> LanesType | None:
    """Lanes combine only with lanes or scalars of their own number type."""
    scalars = {getattr(operand, "scalar", operand) for operand in operands}
    return LanesType(scalars.pop()) if len(scalars) == 1 else None


def _binary(function: Any, on_integers: str | None, on_floats: str | None, *prefix: str) -> None:
    def result(left: types.Type, right: types.Type) -> LanesType | None:
        return MASK if prefix and _common(left, right) else _common(left, right)

    @lowers(function, result, LanesType, LanesType)
    @lowers(function, result, LanesType, types.Number)
    @lowers(function, result, types.Number, LanesType)
    def emit(call: Call, left: ir.Value, right: ir.Value) -> ir.Value:
        left, right = _spread(call, left), _spread(call, right)
        instruction = on_floats if left.type.element == F64 else on_integers
        return getattr(call.builder, str(instruction))(*prefix, left, right)


_binary(operator.add, "add", "fadd")
_binary(operator.sub, "sub", "fsub")
_binary(operator.mul, "mul", "fmul")
_binary(operator.truediv, None, "fdiv")
_binary(operator.and_, "and_", None)
_binary(operator.or_, "or_", None)
_binary(operator.gt, "icmp_signed", "fcmp_ordered", ">")
_binary(operator.ge, "icmp_signed", "fcmp_ordered", ">=")
_binary(operator.ne, "icmp_signed", "fcmp_unordered", "!=")


@lowers(primitives.select, lambda _, *sides: _common(*sides), LanesType, types.Type, types.Type)
def _select(call: Call, mask: ir.Value, if_true: ir.Value, if_false: ir.Value) -> ir.Value:
    return call.builder.select(mask, _spread(call, if_true), _spread(call, if_false))


@lowers(primitives.to_float, FLOATS, LanesType)
def _to_float(call: Call, integers: ir.Value) -> ir.Value:
    """Before AVX-512, x86 converts a lane at a time. It is quicker to plant each half of a number
    in the mantissa of a float, and add the two, which rounds just the same.
    """
    builder, floats = call.builder, ir.VectorType(F64, LANES)
    if re.search(r"\+(avx512dq|neon)", processor()[1]):
        return builder.sitofp(integers, floats)

    def planted(half: ir.Value, pattern: int) -> ir.Value:
        return builder.bitcast(builder.xor(half, _spread(call, I64(pattern))), floats)

    high = builder.lshr(integers, _spread(call, I64(32)))
    low = builder.and_(integers, _spread(call, I64(2**32 - 1)))
    high = planted(high, primitives.float_bits(2.0**84) | 2**31)
    excess = _spread(call, F64(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(builder.fsub(high, excess), planted(low, primitives.float_bits(2.0**52)))


@lowers(primitives.any_lane, types.boolean, LanesType)
def _any_lane(call: Call, mask: ir.Value) -> ir.Value:
    bits = call.builder.bitcast(mask, ir.IntType(LANES))
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@lowers(operator.getitem, lambda lanes, _: lanes.scalar, LanesType, types.int64)
def _lane(call: Call, lanes: ir.Value, index: ir.Value) -> ir.Value:
    return call.builder.extract_element(lanes, index)


def _as_vector(call: Call, pointer: ir.Value, length: int) -> ir.Value:
    return call.builder.bitcast(pointer, ir.VectorType(I64, length).as_pointer())


def _load(call: Call, pointer: ir.Value, length: int) -> ir.Value:
    return call.builder.load(_as_vector(call, pointer, length), align=8)


@lowers(primitives.load_lanes, INTEGERS, ArrayType)
def _load_lanes(call: Call, array: ir.Value) -> ir.Value:
    return _load(call, pointer_to(call, array), LANES)


@lowers(primitives.load_pairs, types.UniTuple(INTEGERS, 2), ArrayType, LanesType, types.int64)
def _load_pairs(call: Call, array: ir.Value, indices: ir.Value, offset: ir.Value) -> ir.Value:
    """Pairs are joined so that no element has to cross from one half of a register to the other."""
    builder, pairs = call.builder, []
    for lane in range(LANES):
        index = builder.add(builder.extract_element(indices, I32(lane)), offset)
        pairs.append(_load(call, pointer_to(call, array, index), 2))
    even, odd = (_shuffle(call, pairs[lane], [0, 1, 2, 3], pairs[lane + 2]) for lane in (0, 1))
    return call.pack([_shuffle(call, even, [k, k + 4, k + 2, k + 6], odd) for k in (0, 1)])


@lowers(primitives.count_below, types.int64, ArrayType, types.int64)
def _count_below(call: Call, array: ir.Value, value: ir.Value) -> ir.Value:
    builder, pointer = call.builder, pointer_to(call, array)
    stored = ir.IntType(call.signature.args[0].stored.bitwidth)
    vector = builder.bitcast(pointer, ir.VectorType(stored, STRIDE).as_pointer())
    elements, value = builder.load(vector, align=stored.width // 8), builder.trunc(value, stored)
    below = builder.icmp_signed("<", elements, _shuffle(call, _spread(call, value), [0] * STRIDE))
    return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(STRIDE)), I64))


@lowers(primitives.add_pair, types.void, ArrayType, types.int64, types.int64, types.int64)
def _add_pair(call: Call, array: ir.Value, index: ir.Value, *values: ir.Value) -> None:
    builder, pair = call.builder, ir.VectorType(I64, 2)(ir.Undefined)
    for position, value in enumerate(values):
        pair = builder.insert_element(pair, value, I32(position))
    pointer = _as_vector(call, pointer_to(call, array, index), 2)
    builder.store(builder.add(builder.load(pointer, align=8), pair), pointer, align=8)
