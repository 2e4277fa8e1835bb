"""A kernel compiled for the host: runs it, and turns its faults into exceptions."""

from functools import cache, cached_property
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from . import errors, layout
from .machine import machine
from .memory import Allocation, Span, Storage, allocations, poison
from .parser import parse
from .scheduler import run_grid
from .translator import Translator

ACCESS_NAMES = {layout.READ: "read", layout.WRITE: "write", layout.ATOMIC: "atomic"}
FAULTS = {
    layout.OUT_OF_BOUNDS: (errors.AccessError, "out-of-bounds {access}"),
    layout.MISALIGNED: (errors.AccessError, "misaligned {access}"),
    layout.OTHER_DEVICE: (errors.WrongDeviceError, "{access}, which is on another device"),
    layout.UNINITIALIZED: (errors.UninitializedError, "uninitialized {access}"),
    layout.RACE: (errors.RaceError, "{access} races with another thread's access"),
    layout.DIVERGENT_BARRIER: (errors.DivergenceError, "divergent barrier"),
    layout.DIVERGENT_WARP: (errors.DivergenceError, "divergent warp collective"),
    layout.TRAP: (errors.AccessError, "trap"),
}


@cache
def load_program(text):
    with machine.lock:
        return Program(text)


@cache
def _shared_memory(size):
    return Storage(size, shadowed=True)


def _compile(module):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    target_machine = target.create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    engine = llvm.create_mcjit_compiler(parsed, target_machine)
    engine.finalize_object()
    return engine


class Code(NamedTuple):
    engine: llvm.ExecutionEngine  # owns the memory at `step`
    step: int
    frame_bytes: int


class Program:
    def __init__(self, text):
        self._entry = entry = parse(text)
        self.name, self.max_threads = entry.name, entry.max_threads
        self.parameter_sizes = list(entry.parameters.values())
        self._lines = text.split("\n")
        self._symbols, self.static_shared_bytes, self.local_bytes = _place_symbols(entry)
        self._code = self._translate(Translator)

    def _translate(self, kind):
        translator = kind(self._entry, self._symbols, -(-self.local_bytes // 8) * 8)
        translator.translate(self._lines)
        engine = _compile(translator.module)
        return Code(engine, engine.get_function_address("step"), translator.frame_bytes)

    @cached_property
    def _counting_code(self):
        from .requests import CountingTranslator

        return self._translate(CountingTranslator)

    def run_counting(self, blocks, threads, *launch):
        """`run`, which also returns the launch's `Traffic`."""
        from .requests import begin_launch, end_launch

        begin_launch(threads)
        try:
            spans = self.run(blocks, threads, *launch, self._counting_code)
        finally:
            traffic = end_launch()
        return spans, traffic

    def run(self, blocks, threads, words, dynamic_shared_bytes, device, code=None):
        """Run a grid with the given parameter words. Returns the spans that it accessed."""
        _, step, frame_bytes = code or self._code
        settings, state = machine.settings, layout.state
        shared_bytes = self.static_shared_bytes + dynamic_shared_bytes
        _shared_memory(settings.shared_bytes).publish(
            layout.SHARED_SLOT, shared_bytes, device, settings.check_races,
            settings.check_uninitialized,
        )  # fmt: skip
        layout.slots[layout.LOCAL_SLOT, layout.SIZE] = self.local_bytes
        layout.parameters[: len(words)] = words
        state[layout.THREADS], state[layout.BLOCKS] = threads, blocks
        state[layout.CURRENT_DEVICE] = device
        state[layout.LAUNCH] += 1
        state[layout.TOUCHED_COUNT] = state[layout.FAULT] = 0
        state[layout.RANDOM] = machine.random.integers(1 << 62)
        frames = poison(threads * frame_bytes)
        block_order = machine.random.permutation(blocks)
        warp_order = np.zeros(layout.MAX_THREADS // layout.WARP_SIZE, np.int64)
        run_grid(step, frames.ctypes.data, frame_bytes, block_order, warp_order)
        if state[layout.FAULT]:
            raise self._explain_fault(words)
        return _accessed_spans()

    def _explain_fault(self, words):
        fault, line, thread, address, size, kind = layout.state[layout.FAULT :].tolist()
        error, cause = FAULTS[fault]
        if "{access}" in cause:
            place = _describe_address(address, words)
            cause = cause.format(access=f"{size}-byte {ACCESS_NAMES[kind]} at {place}")
        return error(
            f"kernel {self.name}: {cause} (block {layout.state[layout.BLOCK]}, thread {thread}, "
            f"PTX line {line}: `{' '.join(self._lines[line - 1].split())}`)"
        )


def _place_symbols(entry):
    """Each symbol's address in its state space, and the static shared and local sizes."""
    symbols = {name: layout.PARAMETERS + 8 * index for index, name in enumerate(entry.parameters)}
    sizes = {"shared": 0, "local": 0}
    # The dynamic shared array, of size 0, goes after the static ones.
    for variable in sorted(entry.variables, key=lambda variable: variable.size == 0):
        if variable.space in sizes:
            start = -(-sizes[variable.space] // variable.alignment) * variable.alignment
            symbols[variable.name], sizes[variable.space] = start, start + variable.size
        else:
            constant = Allocation(variable.size, layout.EVERY_DEVICE)
            constant.bytes[: variable.size] = list(variable.initial.ljust(variable.size, b"\0"))
            symbols[variable.name] = constant.address
    return symbols, sizes["shared"], sizes["local"]


def _accessed_spans():
    spans = []
    for slot in layout.touched[: layout.state[layout.TOUCHED_COUNT]].tolist():
        if allocation := allocations.get(slot):
            bounds = layout.slots[slot, layout.READ_START : layout.WRITE_STOP + 1].tolist()
            spans += [Span(allocation, *bounds[:2], False), Span(allocation, *bounds[2:], True)]
    return spans


def _describe_address(address, words):
    # The nearest slot, so that a small negative offset reads as one.
    slot = (address + layout.OFFSET_MASK // 2) >> layout.OFFSET_BITS
    offset = address - (slot << layout.OFFSET_BITS)
    spaces = {layout.SHARED_SLOT: "shared", layout.LOCAL_SLOT: "local"}
    if slot in spaces or slot in allocations:
        size = layout.slots[slot, layout.SIZE]
        place = f"offset {offset} of {size} bytes of {spaces.get(slot, 'global')} memory"
    elif 0 < slot < layout.GLOBAL_SLOTS and layout.slots[slot, layout.HOST]:
        place = f"offset {offset} of freed memory"
    else:
        return f"the invalid address {address % 2**64:#x}"
    arguments = np.flatnonzero(words >> layout.OFFSET_BITS == slot)
    return f"{place} (argument {', '.join(map(str, arguments))})" if arguments.size else place
