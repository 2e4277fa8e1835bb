"""Arguments and options that the commands on tables share."""

import codecs
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from gpugbm.cli.cells import Spelling
from gpugbm.devices import Job, backend_for_fit
from gpugbm.estimators.persistence import Estimator, load_as
from gpugbm.params import AUTO, check_parameters

if TYPE_CHECKING:
    from gpugbm.cli.datafile import DataFile


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def wrong_option(name: str, reason: str) -> BadParameter:
    return BadParameter(reason, param_hint=repr(flag(name)))


def column_option(meaning: str) -> Any:
    return Option(metavar="COLUMN", help=meaning)


def names_option(meaning: str) -> Any:
    return Option(metavar="NAMES", help=f"{meaning} Repeat it, or use commas.")


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


def _known_encoding(name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError as error:
        raise BadParameter(str(error)) from None


Model = Annotated[
    Path, Argument(metavar="MODEL", exists=True, dir_okay=False, help="A saved model.")
]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA", exists=True, help="CSV or TSV, perhaps gzipped; Parquet, or a folder of it."
    ),
]


@dataclass(frozen=True)
class FileOptions:
    """How DATA is written."""

    separator: Annotated[
        str | None,
        Option(metavar="TEXT", help='The character between fields, or "tab", if it is not found.'),
    ] = None
    encoding: Annotated[
        str | None,
        Option(metavar="NAME", callback=_known_encoding, help="Of a text file that is not UTF-8."),
    ] = None
    decimal: Annotated[
        DecimalMark | None,
        Option(help="Numbers are written like 1,234.5 (point) or like 1.234,5 (comma)."),
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="A text that stands for a missing value. May be repeated."),
    ] = None
    date_format: Annotated[
        list[str] | None,
        Option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y. May be repeated."),
    ] = None

    @property
    def spelling(self) -> Spelling:
        decimal = self.decimal and self.decimal.value
        return Spelling(decimal, self.missing or [], self.date_format or [])

    def open(self, path: Path, wanted: list[str]) -> AbstractContextManager["DataFile"]:
        from gpugbm.cli.datafile import open_data

        return open_data(path, self.separator, self.encoding, wanted)


PREDICTION_DEVICE = 'Where to predict: "auto" (the default), "cpu", "cuda" or "cuda:<index>".'


def model_for_prediction(
    path: Path, values: dict[str, Any], load: Callable[[Path], Estimator] = load_as
) -> Estimator:
    """The device and the threads of training say nothing of this machine, so they are reset."""
    model = load(path)
    vars(model).update({"device": AUTO, "n_jobs": None} | values)
    check_parameters(model)
    if model.device.startswith("cuda"):
        backend_for_fit(model, None, Job(1, 1, 1, 1, 1))  # raises, where prediction would fall back
    return model


def check_output(out: Path, *inputs: Path, option: str = "out") -> None:
    """Before the work starts, so that a long run is not lost to a typing mistake."""
    if out.is_dir():
        raise wrong_option(option, f"{out} is a folder")
    if out.is_file() and any(map(out.samefile, inputs)):
        raise wrong_option(option, f"{out} is an input, and would be overwritten")
    if any(one.is_dir() and out.resolve().is_relative_to(one.resolve()) for one in inputs):
        raise wrong_option(option, f"{out} is in the folder of data, and would be read as data")
    if not out.exists() and not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise wrong_option(option, f"{out.parent} is not a writable folder")
