"""Arguments and options that `train`, `predict` and `evaluate` share."""

import codecs
import inspect
import os
from collections.abc import Callable
from dataclasses import Field, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from gpugbm.devices import Job, backend_for_fit
from gpugbm.estimators import GBMClassifier, GBMRegressor, load
from gpugbm.params import AUTO, ClassifierParameters, RegressorParameters, check_parameters

_ALL = (*fields(ClassifierParameters), *fields(RegressorParameters))
_PARAMETERS = {one.name: one for one in _ALL if one.metadata["kind"]}


# Lists that are not of names: how they are shown in the help, and read.
_LISTS = {
    "quantile": ("LEVELS", "Repeat it, or use commas."),
    "monotone_constraints": ("NAME=SIGN", "Repeat it, or use commas: age=1,price=-1."),
    "interaction_constraints": ("NAMES", "Repeat it for each group, with commas within one."),
}
_LIST_READERS: dict[str, Callable[[list[str]], Any]] = {
    "eval_metric": lambda texts: ",".join(texts).split(","),
    "quantile": lambda texts: [float(level) for level in ",".join(texts).split(",")],
    "monotone_constraints": lambda texts: {
        name: int(sign) for name, sign in (one.rsplit("=", 1) for one in ",".join(texts).split(","))
    },
    "interaction_constraints": lambda texts: [[text] for text in texts],
}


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
        metavar="DATA", exists=True, dir_okay=False, help="CSV or TSV, perhaps gzipped, or Parquet."
    ),
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="The column of row weights.")]
Offset = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column to add to the raw scores, such as log exposure."),
]
Separator = Annotated[
    str | None,
    Option(metavar="TEXT", help='The character between fields, or "tab", if it is not found.'),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", callback=_known_encoding, help="Of a text file that is not UTF-8."),
]
Decimal = Annotated[
    DecimalMark | None,
    Option(help="Numbers are written like 1,234.5 (point) or like 1.234,5 (comma)."),
]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A text that stands for a missing value. May be repeated."),
]
DateFormat = Annotated[
    list[str] | None,
    Option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y. May be repeated."),
]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _option(parameter: Field, meaning: str | None) -> inspect.Parameter:
    about, default = parameter.metadata, parameter.default
    text = meaning or about["help"]
    kind: Any
    if about["kind"] is list:
        metavar, advice = _LISTS.get(parameter.name, ("NAMES", "Repeat it, or use commas."))
        kind, text = list[str] | None, f"{text} {advice}"
    else:
        kind, metavar = str | None, {int: "INTEGER", float: "NUMBER", str: "TEXT"}[about["kind"]]
    text += "" if default is None or meaning else f" Default: {default}."
    annotation: Any = Annotated[kind, Option(flag(parameter.name), metavar=metavar, help=text)]
    return inspect.Parameter(
        parameter.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def with_parameters(*names: str, **meanings: str) -> Callable[[Any], Any]:
    """Gives a command's `**` an option for each of these parameters, or else for all of them.

    `meanings` adds parameters whose help differs from that of training.
    """

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        chosen = [*meanings, *names] or _PARAMETERS
        added = [_option(_PARAMETERS[name], meanings.get(name)) for name in chosen]
        command.__signature__ = inspect.Signature([*own, *added])
        command.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
        return command

    return decorate


def parameter_values(options: dict[str, Any]) -> dict[str, Any]:
    """The parameters that the user gave, checked. Lists stay as they were typed."""
    values = {}
    for name, text in options.items():
        if text is None:
            continue
        about = _PARAMETERS[name].metadata
        try:
            values[name] = text if text == AUTO else _LIST_READERS.get(name, about["kind"])(text)
        except ValueError:
            values[name] = text
        if not (about["accepts"](values[name]) or (name, text) == ("objective", "log_loss")):
            allowed = about["allowed"].removeprefix("None or ").partition(" or a dict")[0]
            raise BadParameter(f"{text!r} is not {allowed}", param_hint=f"'{flag(name)}'")
    return values


PREDICTION_DEVICE = 'Where to predict: "auto" (the default), "cpu", "cuda" or "cuda:<index>".'


def model_for_prediction(path: Path, values: dict[str, Any]) -> GBMRegressor | GBMClassifier:
    """The device and the threads of training say nothing of this machine, so they are reset."""
    model = load(path).set_params(**{"device": AUTO, "n_jobs": None} | values)
    check_parameters(model)
    if model.device.startswith("cuda"):
        backend_for_fit(model, None, Job(1, 1, 1, 1, 1))  # raises, where prediction would fall back
    return model


def check_output(out: Path, *inputs: Path) -> None:
    """Before the work starts, so that a long run is not lost to a typing mistake."""
    if out.is_dir():
        raise BadParameter(f"{out} is a folder", param_hint="'--out'")
    if out.is_file() and any(map(out.samefile, inputs)):
        raise BadParameter(f"{out} is an input, and would be overwritten", param_hint="'--out'")
    if not out.exists() and not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise BadParameter(f"{out.parent} is not a writable folder", param_hint="'--out'")
