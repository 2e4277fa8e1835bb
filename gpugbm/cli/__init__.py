"""The `gpugbm` command. app.py lists the subcommands, each of which has its own file."""

import gc
import sys
from importlib import import_module


class _WithoutPandas:
    """Arrow and DuckDB import pandas if they find it, only to ask whether a value is of it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the gpugbm command does without pandas", name=name)


def main() -> None:
    """For a process of its own: `app.run` is for a caller that lives on."""
    sys.meta_path.insert(0, _WithoutPandas())
    gc.disable()  # imports make many objects, and little garbage
    import_module("gpugbm.cli.options")  # with most of what any command needs
    from gpugbm.cli.app import run  # on demand: the benchmarks use this package without Typer

    gc.freeze()
    gc.enable()
    status = run(sys.argv[1:])
    gc.freeze()  # or the interpreter's last collections would go through every module
    sys.exit(status)
