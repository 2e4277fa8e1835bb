"""This process's peak resident memory. It needs Linux and glibc, and is None elsewhere."""

import ctypes
import mmap
import platform
import re
from pathlib import Path

MEASURABLE = platform.libc_ver()[0] == "glibc" and Path("/proc/self/clear_refs").exists()
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def peak_bytes() -> int | None:
    """getrusage would not do: its peak cannot be reset, and starts from the parent's."""
    if not MEASURABLE:
        return None
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def _forget_huge_pages(libc: ctypes.CDLL) -> None:
    """NumPy's request for them outlives its array, and rounds up whatever lies there next."""
    if not HUGE_PAGES.exists() or "[madvise]" not in HUGE_PAGES.read_text():
        return
    heap = re.findall(r"^(\w+)-(\w+) .*\[heap\]$", Path("/proc/self/maps").read_text(), re.M)
    for start, end in ((int(start, 16), int(end, 16)) for start, end in heap):
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_NOHUGEPAGE)


def reset_peak() -> int | None:
    """Returns the new peak. Freed memory goes back first, or reusing it would not count."""
    if MEASURABLE:
        libc = ctypes.CDLL(None)
        _forget_huge_pages(libc)
        libc.malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()
