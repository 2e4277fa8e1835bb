"""A file's payload, expanded only as far as its size on disk can account for."""

import zlib

import numpy as np

# At its fastest level, which `save` uses, zlib spends at least 9 bits on 258 bytes: 229 to 1.
_MOST_EXPANSION, _FREE_BYTES = 256, 16 << 20
# A list takes far more memory than its text. A model has at most about 3 for a byte of its file.
_MOST_OBJECTS_A_BYTE, _FREE_OBJECTS = 8, 2**18
_STEP = 4096  # compressed bytes: at most 4 MiB once expanded


def _count_objects(line: bytes | bytearray) -> int:
    """The lists and objects in some JSON."""
    text = np.frombuffer(line.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside = text[~np.logical_xor.accumulate(text == ord('"'))]
    return sum(int(np.count_nonzero(outside == mark)) for mark in b"[{")


def inflated(payload: bytes) -> tuple[bytearray, memoryview]:
    """The line of JSON, and the heap."""
    stream, content = zlib.decompressobj(), bytearray()
    most_bytes = max(_MOST_EXPANSION * len(payload), _FREE_BYTES)
    for start in range(0, len(payload), _STEP):
        content += stream.decompress(payload[start : start + _STEP])
        if len(content) > most_bytes:
            raise ValueError(f"it expands to over {_MOST_EXPANSION} times its size")
        if stream.unused_data:
            raise ValueError("it has bytes after its end")
    if not stream.eof or (end := content.find(b"\n")) < 0:
        raise ValueError("its content is incomplete")
    line, most_objects = content[:end], _MOST_OBJECTS_A_BYTE * len(payload) + _FREE_OBJECTS
    if end > most_objects and _count_objects(line) > most_objects:
        raise ValueError("it has more lists than a model of its size")
    return line, memoryview(content)[end + 1 :]
