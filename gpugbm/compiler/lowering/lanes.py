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
from gpugbm.compiler.primitives import LANES, LINE_PAIRS


class LanesType(types.Type):
    def __init__(self, scalar: types.Type, count: int = LANES) -> None:
        self.scalar, self.count = scalar, count
        super().__init__(f"Lanes({scalar}, {count})")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        scalar = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, lanes.count))


INTEGERS, FLOATS = LanesType(types.int64), LanesType(types.float64)
LINE, NARROW_FLOATS = LanesType(types.int64, 2 * LINE_PAIRS), LanesType(types.float32, LINE_PAIRS)


def _shuffle(call: Call, vector: ir.Value, positions: list[int], second: Any = None) -> ir.Value:
    mask = ir.Constant(ir.VectorType(I32, len(positions)), positions)
    return call.builder.shuffle_vector(vector, second or vector, mask)


@lowers(primitives.broadcast, INTEGERS, types.int64)
@lowers(primitives.broadcast, FLOATS, types.float64)
def _spread(call: Call, value: ir.Value, count: int = LANES) -> ir.Value:
    single = call.builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, I32(0))
    return _shuffle(call, single, [0] * count)


def _common(*operands: types.Type) -> LanesType | None:
    """Lanes combine with their like, and with scalars of their kind: a float64 is narrowed."""
    lanes = [one for one in operands if isinstance(one, LanesType)]
    common = lanes[0] if lanes else LanesType(operands[0])
    scalar = types.float64 if common == NARROW_FLOATS else common.scalar
    return common if set(operands) <= {common, scalar} else None


def _as_lanes(call: Call, *values: ir.Value) -> list[ir.Value]:
    """The call's last operands, with the scalars among them spread."""
    common = _common(*call.signature.args[-len(values) :])
    vector = call.context.get_value_type(common)

    def spread(scalar: ir.Value) -> ir.Value:
        if scalar.type != vector.element:
            scalar = call.builder.fptrunc(scalar, vector.element)
        return _spread(call, scalar, vector.count)

    return [value if value.type == vector else spread(value) for value in values]


def _binary(function: Any, on_integers: str | None, on_floats: str | None, *prefix: str) -> None:
    def result(left: types.Type, right: types.Type) -> LanesType | None:
        common = _common(left, right)
        return LanesType(types.boolean, common.count) if prefix and common else common

    @lowers(function, result, LanesType, LanesType)
    @lowers(function, result, LanesType, types.Number)
    @lowers(function, result, types.Number, LanesType)
    def emit(call: Call, left: ir.Value, right: ir.Value) -> ir.Value:
        left, right = _as_lanes(call, left, right)
        instruction = on_integers if isinstance(left.type.element, ir.IntType) else on_floats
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
    return call.builder.select(mask, *_as_lanes(call, if_true, if_false))


@lowers(abs, lambda lanes: lanes if lanes == NARROW_FLOATS else None, LanesType)
def _absolute(call: Call, floats: ir.Value) -> ir.Value:
    return call.function(f"llvm.fabs.v{LINE_PAIRS}f32", floats.type, floats)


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
    bits = call.builder.bitcast(mask, ir.IntType(mask.type.count))
    return call.builder.icmp_unsigned("!=", bits, bits.type(0))


@lowers(operator.getitem, lambda lanes, _: lanes.scalar, LanesType, types.int64)
def _lane(call: Call, lanes: ir.Value, index: ir.Value) -> ir.Value:
    return call.builder.extract_element(lanes, index)


def _as_vector(call: Call, pointer: ir.Value, length: int) -> ir.Value:
    return call.builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, length).as_pointer())


def _load(call: Call, pointer: ir.Value, length: int) -> ir.Value:
    return call.builder.load(_as_vector(call, pointer, length), align=4)


def _lanes_of(array: ArrayType) -> LanesType | None:
    return {types.int64: INTEGERS, types.float32: NARROW_FLOATS}.get(array.stored)


@lowers(primitives.load_lanes, _lanes_of, ArrayType)
def _load_lanes(call: Call, array: ir.Value) -> ir.Value:
    return _load(call, pointer_to(call, array), call.signature.return_type.count)


@lowers(primitives.store_lanes, types.void, ArrayType, LanesType)
def _store_lanes(call: Call, array: ir.Value, lanes: ir.Value) -> None:
    call.builder.store(lanes, _as_vector(call, pointer_to(call, array), lanes.type.count), align=4)


@lowers(primitives.load_line, LINE, ArrayType, types.int64)
def _load_line(call: Call, array: ir.Value, index: ir.Value) -> ir.Value:
    return _load(call, pointer_to(call, array, index), LINE.count)


@lowers(primitives.narrow_line, types.UniTuple(NARROW_FLOATS, 2), LanesType, *[types.int64] * 2)
def _narrow_line(call: Call, line: ir.Value, *shifts: ir.Value) -> ir.Value:
    builder, floats = call.builder, call.context.get_value_type(NARROW_FLOATS)
    first, second = (_spread(call, shift, 1) for shift in shifts)
    shifted = builder.lshr(line, _shuffle(call, first, [0, 1] * LINE_PAIRS, second))
    words = builder.bitcast(shifted, ir.VectorType(floats.element, 2 * LINE.count))
    quarters = [_shuffle(call, words, list(range(8 * k, 8 * k + 8))) for k in range(4)]
    evens, odds = ([k, k + 2, k + 8, k + 10, k + 4, k + 6, k + 12, k + 14] for k in (0, 1))
    low, high = (_shuffle(call, quarters[k], evens, quarters[k + 1]) for k in (0, 2))
    halves = (_shuffle(call, low, picks, high) for picks in (evens, odds))
    integers = ir.VectorType(I32, LINE_PAIRS)
    return call.pack([builder.sitofp(builder.bitcast(half, integers), floats) for half in halves])


@lowers(primitives.load_pairs, types.UniTuple(INTEGERS, 2), ArrayType, LanesType, types.int64)
def _load_pairs(call: Call, array: ir.Value, indices: ir.Value, offset: ir.Value) -> ir.Value:
    """Pairs are joined so that no element has to cross from one half of a register to the other."""
    builder, pairs = call.builder, []
    for lane in range(LANES):
        index = builder.add(builder.extract_element(indices, I32(lane)), offset)
        pairs.append(_load(call, pointer_to(call, array, index), 2))
    even, odd = (_shuffle(call, pairs[lane], [0, 1, 2, 3], pairs[lane + 2]) for lane in (0, 1))
    return call.pack([_shuffle(call, even, [k, k + 4, k + 2, k + 6], odd) for k in (0, 1)])


@lowers(primitives.add_pair, types.void, ArrayType, types.int64, types.int64, types.int64)
def _add_pair(call: Call, array: ir.Value, index: ir.Value, *values: ir.Value) -> None:
    builder, pair = call.builder, ir.VectorType(I64, 2)(ir.Undefined)
    for position, value in enumerate(values):
        pair = builder.insert_element(pair, value, I32(position))
    pointer = _as_vector(call, pointer_to(call, array, index), 2)
    builder.store(builder.add(builder.load(pointer, align=8), pair), pointer, align=8)
