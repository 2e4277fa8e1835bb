"""Numba's compiler, stopped at IR.

Left to itself, it links and assembles every small function with all its callees, for code that is
never run. That took a third of the time.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unassembled(JITCodeLibrary):
    """Keeps a function's IR as text, and its callees' libraries."""

    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "kernel")
        self.sources: list[str] = []

    def add_ir_module(self, module: Any) -> None:
        self.sources.append(str(module))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 1

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)


class IrOnly(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Unassembled(target.codegen()), *rest)


def linked_ir(library: Any) -> llvm.ModuleRef:
    """A function with all that it calls. Numba's own functions come linked already."""
    libraries = [library]
    modules: list[llvm.ModuleRef] = []
    for one in libraries:
        if isinstance(one, _Unassembled):
            modules += map(llvm.parse_assembly, one.sources)
            libraries += [
                other for other in dict.fromkeys(one._linking_libraries) if other not in libraries
            ]
        else:
            modules.append(one._get_module_for_linking().clone())
    for other in modules[1:]:
        modules[0].link_in(other)
    return modules[0]
