"""A parsed kernel to LLVM IR for the host: `status = step(frame)` runs one thread until it waits.

A segment is straight-line code between labels, branches and pauses. Within one, registers are
plain LLVM values. A register that some segment reads before writing gets a word in the thread's
frame, and segments that write it store it there as they end. So nothing needs saving at a pause,
and the IR needs no optimisation pass.
"""

from collections import defaultdict

from llvmlite import ir

from . import layout
from .access import checker
from .arithmetic import INT32, INT64, Builder, llvm_type
from .errors import UnsupportedError
from .instructions import HANDLERS, compute, finish
from .parser import Register, literal_bits, type_bits

CHECKER = ir.FunctionType(INT64, [INT64, INT64]).as_pointer()
STATE_REGISTERS = {
    "%tid.x": layout.THREAD,
    "%ntid.x": layout.THREADS,
    "%ctaid.x": layout.BLOCK,
    "%nctaid.x": layout.BLOCKS,
}
CONSTANT_REGISTERS = {
    "WARP_SZ": layout.WARP_SIZE,
    **{f"%{name}.{axis}": 0 for name in ("tid", "ctaid") for axis in "yz"},
    **{f"%{name}.{axis}": 1 for name in ("ntid", "nctaid") for axis in "yz"},
}
THREAD_REGISTERS = {
    "%laneid": lambda build, thread: build.and_(thread, INT32(31)),
    "%warpid": lambda build, thread: build.lshr(thread, INT32(5)),
    "%lanemask_lt": lambda build, thread: build.not_(
        build.shl(INT32(-1), build.and_(thread, INT32(31)))
    ),
}


