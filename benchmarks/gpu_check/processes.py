"""Running a stage as a process of its own, so that a crash or a hang ends only that stage."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from typing import Any

from benchmarks.files import CHECKOUT

KEPT_CHARACTERS = 6000
GRACE_SECONDS = 2


def _stop(process: subprocess.Popen) -> None:
    """Interrupt first, which lets pytest report what it has seen. Then end the whole group."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGINT)
        process.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _abridged(text: str) -> str:
    """The sanitizer's first finding is at the start, and pytest's summary at the end."""
    half = KEPT_CHARACTERS // 2
    return text if len(text) <= KEPT_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"


def run_within(command: list[str], seconds: float) -> dict[str, Any]:
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(
                command, cwd=CHECKOUT, stdout=log, stderr=log, start_new_session=True
            )
        except OSError as error:
            return {"status": "failed", "command": command, "output": str(error)}
        try:
            status = "failed" if process.wait(max(seconds - GRACE_SECONDS, 0)) else "passed"
        except subprocess.TimeoutExpired:
            status = "out of time"
        finally:
            if process.poll() is None:
                _stop(process)
        log.seek(0)
        return {
            "status": status,
            "command": command,
            "exit_status": process.returncode,
            "seconds": round(time.monotonic() - start, 1),
            "output": _abridged(log.read()),
        }
