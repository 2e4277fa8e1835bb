"""A kernel's array: a pointer and a shape.

Numba's own arrays bring reference counts, strides and negative indices, none of which a GPU or
an inner loop can afford.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import make_attribute_wrapper, models, register_model

from gpugbm.compiler import primitives
from gpugbm.compiler.arguments import record_dtype
from gpugbm.compiler.lowering.registry import I64, Call, lowers


def _widened(stored: types.Type) -> types.Type:
    """Mixing integer types makes Numba compute in floats, so kernels see only two types."""
    return types.float64 if isinstance(stored, types.Float) else types.int64


class ArrayType(types.Type):
    def __init__(self, element: Any, ndim: int) -> None:
        self.ndim = ndim
        if isinstance(element, type):
            layout = record_dtype(element)
            fields = [from_dtype(layout[name]) for name in layout.names or ()]
            self.element: Any = element
            self.stored = types.BaseTuple.from_types(fields, element)
            self.loaded = types.BaseTuple.from_types(list(map(_widened, fields)), element)
        else:
            layout = np.dtype(element)
            self.element = layout.name
            self.stored = from_dtype(layout)
            self.loaded = _widened(self.stored)
        # Allocators align to 16 bytes, which lets a GPU load a whole record at once.
        self.alignment = min(layout.itemsize & -layout.itemsize, 16)
        super().__init__(f"Array({self.stored}, {ndim})")

    def indexed(self, count: int) -> types.Type:
        return self.loaded if count == self.ndim else ArrayType(self.element, self.ndim - count)


@register_model(ArrayType)
class ArrayModel(models.StructModel):
    def __init__(self, manager: Any, array: ArrayType) -> None:
        shape = types.UniTuple(types.int64, array.ndim)
        super().__init__(manager, array, [("data", types.CPointer(array.stored)), ("shape", shape)])


make_attribute_wrapper(ArrayType, "shape", "shape")


def _shape(call: Call, array: ir.Value) -> list[ir.Value]:
    ndim = array.type.elements[1].count
    return [call.builder.extract_value(array, [1, axis]) for axis in range(ndim)]


def pointer_to(call: Call, array: ir.Value, *indices: ir.Value) -> ir.Value:
    """The address of an element, or of the first one under some leading indices."""
    builder = call.builder
    pointer, shape = builder.extract_value(array, 0), _shape(call, array)
    for axis, index in enumerate(indices):
        for extent in shape[axis + 1 :]:
            index = builder.mul(index, extent, flags=["nsw"])
        pointer = builder.gep(pointer, [index], inbounds=True)
    return pointer


def make_array(call: Call, pointer: ir.Value, shape: list[ir.Value]) -> ir.Value:
    """The call's result, where that is an array."""
    array = call.context.get_value_type(call.signature.return_type)(ir.Undefined)
    array = call.builder.insert_value(array, pointer, 0)
    for axis, extent in enumerate(shape):
        array = call.builder.insert_value(array, extent, [1, axis])
    return array


def _convert(call: Call, value: ir.Value, source: types.Type, target: types.Type) -> ir.Value:
    """Numba's cast, extended to records."""
    if not isinstance(target, types.BaseTuple):
        return call.context.cast(call.builder, value, source, target)
    fields = [
        _convert(call, call.builder.extract_value(value, index), *pair)
        for index, pair in enumerate(zip(source, target, strict=True))
    ]
    return call.context.make_tuple(call.builder, target, fields)


def _indices(call: Call, index: ir.Value) -> list[ir.Value]:
    kind = call.signature.args[1]
    if not isinstance(kind, types.BaseTuple):
        return [index]
    return [
        _convert(call, call.builder.extract_value(index, axis), member, types.int64)
        for axis, member in enumerate(kind)
    ]


def _item_type(array: ArrayType, index: types.Type) -> types.Type:
    return array.indexed(len(index) if isinstance(index, types.BaseTuple) else 1)


@lowers(operator.getitem, _item_type, ArrayType, types.int64)
@lowers(operator.getitem, _item_type, ArrayType, types.BaseTuple)
def _get(call: Call, array: ir.Value, index: ir.Value) -> ir.Value:
    kind, indices = call.signature.args[0], _indices(call, index)
    pointer = pointer_to(call, array, *indices)
    if len(indices) < kind.ndim:
        return make_array(call, pointer, _shape(call, array)[len(indices) :])
    value = call.builder.load(pointer, align=kind.alignment)
    return _convert(call, value, kind.stored, kind.loaded)


@lowers(operator.setitem, types.void, ArrayType, types.int64, types.Type)
@lowers(operator.setitem, types.void, ArrayType, types.BaseTuple, types.Type)
def _set(call: Call, array: ir.Value, index: ir.Value, value: ir.Value) -> None:
    kind, _, given = call.signature.args
    indices = _indices(call, index)
    if len(indices) != kind.ndim:
        raise TypeError(f"{kind} is assigned to with {len(indices)} indices")
    stored = _convert(call, value, given, kind.stored)
    call.builder.store(stored, pointer_to(call, array, *indices), align=kind.alignment)


@lowers(operator.getitem, lambda array, _: array, ArrayType, types.SliceType)
def _slice(call: Call, array: ir.Value, bounds: ir.Value) -> ir.Value:
    start, stop = (call.builder.extract_value(bounds, member) for member in (0, 1))
    shape = [call.builder.sub(stop, start), *_shape(call, array)[1:]]
    return make_array(call, pointer_to(call, array, start), shape)


@lowers(len, types.int64, ArrayType)
def _length(call: Call, array: ir.Value) -> ir.Value:
    return _shape(call, array)[0]


@lowers(primitives.item_bytes, types.int64, ArrayType)
def _item_bytes(call: Call, array: ir.Value) -> ir.Value:
    return I64(call.signature.args[0].stored.bitwidth // 8)


def _loaded_as(cells: ArrayType, offset: types.Type, dtype: types.NumberClass) -> types.Type:
    return _widened(dtype.instance_type)


@lowers(primitives.load_as, _loaded_as, ArrayType, types.int64, types.NumberClass)
def _load_as(call: Call, cells: ir.Value, offset: ir.Value, _: ir.Value) -> ir.Value:
    stored = call.signature.args[2].instance_type
    typed = call.context.get_data_type(stored).as_pointer()
    pointer = call.builder.bitcast(pointer_to(call, cells, offset), typed)
    return _convert(call, call.builder.load(pointer), stored, _widened(stored))


def _atomic(function: Any, operation: str, ordering: str) -> None:
    @lowers(function, types.int64, ArrayType, types.int64, types.int64)
    def emit(call: Call, array: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
        stored = call.signature.args[0].stored
        operand = _convert(call, value, types.int64, stored)
        old = call.builder.atomic_rmw(operation, pointer_to(call, array, index), operand, ordering)
        return _convert(call, old, stored, types.int64)


_atomic(primitives.atomic_add, "add", "monotonic")
_atomic(primitives.ordered_add, "add", "acq_rel")
_atomic(primitives.atomic_max, "max", "monotonic")
