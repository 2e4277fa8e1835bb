"""A mutant of a model file, at one of its layers: the entries, their JSON, or the bytes."""

import hashlib
import json
import struct
import zlib
from pathlib import Path
from random import Random

from benchmarks.capped import MEBIBYTE
from benchmarks.fuzz.claims import CLAIMS
from benchmarks.fuzz.values import ODD, ODD_IN_PYTHON, change_one
from gpugbm.formats.container import MAGIC, VERSION, read_entries
from gpugbm.formats.values import encode

HEADER_BYTES = 44
_HOLLOW = {"array": {"dtype": "<f8", "shape": [10**12, 0], "offset": 0}}
_ODD_IN_JSON = [
    *({kind: _HOLLOW} for kind in ("tuple", "dict", "objects", "strings", "scalar", "timedelta")),
    *({kind: "9" * 50} for kind in ("float", "Decimal", "bytes", "date", "time", "datetime")),
    *({"array": {"dtype": kind, "shape": [2], "offset": 0}} for kind in ("O", "<U2", "S0", "M8")),
    {"array": {"dtype": "<f8", "shape": [2**40, 2**40], "offset": 0}},
]


def sealed(payload: bytes, version: int = VERSION) -> bytes:
    start = MAGIC + struct.pack("<I", version)
    return start + hashlib.sha256(start + payload).digest() + payload


def unpacked(path: Path) -> list[bytes]:
    """The line of JSON, and the heap."""
    return zlib.decompress(path.read_bytes()[HEADER_BYTES:]).split(b"\n", 1)


def packed(stored: object, heap: bytes | bytearray) -> bytes:
    return zlib.compress(json.dumps(stored).encode() + b"\n" + heap, 1)


def bomb(start: bytes, filler: bytes, mebibytes: int, end: bytes) -> bytes:
    """A zlib stream with about so much filler, made by repeating one compressed block."""
    packer, block = zlib.compressobj(9), filler * (MEBIBYTE // len(filler))
    head, body, tail = (
        packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, block, end)
    )
    checksum = zlib.adler32(start)
    for part in [block] * mebibytes + [end]:
        checksum = zlib.adler32(part, checksum)
    return head + body * mebibytes + tail + packer.flush()[:-4] + checksum.to_bytes(4, "big")


def _of_entries(entries: dict) -> bytes:
    heap = bytearray()
    return packed({name: encode(value, heap) for name, value in entries.items()}, heap)


def changed_entry(random: Random, path: Path) -> bytes:
    entries = read_entries(path)
    for _ in range(random.choice([1, 1, 1, 2])):
        change_one(random, entries, ODD + ODD_IN_PYTHON)
    return _of_entries(entries)


def large_claim(random: Random, path: Path) -> bytes:
    entries = read_entries(path)
    random.choice(CLAIMS)(random, entries)
    return _of_entries(entries)


def changed_json(random: Random, path: Path) -> bytes:
    line, heap = unpacked(path)
    stored = json.loads(line)
    change_one(random, stored, ODD + _ODD_IN_JSON)
    return packed(stored, heap)


def _scrambled(random: Random, content: bytes) -> bytes:
    at = random.randrange(len(content))
    stop = at + random.choice([1, 1, 1, 1, 8, 0, len(content)])
    return content[:at] + random.randbytes(min(stop - at, 8) or 1) + content[stop:]


def changed_bytes(random: Random, path: Path) -> bytes:
    if random.random() < 0.1:
        return _scrambled(random, path.read_bytes()[HEADER_BYTES:])
    parts, which = unpacked(path), random.choice([0, 1, 1])
    parts[which] = _scrambled(random, parts[which])
    return zlib.compress(b"\n".join(parts), 1)


def swollen(random: Random, path: Path) -> bytes:
    """An extra entry or a tail that takes far more memory than its bytes in the file."""
    line, heap = unpacked(path)
    start, end, size = line[:-1] + b',"recipe_":', b"}\n" + heap, random.choice([1, 14, 600])
    depth = random.choice([300, 100_000])
    claimed = {"array": {"dtype": "|u1", "shape": [size * MEBIBYTE], "offset": len(heap)}}
    shared = json.dumps([claimed] * random.choice([1, 1000])).encode()
    return bomb(
        *random.choice(
            [
                (line + b"\n" + heap, b"\0", size, b""),
                (start + shared + end, b"\0", size, b""),
                (start + b"[", random.choice([b"[],", b"0,", b'"ab",', b" "]), size, b"0]" + end),
                (start + b"[" * depth, b" ", 0, b"]" * depth + end),
            ]
        )
    )


# Each kind of mutation, and its share.
MUTATIONS = {changed_entry: 60, changed_json: 15, changed_bytes: 15, large_claim: 7, swollen: 3}
