"""The subcommands, and how a failure reaches the user."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer

from gpugbm import __version__
from gpugbm.cli.text import note

COMMANDS = "train", "predict", "evaluate", "cv", "report", "export", "demo", "bench", "devices"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gpugbm {__version__}")
        raise typer.Exit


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


def _program(arguments: Sequence[str]) -> Any:
    """With only the command that is named, if one is: the others take time to import and build."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_root)
    for name in {*arguments[:1]} & {*COMMANDS} or COMMANDS:
        app.command()(getattr(import_module(f"gpugbm.cli.{name}"), name))
    return typer.main.get_command(app)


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
        status = _program(arguments).main(arguments, "gpugbm", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:  # Typer ends as quietly if the pipe closes before the flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        print("gpugbm: error:", *_describe(error).split(), file=sys.stderr)
        return getattr(error, "exit_code", 1)
