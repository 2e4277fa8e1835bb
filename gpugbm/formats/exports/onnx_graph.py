"""An ONNX graph under construction."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(ML, 5)]


def tensor(values: Any, dtype: Any = None, name: str | None = None) -> onnx.TensorProto:
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _port(name: str, dtype: Any, widths: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *widths])


class Graph:
    """Values are known by their names, which keep clear of the `reserved` names of inputs."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._model = helper.make_model_gen_version(
            helper.make_graph([], "gpugbm", [], []), opset_imports=_OPSETS, producer_name="gpugbm"
        )
        self._graph, self._reserved, self._numbers = self._model.graph, set(reserved), count()

    def _free(self, name: str) -> str:
        return self._free(f"{name}_") if name in self._reserved else name

    def _named(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = self._free(f"constant{next(self._numbers)}")
        self._graph.initializer.append(tensor(operand, name=name))
        return name

    def apply(self, operator: str, *operands: Any, n_results: int = 1, **attributes: Any) -> str:
        """The first result. An operand is a value's name, or else a constant."""
        results = [self._free(f"{operator}{next(self._numbers)}") for _ in range(n_results)]
        inputs = list(map(self._named, operands))
        self._graph.node.append(helper.make_node(operator, inputs, results, **attributes))
        return results[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=element_type(dtype))

    def input(self, name: str, dtype: Any, *widths: int) -> str:
        self._graph.input.append(_port(name, dtype, widths))
        return name

    def output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [self._free(name)]))
        self._graph.output.append(_port(self._free(name), dtype, widths))

    def model(self) -> onnx.ModelProto:
        return self._model
