"""The subcommands, and how a failure reaches the user."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from gpugbm import __version__
from gpugbm.cli.bench import bench
from gpugbm.cli.cv import cv
from gpugbm.cli.demo import demo
from gpugbm.cli.devices import devices
from gpugbm.cli.evaluate import evaluate
from gpugbm.cli.export import export
from gpugbm.cli.predict import predict
from gpugbm.cli.report import report
from gpugbm.cli.text import note
from gpugbm.cli.train import train

app = typer.Typer(add_completion=False, rich_markup_mode=None)
for command in (train, predict, evaluate, cv, report, export, demo, bench, devices):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gpugbm {__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Gradient-boosted trees that give the same model on a GPU and a CPU."""
    if context.invoked_subcommand is None:
        print(context.get_help())


def _describe(error: Exception) -> str:
    if hasattr(error, "format_message"):  # a usage error; its class differs among Typer's versions
        return error.format_message()
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, ValueError | OSError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status. A failure is one line on standard error."""
    note.cache_clear()
    try:
        status = typer.main.get_command(app).main(arguments, "gpugbm", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # Typer ends as quietly if the pipe closes before the flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        print("gpugbm: error:", *_describe(error).split(), file=sys.stderr)
        return getattr(error, "exit_code", 1)
