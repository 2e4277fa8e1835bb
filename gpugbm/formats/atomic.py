"""Writing a file so that readers see the old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds, and else is removed."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:  # a pipe or a device must not be renamed over
            yield file
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".gpugbm-{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb") as file:  # unlike tempfile's, its permissions follow the umask
            with suppress(OSError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.filename == str(partial):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
