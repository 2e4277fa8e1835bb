"""One way to give a Python callable a type rule and LLVM instructions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

I8, I32, I64, F64 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()


class Call(NamedTuple):
    """The place where a call is being lowered."""

    context: Any
    builder: ir.IRBuilder
    signature: Any

    def function(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        """Call an LLVM intrinsic or an external function."""
        prototype = ir.FunctionType(result, [argument.type for argument in arguments])
        callee = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(callee, arguments)

    def pack(self, values: list[ir.Value]) -> ir.Value:
        """The call's result, where that is a tuple."""
        return self.context.make_tuple(self.builder, self.signature.return_type, values)


def lowers(function: Any, result: Any, *patterns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Register `emit(call, *values)` as the code of `function`.

    A pattern is a class of Numba types to match, or one type to convert the argument to.
    `result` is a type, or a function from the arguments' types to one (None refuses them).
    """

    def signature_for(arguments: tuple[Any, ...]) -> Any:
        if len(arguments) != len(patterns):
            return None
        accepted = []
        for argument, pattern in zip(arguments, patterns, strict=True):
            if not isinstance(argument, pattern if isinstance(pattern, type) else _family(pattern)):
                return None
            accepted.append(types.unliteral(argument) if isinstance(pattern, type) else pattern)
        returned = result if isinstance(result, types.Type) else result(*accepted)
        return None if returned is None else returned(*accepted)

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        @infer_global(function)
        class Template(AbstractTemplate):
            def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
                return signature_for(arguments)

        @lower_builtin(function, *patterns)
        def implementation(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(Call(context, builder, signature), *values)
            return context.get_dummy_value() if signature.return_type == types.void else value

        return emit

    return register


def _family(exact: types.Type) -> Any:
    return (types.Integer, types.Boolean) if isinstance(exact, types.Integer) else type(exact)
