"""PTX instructions that move data, branch or wait. Each takes the translator and an instruction."""

from . import layout
from .arithmetic import ATOMIC_UPDATES, FLOAT, INT1, INT32, INT64, INTEGER, convert, llvm_type
from .parser import Register, type_bits

SPACES = {"global", "shared", "local", "const", "param"}
ORDERED = {"volatile", "relaxed", "acquire", "release", "acq_rel"}
QUALIFIERS = SPACES | ORDERED | {"cta", "gpu", "sys", "weak", "nc", "ca", "cg", "cs", "v2", "v4"}
CARRY = Register("carry", 1)


def _as_list(operand):
    return operand if isinstance(operand, list) else [operand]


def compute(code, instruction):
    """Any instruction in the tables of arithmetic.py."""
    name, (target, *sources) = ".".join(instruction.words), instruction.operands or [None]
    type_name = instruction.types[0] if instruction.types else "pred"
    function = (FLOAT if type_name[0] == "f" else INTEGER).get(name)
    if function is None or isinstance(target, list):
        raise NotImplementedError
    code.build.use_type(type_name)
    types = [type_name] * len(sources)
    if name == "mad.wide":
        types[2] = f"b{2 * type_bits(type_name)}"
    code.write(target, function(code.build, *map(code.read, sources, types)))


def add_or_subtract(code, instruction):
    """The carry chain that 128-bit arithmetic uses, or else a plain `add` or `sub`."""
    name, build = instruction.words[0], code.build
    if name in ("add", "sub") and "cc" not in instruction.words:
        compute(code, instruction)
        return
    target, *sources = instruction.operands
    a, b = (build.resize(code.read(source, instruction.types[0]), 128) for source in sources)
    if name.endswith("c"):
        b = build.add(b, build.resize(code.read(CARRY, "pred"), 128))
    total = build.add(a, b) if name.startswith("add") else build.sub(a, b)
    code.write(target, total)
    if "cc" in instruction.words:
        code.write(CARRY, build.lshr(total, total.type(target.bits)))


def move(code, instruction):
    (target, source), build = instruction.operands, code.build
    bits = type_bits(instruction.types[0])
    parts, whole = _as_list(source), None
    for index, part in enumerate(parts):
        width = bits // len(parts)
        value = build.resize(code.read(part, f"b{width}"), bits)
        whole = build.or_(whole, build.shl(value, value.type(index * width))) if index else value
    parts = _as_list(target)
    for index, part in enumerate(parts):
        start = index * bits // len(parts)
        code.write(part, build.lshr(whole, whole.type(start)) if index else whole)


def convert_value(code, instruction):
    (target, source), (target_type, source_type) = instruction.operands, instruction.types
    value = code.read_exactly(source, source_type)
    result = convert(code.build, value, target_type, source_type, ".".join(instruction.words[1:]))
    if result is None:
        raise NotImplementedError
    code.write(target, result, signed=target_type[0] == "s")


def convert_address(code, instruction):
    target, source = instruction.operands
    window = layout.WINDOWS.get(instruction.words[-1], 0)
    window = -window if "to" in instruction.words else window
    code.write(target, code.build.add(code.read(source, "u64"), INT64(window)))


def _elements(code, instruction, address, count, kind):
    """Checked pointers to the elements of one access. Ordered loads and stores count as atomic."""
    words, type_name = set(instruction.words[1:]), instruction.types[0]
    if words - QUALIFIERS - ATOMIC_UPDATES.keys():
        raise NotImplementedError
    size = type_bits(type_name) // 8
    space = next(iter(words & SPACES), "generic")
    kind = layout.ATOMIC if words & ORDERED else kind
    host = code.host_address(address, space, size * count, kind, instruction.line)
    return [code.pointer(host, size * index, llvm_type(type_name)) for index in range(count)]


def load(code, instruction):
    targets, address = _as_list(instruction.operands[0]), instruction.operands[1]
    # A compare-and-swap loop starts with a plain load, whose value the swap then verifies.
    kind = layout.ATOMIC if targets[0] in code.swap_guesses else layout.READ
    pointers = _elements(code, instruction, address, len(targets), kind)
    for target, pointer in zip(targets, pointers, strict=True):
        code.write(target, code.build.load(pointer), signed=instruction.types[0][0] == "s")


def store(code, instruction):
    address, sources = instruction.operands[0], _as_list(instruction.operands[1])
    pointers = _elements(code, instruction, address, len(sources), layout.WRITE)
    for source, pointer in zip(sources, pointers, strict=True):
        code.build.store(code.read_exactly(source, instruction.types[0]), pointer)


