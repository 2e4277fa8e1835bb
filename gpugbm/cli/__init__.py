"""The `gpugbm` command. app.py lists the subcommands, each of which has its own file."""

import sys


def main() -> None:
    from gpugbm.cli.app import run  # on demand: the benchmarks use this package without Typer

    sys.exit(run(sys.argv[1:]))
