"""Results as text."""

import sys
from collections.abc import Sequence
from functools import cache


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """A Markdown table that also lines up on a terminal. The first row is the header.

    The columns after the first `text_columns` hold numbers, and are aligned to the right.
    """
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = [
        "-" * (width - 1) + ("-" if column < text_columns else ":")
        for column, width in enumerate(widths)
    ]

    def line(cells: Sequence[str]) -> str:
        padded = (
            cell.ljust(widths[column]) if column < text_columns else cell.rjust(widths[column])
            for column, cell in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [rows[0], rule, *rows[1:]]))


def listed(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


@cache
def note(message: str) -> None:
    """Tell the user of a decision, apart from the results: once, however often a file is read."""
    print(f"gpugbm: {message}", file=sys.stderr)