def atomic(code, instruction):
    """Threads run one at a time, so a load and a store are atomic enough."""
    operands, type_name, build = instruction.operands, instruction.types[0], code.build
    target, address, *sources = operands if instruction.words[0] == "atom" else ["_", *operands]
    (pointer,) = _elements(code, instruction, address, 1, layout.ATOMIC)
    (name,) = set(instruction.words) & ATOMIC_UPDATES.keys()
    update = FLOAT["add.rn"] if type_name[0] == "f" else ATOMIC_UPDATES[name]
    build.use_type(type_name)
    old = build.load(pointer)
    build.store(update(build, old, *(code.read(source, type_name) for source in sources)), pointer)
    code.write(target, old)


def fence(code, instruction):
    """After a device-wide fence, a block may use what the blocks before it wrote."""
    if "cta" not in instruction.words:
        block_start = code.build.load(code.state(layout.BLOCK_START))
        code.build.store(block_start, code.state(layout.LAUNCH_START))


def barrier(code, instruction):
    modifiers = set(instruction.words[1:]) - {"cta", "aligned"}
    if modifiers == {"warp", "sync"}:
        members = code.read(instruction.operands[0], "b32")
        code.pause(layout.AT_WARP_BARRIER, instruction.line, members, INT1(0))
    elif modifiers == {"sync"} and len(instruction.operands) == 1:
        code.pause(layout.AT_BARRIER, instruction.line)
    else:
        raise NotImplementedError


def shuffle(code, instruction):
    if instruction.words[1] != "sync":
        raise NotImplementedError
    targets, offered, selector, bounds, members = instruction.operands
    mode, build = instruction.words[2], code.build
    code.pause(
        layout.AT_COLLECTIVE, instruction.line, code.read(members, "b32"), code.read(offered, "b32")
    )
    lane, bounds = code.read("%laneid", "b32"), code.read(bounds, "b32")
    selector = build.and_(code.read(selector, "b32"), INT32(31))
    segment = build.and_(build.lshr(bounds, INT32(8)), INT32(31))
    first, within = build.and_(lane, segment), build.xor(segment, INT32(31))
    limit = build.or_(first, build.and_(bounds, within))
    if mode == "idx":
        source = build.or_(first, build.and_(selector, within))
    else:
        source = {"up": build.sub, "down": build.add, "bfly": build.xor}[mode](lane, selector)
    in_range = build.icmp_signed(">=" if mode == "up" else "<=", source, limit)
    source = build.select(in_range, source, lane)
    value = build.load(build.gep(code.pointer(INT64(layout.EXCHANGE), 0, INT64), [source]))
    is_member = build.trunc(build.lshr(code.members(), source), INT1)
    value = build.select(is_member, value, INT64(layout.POISON))
    for target, result in zip(_as_list(targets), (value, in_range), strict=False):
        code.write(target, result)


def vote(code, instruction):
    if instruction.words[1] != "sync" or instruction.words[2] not in ("ballot", "any", "all"):
        raise NotImplementedError
    (target, predicate, members), build = instruction.operands, code.build
    offered = code.read(predicate, "pred")
    code.pause(layout.AT_COLLECTIVE, instruction.line, code.read(members, "b32"), offered)
    members = code.members()
    result = build.and_(build.trunc(build.load(code.state(layout.BALLOT)), INT32), members)
    if instruction.words[2] == "any":
        result = build.icmp_unsigned("!=", result, INT32(0))
    elif instruction.words[2] == "all":
        result = build.icmp_unsigned("==", result, members)
    code.write(target, result)


def branch(code, instruction):
    code.end_segment(code.build.branch(code.target(instruction.operands[0])))


def branch_indexed(code, instruction):
    index, table = instruction.operands
    out_of_range = code.function.append_basic_block()
    switch = code.build.switch(code.read(index, "u32"), out_of_range)
    for position, label in enumerate(code.entry.branch_targets[table]):
        switch.add_case(INT32(position), code.target(label))
    code.end_segment(switch, out_of_range)
    trap(code, instruction)


def finish(code, instruction):
    code.end_segment(code.build.ret(INT64(layout.EXITED)))


def trap(code, instruction):
    build = code.build
    fault = build.load(code.state(layout.FAULT))
    with build.if_then(build.icmp_signed("==", fault, INT64(layout.NO_FAULT))):
        build.store(INT64(layout.TRAP), code.state(layout.FAULT))
        build.store(INT64(instruction.line), code.state(layout.FAULT_LINE))
        build.store(build.load(code.state(layout.THREAD)), code.state(layout.FAULT_THREAD))
    finish(code, instruction)


# By first word; anything else goes to `compute`.
HANDLERS = {
    **dict.fromkeys(("add", "addc", "sub", "subc"), add_or_subtract),
    "mov": move,
    "cvt": convert_value,
    "cvta": convert_address,
    "ld": load,
    "ldu": load,
    "st": store,
    "atom": atomic,
    "red": atomic,
    "membar": fence,
    "fence": fence,
    "bar": barrier,
    "barrier": barrier,
    "shfl": shuffle,
    "vote": vote,
    "bra": branch,
    "brx": branch_indexed,
    "ret": finish,
    "exit": finish,
    "trap": trap,
}
