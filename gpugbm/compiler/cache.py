"""Compiled kernels on disk, so that a machine compiles each of them once."""

import hashlib
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs


@dataclass
class Compilations:
    """What this process has had to compile."""

    count: int = 0
    seconds: float = 0.0


compilations = Compilations()

# LLVM's context is not thread-safe. A fork waits for the lock, or the child could never take it.
compiler_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )


@cache
def _source_digest() -> str:
    """A kernel inlines functions from many files, so all that hold any are part of every key."""
    digest = hashlib.sha256(f"{version('numba')} {version('llvmlite')}".encode())
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        if path.relative_to(package).parts[0] not in ("cli", "estimators", "formats", "plots"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def cache_folder() -> Path:
    root = os.environ.get("GPUGBM_CACHE_DIR") or platformdirs.user_cache_dir("gpugbm")
    return Path(root) / _source_digest()


def _path(key: str) -> Path:
    return cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]


def recall(key: str) -> bytes | None:
    """What was stored under `key`. zlib's checksum turns a damaged file into a miss."""
    try:
        return zlib.decompress(_path(key).read_bytes())
    except (OSError, zlib.error):
        return None


def remember(key: str, content: bytes) -> None:
    """Store `content` atomically. Where nothing is writable, the next process works it out anew."""
    path = _path(key)
    partial = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(zlib.compress(content))
        partial.replace(path)


def compiled(key: str, build: Callable[[], bytes]) -> bytes:
    """The code stored under `key`, built first if need be."""
    with compiler_lock:
        code = recall(key)
        if code is None:
            if compilations.count == 0:
                print("gpugbm: compiling kernels for this machine (done once)", file=sys.stderr)
            start = time.perf_counter()
            code = build()
            compilations.count += 1
            compilations.seconds += time.perf_counter() - start
            remember(key, code)
        return code
