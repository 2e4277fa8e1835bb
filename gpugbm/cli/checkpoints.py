"""The checkpoint files of `gpugbm train`, which may fit twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpugbm.cli.options import check_output, wrong_option
from gpugbm.formats.checkpoint import CheckpointFile


def _check(path: Path, out: Path, inputs: list[Path]) -> None:
    """It will be removed, so it must be nothing else."""
    check_output(path, *inputs, option="checkpoint")
    if path.resolve() == out.resolve():
        raise wrong_option("checkpoint", f"{path} is also --out")
    if path.exists() and not path.is_file():
        raise wrong_option("checkpoint", f"{path} is not a plain file")
    CheckpointFile(path).read()


@contextmanager
def checkpoints(
    path: Path | None, out: Path, inputs: list[Path]
) -> Iterator[tuple[Path | None, Path | None]]:
    """The model's file, and that of the fit for the score. They go if the block succeeds."""
    if path is None:
        yield None, None
        return
    second = Path(f"{path}.score")
    for one in (path, second):
        _check(one, out, inputs)
    if not path.exists():  # the user has deleted it, to start afresh
        second.resolve().unlink(missing_ok=True)
    yield path, second
    for one in (path, second):
        one.resolve().unlink(missing_ok=True)
