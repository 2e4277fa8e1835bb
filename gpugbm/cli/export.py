"""`gpugbm export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from gpugbm.cli import options
from gpugbm.estimators.persistence import load_as
from gpugbm.formats.atomic import replacing


class Format(StrEnum):
    onnx = "onnx"
    treelite = "treelite"


_BY_SUFFIX = {".onnx": Format.onnx, ".tl": Format.treelite, ".treelite": Format.treelite}


def export(
    model: options.Model,
    *,
    out: Annotated[Path, Option(metavar="FILE", help="Write this .onnx or .tl file.")],
    format: Annotated[Format | None, Option(help="If the file's name does not say.")] = None,
    raw: Annotated[bool, Option("--raw", help="Make Treelite give raw scores.")] = False,
) -> None:
    """Convert a model for ONNX Runtime or Treelite."""
    if (format := format or _BY_SUFFIX.get(out.suffix.lower())) is None:
        raise options.wrong_option("out", "end it in .onnx or .tl, or give --format")
    if raw and format == Format.onnx:
        raise options.wrong_option("raw", "an ONNX model always has the output 'scores'")
    options.check_output(out, model)
    if format == Format.onnx:
        content = load_as(model).to_onnx().SerializeToString()
    else:
        content = load_as(model).to_treelite(raw=raw).serialize_bytes()
    with replacing(out) as file:
        file.write(content)