class Translator:
    """`symbols` gives each variable's and parameter's address within its state space."""

    def __init__(self, entry, symbols, local_bytes):
        self.entry, self.symbols = entry, symbols
        self.module = ir.Module(entry.name)
        self.function = ir.Function(self.module, ir.FunctionType(INT64, [INT64]), "step")
        self.frame = self.function.args[0]
        self.build = Builder(self.function.append_basic_block())
        self.frame_bytes = 8 * layout.FRAME_HEADER + local_bytes
        self.swap_guesses = {
            statement.operands[2]
            for statement in entry.statements
            if not isinstance(statement, str) and "cas" in statement.words
        }
        self._offsets = {}  # register name -> place in the frame
        self._values, self._written = {}, {}  # of the current segment
        self._segments = []  # (terminator, registers written)
        self._labels = defaultdict(self.function.append_basic_block)
        self._placed = set()
        self._dispatch = self._begin(local_bytes)

    def _begin(self, local_bytes):
        build = self.build
        if local_bytes:
            host = layout.slots[layout.LOCAL_SLOT, layout.HOST :].ctypes.data
            local = build.add(self.frame, INT64(8 * layout.FRAME_HEADER))
            build.store(local, self.pointer(INT64(host), 0, INT64))
        status = build.trunc(build.load(self.pointer(self.frame, 8 * layout.STATUS, INT64)), INT32)
        start = self.function.append_basic_block()
        dispatch = build.switch(build.lshr(status, INT32(layout.REASON_BITS)), start)
        build.position_at_end(start)
        return dispatch

    def translate(self, lines):
        """Fill `module` and settle `frame_bytes`. `lines` is the PTX, for error messages."""
        for statement in self.entry.statements:
            if isinstance(statement, str):
                self._placed.add(statement)
                self.end_segment(
                    self.build.branch(self._labels[statement]), self._labels[statement]
                )
                continue
            try:
                self.translate_guarded(statement)
            except NotImplementedError:
                text = " ".join(lines[statement.line - 1].split())
                raise UnsupportedError(
                    f"kernel {self.entry.name}: unsupported instruction `{text}` "
                    f"at PTX line {statement.line}"
                ) from None
        finish(self, None)
        self.build.unreachable()
        for terminator, written in self._segments:
            self.build.position_before(terminator)
            for name, value in written.items():
                if name in self._offsets:
                    place = self.pointer(self.frame, self._offsets[name], value.type)
                    self.build.store(value, place)

    def translate_guarded(self, instruction):
        handler = HANDLERS.get(instruction.words[0], compute)
        if instruction.guard is None:
            handler(self, instruction)
            return
        condition, after = self.read(instruction.guard, "pred"), self.function.append_basic_block()
        if instruction.words[0] == "bra":
            target = self.target(instruction.operands[0])
            self.end_segment(self.build.cbranch(condition, target, after), after)
            return
        taken = self.function.append_basic_block()
        self.end_segment(self.build.cbranch(condition, taken, after), taken)
        handler(self, instruction)
        self.end_segment(self.build.branch(after), after)

    def end_segment(self, terminator, following=None):
        self._segments.append((terminator, self._written))
        self._values, self._written = {}, {}
        self.build.position_at_end(following or self.function.append_basic_block())

    def target(self, label):
        """The block to jump to. A backward jump ends the thread if the launch has faulted."""
        if label not in self._placed:
            return self._labels[label]
        check, stop = self.function.append_basic_block(), self.function.append_basic_block()
        with self.build.goto_block(check):
            fault = self.build.load(self.state(layout.FAULT))
            faulted = self.build.icmp_signed("!=", fault, INT64(layout.NO_FAULT))
            self.build.cbranch(faulted, stop, self._labels[label])
        with self.build.goto_block(stop):
            self.build.ret(INT64(layout.EXITED))
        return check

    def pause(self, reason, line, members=None, offered=None):
        """Return to the scheduler; code emitted next runs when the thread resumes."""
        if members is not None:
            for field, value in ((layout.MEMBERS, members), (layout.OFFERED, offered)):
                place = self.pointer(self.frame, 8 * field, INT64)
                self.build.store(self.build.resize(value, 64), place)
        point, resumed = len(self._dispatch.cases) + 1, self.function.append_basic_block()
        self._dispatch.add_case(INT32(point), resumed)
        status = line << 32 | point << layout.REASON_BITS | reason
        self.end_segment(self.build.ret(INT64(status)), resumed)

    def members(self):
        """The lanes that took part in the collective that has just completed."""
        return self.build.load(self.pointer(self.frame, 8 * layout.MEMBERS, INT32))

    def pointer(self, address, offset, element):
        address = self.build.add(address, INT64(offset)) if offset else address
        return self.build.inttoptr(address, element.as_pointer())

    def state(self, field):
        return INT64(layout.STATE + 8 * field).inttoptr(INT64.as_pointer())

    def host_address(self, address, space, size, kind, line):
        base = self.build.resize(self.read(address.base, "u64"), 64)
        offset = address.offset + layout.WINDOWS.get(space, 0)
        place = self.build.add(base, INT64(offset)) if offset else base
        return place if space == "param" else self.checked(place, size, kind, line)

    def checked(self, address, size, kind, line):
        check = self.build.inttoptr(INT64(checker(kind, size).address), CHECKER)
        return self.build.call(check, [address, INT64(line)])

    def read(self, operand, type_name):
        """A register at its own width, anything else at the type's; a float if the type is."""
        bits = type_bits(type_name)
        if isinstance(operand, Register):
            value = self._read_register(operand)
        else:
            value = self._read_named(operand, bits)
        if type_name[0] == "f" and value.type.width == bits:
            return self.build.bitcast(value, llvm_type(type_name))
        return value

    def read_exactly(self, operand, type_name):
        """For `st` and `cvt`, whose source register may be wider than their type."""
        bits = type_bits(type_name)
        value = self.build.resize(self.read(operand, f"b{bits}"), bits)
        return self.build.bitcast(value, llvm_type(type_name))

    def write(self, register, value, signed=False):
        if register != "_":
            value = self.build.resize(self.build.as_integer(value), register.bits, signed)
            self._values[register.name] = self._written[register.name] = value

    def _read_register(self, register):
        name = register.name
        if name not in self._values:
            if name not in self._offsets:
                self._offsets[name] = self.frame_bytes
                self.frame_bytes += 8
            place = self.pointer(self.frame, self._offsets[name], ir.IntType(register.bits))
            self._values[name] = self.build.load(place)
        return self.build.not_(self._values[name]) if register.negated else self._values[name]

    def _read_named(self, name, bits):
        if name in STATE_REGISTERS:
            return self.build.resize(self.build.load(self.state(STATE_REGISTERS[name])), bits)
        if name in THREAD_REGISTERS:
            return THREAD_REGISTERS[name](self.build, self._read_named("%tid.x", 32))
        number = self.symbols.get(name, CONSTANT_REGISTERS.get(name))
        if number is None:
            try:
                number = literal_bits(name)
            except ValueError:
                raise NotImplementedError from None
        return ir.IntType(bits)(number % (1 << bits))
