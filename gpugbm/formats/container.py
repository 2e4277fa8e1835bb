"""The envelope of a model file: magic, version, checksum and a compressed payload."""

import hashlib
import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpugbm.formats.atomic import replacing
from gpugbm.formats.inflating import inflated
from gpugbm.formats.values import Heap, decode, encode

MAGIC = b"\x89GPUGBM\n"
VERSION = 1

# Every version keeps this header, so that a newer file can be told from a damaged one.
_HEADER = struct.Struct("<8sI32s")
_FASTEST = 1  # `inflated` refuses the ratios that higher levels can reach

# What content of the wrong form raises, when it is nevertheless under a right checksum.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, zlib.error)


class ModelFileError(ValueError):
    """A file that cannot be loaded as a model."""


@contextmanager
def blaming(path: str | os.PathLike[str], kind: str = "model") -> Iterator[None]:
    """What malformed content raises in the block becomes an error that names the file."""
    try:
        yield
    except ModelFileError:
        raise
    except (*_MALFORMED, RecursionError) as error:
        fault = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{path} is not a valid {kind}: {fault}") from error


def _checksum(version: int, payload: bytes) -> bytes:
    digest = hashlib.sha256(MAGIC + struct.pack("<I", version))
    digest.update(payload)
    return digest.digest()


def write_entries(path: str | os.PathLike[str], entries: dict[str, Any]) -> None:
    heap, stored = bytearray(), {}
    for name, value in entries.items():
        try:
            stored[name] = encode(value, heap)
        except TypeError as error:
            raise TypeError(f"cannot save the model's {name}: {error}") from None
    text = json.dumps(stored, allow_nan=False, separators=(",", ":"))
    payload = zlib.compress(text.encode("ascii") + b"\n" + heap, _FASTEST)
    with replacing(path) as file:
        file.write(_HEADER.pack(MAGIC, VERSION, _checksum(VERSION, payload)))
        file.write(payload)


def _checked_payload(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        header = file.read(_HEADER.size)
        if not header:
            raise ModelFileError(f"{path} is empty, so it is not a gpugbm model file")
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise ModelFileError(f"{path} is not a gpugbm model file")
        payload = file.read()
    _, version, checksum = _HEADER.unpack(header.ljust(_HEADER.size))
    if checksum != _checksum(version, payload):
        raise ModelFileError(f"{path} is cut short or damaged: its checksum does not match")
    if version != VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, and this release reads version {VERSION}: "
            "upgrade to a newer gpugbm"
        )
    return payload


def read_entries(path: str | os.PathLike[str]) -> dict[str, Any]:
    with blaming(path):
        line, content = inflated(_checked_payload(path))
        heap, stored = Heap(content), json.loads(line.decode("ascii"))
        entries = {name: decode(value, heap) for name, value in stored.items()}
        heap.check_all_used()
    return entries
