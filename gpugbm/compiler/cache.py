"""Compiled kernels on disk, so that a machine compiles each of them once."""

import hashlib
import os
import sys
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs

from gpugbm.compiler.workers import run_to_its_end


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
    """What was stored under `key`. A damaged file, or that of another key, is a miss."""
    path = _path(key)
    try:
        name, _, content = zlib.decompress(path.read_bytes()).partition(b"\n")
    except (OSError, zlib.error):
        return None
    return content if name == path.name.encode() else None


def remember(key: str, content: bytes) -> None:
    """Store `content` atomically. Where nothing is writable, the next process works it out anew."""
    path = _path(key)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")  # containers may share process numbers
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(zlib.compress(path.name.encode() + b"\n" + content))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _built_once(key: str, build: Callable[[], bytes]) -> bytes:
    with compiler_lock:
        code = recall(key)  # another thread may have built it meanwhile
        if code is None:
            if compilations.count == 0:
                print("gpugbm: compiling kernels for this machine (done once)", file=sys.stderr)
            start = time.perf_counter()
            code = build()
            compilations.count += 1
            compilations.seconds += time.perf_counter() - start
            remember(key, code)
        return code


def compiled(key: str, build: Callable[[], bytes]) -> bytes:
    """The code stored under `key`, built first if need be. Call it without `compiler_lock`.

    A build that was stopped half way would leave Numba's registries unfit for the next.
    """
    return recall(key) or run_to_its_end(lambda: _built_once(key, build))
