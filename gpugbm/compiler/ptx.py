"""Kernels for NVIDIA GPUs, as PTX that the driver assembles for its own card.

Every parameter is one 64-bit word, so a launch cannot pass a scalar of the wrong width.
"""

import re
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from gpugbm.compiler.arguments import describe
from gpugbm.compiler.cache import compiled

OLDEST_COMPUTE_CAPABILITY = 75
OLDEST_DRIVER = 12000  # the first that reads PTX 8.0

# A kernel may take the registers that leave a multiprocessor room for this many threads or blocks.
# Left to itself, the assembler spills to make room for more.
_RESIDENT_THREADS = 1024
_RESIDENT_BLOCKS = 3

# Passing through address space 1 tells LLVM that a pointer is to global memory.
_FROM_WORD = {
    "i64": "%argument{0} = bitcast i64 %word{0} to i64",
    "double": "%argument{0} = bitcast i64 %word{0} to double",
    "ptr": "%global{0} = inttoptr i64 %word{0} to ptr addrspace(1)\n"
    "%argument{0} = addrspacecast ptr addrspace(1) %global{0} to ptr",
}

_SHARED_MEMORY = """
    @shared = external addrspace(3) global [0 x i8], align 16
    define ptr @simt.shared() alwaysinline {
        ret ptr addrspacecast (ptr addrspace(3) @shared to ptr)
    }"""

# By default an atomic is ordered against the host and other GPUs too.
_DEVICE_SCOPE = r"(atomicrmw .*) monotonic", r'\1 syncscope("device") monotonic'

# LLVM aborts the process when asked for PTX of these, so they are refused beforehand.
_HOST_ONLY = re.compile(r"(?!llvm\.)|llvm\.(exp[2.]|log|pow|sin|cos|tan|x86|aarch64|prefetch)")


def needs_registers(kernel: Callable[..., None]) -> Callable[..., None]:
    """Marks a kernel that may take all the registers that it wants."""
    vars(kernel)["resident_blocks"] = 1
    return kernel


def _build(function: Callable[..., Any], kinds: tuple[Any, ...], threads: int) -> bytes:
    from gpugbm.compiler import frontend

    body, name = frontend.lower(function, kinds), function.__name__
    source = re.sub(r"@simt\.(?!shared)", "@llvm.nvvm.", body.source)
    source = source.replace("alwaysinline", "alwaysinline convergent")
    words = ", ".join(f"i64 %word{index}" for index in range(len(body.parameters)))
    casts = "\n".join(_FROM_WORD[kind].format(index) for index, kind in enumerate(body.parameters))
    most_blocks = getattr(function, "resident_blocks", _RESIDENT_BLOCKS)
    resident_blocks = min(_RESIDENT_THREADS // threads, most_blocks)
    entry = f"""
        {_SHARED_MEMORY}
        {body.declaration()} convergent
        define ptx_kernel void @{name}({words}) convergent {{
            {casts}
            {body.call()}
            ret void
        }}
        !nvvm.annotations = !{{!0, !1}}
        !0 = !{{ptr @{name}, !"maxntidx", i32 {threads}}}
        !1 = !{{ptr @{name}, !"minctasm", i32 {resident_blocks}}}"""

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
        f"sm_{OLDEST_COMPUTE_CAPABILITY}", "+ptx80", opt=3
    )
    sources = [re.sub(*_DEVICE_SCOPE, text) for text in (source, entry)]
    module = frontend.optimise(sources, name, machine)
    calls = [callee.name for callee in module.functions if callee.is_declaration]
    if unavailable := list(filter(_HOST_ONLY.match, calls)):
        raise TypeError(f"{name} calls code that a GPU does not have: {', '.join(unavailable)}")
    return machine.emit_assembly(module).encode()


def kernel_ptx(function: Callable[..., Any], kinds: tuple[Any, ...], threads: int) -> bytes:
    """PTX of `function`, for blocks of at most `threads` threads."""
    key = describe(("ptx", function, kinds, threads))
    return compiled(key, lambda: _build(function, kinds, threads))
