"""A Python function to unoptimised LLVM IR."""

import dis
import inspect
import re
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba import njit, types
from numba.core.registry import cpu_target
from numba.extending import overload_method, register_jitable

from gpugbm.compiler import primitives
from gpugbm.compiler.arguments import ArrayKind, TupleKind
from gpugbm.compiler.lowering.arrays import ArrayType
from gpugbm.compiler.pipeline import IrOnly, linked_ir

# `_dbg_optnone` marks each function, to be inlined. Each target then optimises the whole once.
OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_dbg_optnone": True,
    "_nrt": False,
    "pipeline_class": IrOnly,
}


_registered: set[Any] = set()


class Body(NamedTuple):
    """A function in Numba's calling convention: i32 (result*, exception*, parameters...)."""

    source: str
    name: str
    parameters: list[str]  # LLVM types

    def declaration(self) -> str:
        """What a module needs in order to call the function."""
        parameters = ", ".join(["ptr", "ptr", *self.parameters])
        return f'declare i32 @"{self.name}"({parameters})'

    def call(self) -> str:
        """Instructions that call the function with the values %argument0, %argument1, ..."""
        arguments = [f"{kind} %argument{index}" for index, kind in enumerate(self.parameters)]
        return (
            "%result = alloca [4 x i64]\n%exception = alloca ptr\n"
            f'call i32 @"{self.name}"({", ".join(["ptr %result", "ptr %exception", *arguments])})'
        )


def _register(thing: Any) -> None:
    """Let compiled code use a function or a NamedTuple's methods, and all that those name."""
    if thing in _registered or thing.__module__ == primitives.__name__:
        return
    _registered.add(thing)
    if isinstance(thing, FunctionType):
        register_jitable(**OPTIONS)(thing)
        _register_callees(thing)
        return
    for name, method in vars(thing).items():
        if isinstance(method, FunctionType) and not name.startswith("_"):
            _declare_method(name, method)
            _register_callees(method)


def _register_callees(function: Any) -> None:
    code = function.__code__
    used = (one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL")
    enclosed = (cell.cell_contents for cell in function.__closure__ or ())
    for named in (*map(function.__globals__.get, used), *enclosed):
        is_own_module = isinstance(named, ModuleType) and named.__name__.startswith("gpugbm.")
        for one in map(vars(named).get, code.co_names) if is_own_module else [named]:
            if isinstance(one, FunctionType) or (isinstance(one, type) and issubclass(one, tuple)):
                _register(one)


def _declare_method(name: str, example: FunctionType) -> None:
    """The receiver's class picks the code, at compile time. Namesakes need like parameters."""
    if name in _registered:
        return
    _registered.add(name)
    # Numba's own rules must be in place first, or this would hide other tuples' fields of the name.
    cpu_target.target_context.refresh()
    cpu_target.typing_context.refresh()

    def choose(receiver: Any, *arguments: Any) -> FunctionType | None:
        method = vars(receiver.instance_class).get(name)
        return method if isinstance(method, FunctionType) else None

    vars(choose)["__signature__"] = inspect.signature(example)
    overload_method(types.BaseNamedTuple, name, jit_options=OPTIONS, strict=False)(choose)


def _numba_type(kind: Any) -> types.Type:
    if isinstance(kind, ArrayKind):
        return ArrayType(*kind)
    if isinstance(kind, TupleKind):
        if kind.container is not tuple:
            _register(kind.container)
        members = [_numba_type(member) for member in kind.members]
        return types.BaseTuple.from_types(members, kind.container)
    if isinstance(kind, FunctionType):
        _register(kind)
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(kind)
    return {int: types.int64, float: types.float64, None: types.none}[kind]


def lower(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Body:
    """Type and lower `function` for arguments of these kinds."""
    _register_callees(function)
    signature = tuple(map(_numba_type, kinds))
    dispatcher = njit(no_cpython_wrapper=True, **OPTIONS)(function)
    dispatcher.compile(signature)
    name = dispatcher.overloads[signature].fndesc.mangled_name
    module = linked_ir(dispatcher.overloads[signature].library)
    source = re.sub(r"\bnoinline optnone\b", "alwaysinline", str(module))
    parameters = [str(argument.type) for argument in module.get_function(name).arguments]
    return Body(source, name, parameters[2:])


def optimise(sources: list[str], entry: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Link IR for `machine`, and inline all of it into the function `entry`."""
    module, *others = map(llvm.parse_assembly, sources)
    for part in (module, *others):
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
    for other in others:
        module.link_in(other)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != entry:
            symbol.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.slp_vectorization = not machine.triple.startswith("nvptx")
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    module.verify()
    return module
