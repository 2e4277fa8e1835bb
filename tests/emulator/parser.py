"""PTX text to a kernel's parameters, variables and statements."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from .errors import UnsupportedError

TYPE = re.compile(r"[bsuf](?:8|16|32|64)|pred")
ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\((.*?)\)(.*?)\{", re.DOTALL)
VARIABLE = re.compile(
    r"\.(shared|local|global|const)\s+(?:\.align\s+(\d+)\s+)?\.(\w+)\s+([\w$]+)"
    r"(?:\[(\d*)\])?(?:\s*=\s*\{?([^;}]*)\}?)?\s*;"
)
STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|[^;]+;)")
INSTRUCTION = re.compile(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*);", re.DOTALL)
OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")


class Register(NamedTuple):
    name: str
    bits: int
    negated: bool = False


class Address(NamedTuple):
    base: Register | str
    offset: int


class Variable(NamedTuple):
    space: str
    name: str
    alignment: int
    size: int  # 0 for the dynamic shared array
    initial: bytes


class Instruction(NamedTuple):
    """`ld.global.u32` has words (ld, global) and types (u32,).

    An operand is a Register, an Address, a list (`{a, b}` or `a|b`), or the text of a number,
    label, variable or special register.
    """

    words: tuple[str, ...]
    types: tuple[str, ...]
    operands: list
    guard: Register | None
    line: int


@dataclass
class Entry:
    name: str
    parameters: dict[str, int]  # name -> bytes
    max_threads: int
    variables: list[Variable]
    statements: list[Instruction | str] = field(default_factory=list)  # a str is a label
    branch_targets: dict[str, list[str]] = field(default_factory=dict)


def type_bits(name):
    return 1 if name == "pred" else int(name[1:])


def literal_bits(text):
    """The bits of an integer literal, or of a float written as 0f... or 0d...."""
    if text[:2].lower() in ("0f", "0d"):
        return int(text[2:], 16)
    return int(text.rstrip("U"), 0)


def parse(text):
    """Parse a module that holds one entry."""
    text = re.sub(r"//.*|\.(?:loc|file)\s.*|\.pragma[^;]*;", "", text)
    headers = list(ENTRY.finditer(text))
    if len(headers) != 1:
        raise UnsupportedError(f"a module must hold one .entry, found {len(headers)}")
    name, parameters, directives = headers[0].groups()
    if "[" in parameters:
        raise UnsupportedError(f"kernel {name}: array parameters are not supported")
    limit = re.search(r"\.maxntid\s+(\d+)", directives)
    entry = Entry(
        name,
        {
            words[-1]: type_bits(words[1][1:]) // 8
            for words in map(str.split, parameters.split(","))
            if words
        },
        int(limit[1]) if limit else 1024,
        [_variable(*match.groups()) for match in VARIABLE.finditer(text)],
    )
    _parse_body(entry, text, headers[0].end())
    return entry


def _variable(space, alignment, type_name, name, count, values):
    width = type_bits(type_name) // 8
    initial = b"".join(
        (literal_bits(value.strip()) % 256**width).to_bytes(width, "little")
        for value in (values.split(",") if values else ())
    )
    count = 1 if count is None else int(count or 0)
    return Variable(space, name, int(alignment or width), width * count, initial)


def _parse_body(entry, text, position):
    scopes = [{}]
    line = text.count("\n", 0, position) + 1
    while scopes:
        match = STATEMENT.match(text, position)
        line += text.count("\n", position, match.end())
        statement, position = match[1], match.end()
        if statement == "{":
            scopes.append({})
        elif statement == "}":
            scopes.pop()
        elif statement.endswith(":"):
            entry.statements.append(statement[:-1])
        elif statement.startswith(".reg"):
            scopes[-1].update(_declare(statement, position))
        elif statement.startswith(".branchtargets"):
            entry.branch_targets[entry.statements.pop()] = re.findall(r"[\w$]+", statement)[1:]
        elif not statement.startswith("."):
            guard, opcode, operands = INSTRUCTION.match(statement).groups()
            parts = opcode.split(".")
            entry.statements.append(
                Instruction(
                    tuple(part for part in parts if not TYPE.fullmatch(part)),
                    tuple(part for part in parts if TYPE.fullmatch(part)),
                    [_operand(operand, scopes) for operand in OPERAND.findall(operands)],
                    guard and _operand(guard, scopes),
                    line,
                )
            )


def _declare(statement, position):
    """Registers by name. The position keeps apart temporaries of one name in different scopes."""
    type_name, names = re.match(r"\.reg\s*\.(\w+)\s+(.*);", statement, re.DOTALL).groups()
    for prefix, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", names):
        for suffix in range(int(count)) if count else [""]:
            name = f"{prefix}{suffix}"
            yield name, Register(f"{name}@{position}", type_bits(type_name))


def _operand(text, scopes):
    text = text.strip()
    if text[0] == "{" or "|" in text:
        return [_operand(part, scopes) for part in re.split(r"[,|]", text.strip("{}"))]
    if text[0] == "[":
        base, _, offset = text[1:-1].partition("+")
        return Address(_operand(base, scopes), int(offset or "0", 0))
    if text[0] == "!":
        return _operand(text[1:], scopes)._replace(negated=True)
    for scope in reversed(scopes):
        if text in scope:
            return scope[text]
    return text
