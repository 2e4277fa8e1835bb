"""A command's options, generated from records of options and from the estimators' parameters."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import Field, fields, is_dataclass
from typing import Annotated, Any

from typer import Option

from gpugbm.cli.options import flag, wrong_option
from gpugbm.cli.tasks import TASK_OF_OBJECTIVE
from gpugbm.params import AUTO, ClassifierParameters, RankerParameters, RegressorParameters

_ALL = (*fields(ClassifierParameters), *fields(RegressorParameters), *fields(RankerParameters))
_PARAMETERS = {one.name: one for one in _ALL if one.metadata["kind"]}
_OBJECTIVES = f"one of {', '.join(TASK_OF_OBJECTIVE)}"
_MEANINGS = {"objective": f"The loss, which sets the task: {_OBJECTIVES}."}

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


def _value(name: str, text: Any) -> Any:
    """Lists of columns stay as they were typed."""
    if name == "objective":
        if text not in TASK_OF_OBJECTIVE:
            raise wrong_option(name, f"{text!r} is not {_OBJECTIVES}")
        return text
    about = _PARAMETERS[name].metadata
    try:
        value = text if text == AUTO else _LIST_READERS.get(name, about["kind"])(text)
    except ValueError:
        value = text
    if not about["accepts"](value):
        allowed = about["allowed"].removeprefix("None or ").partition(" or a dict")[0]
        raise wrong_option(name, f"{text!r} is not {allowed}")
    return value


def with_options(*names: str, without: Sequence[str] = (), **meanings: str) -> Callable[[Any], Any]:
    """Spreads each of a command's dataclass arguments into an option for each field.

    Its last argument, `values`, gets the parameters that the user gave: any of `names` and
    `meanings`, or else any at all. `meanings` are for those whose help differs from training's.
    """

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        records: dict[str, Any] = {
            one.name: one.annotation for one in own if is_dataclass(one.annotation)
        }
        chosen = [*meanings, *names] or list(_PARAMETERS)
        spread: list[inspect.Parameter] = []
        for one in own:
            record = records.get(one.name)
            spread += inspect.signature(record).parameters.values() if record else [one]
        spread += [_option(_PARAMETERS[name], (_MEANINGS | meanings).get(name)) for name in chosen]
        shown = [one.replace(kind=one.KEYWORD_ONLY) for one in spread if one.name not in without]

        def call(**given: Any) -> None:
            for name, record in records.items():
                given[name] = record(*(given.pop(one.name, None) for one in fields(record)))
            texts = {name: given.pop(name, None) for name in chosen}
            values = {name: _value(name, text) for name, text in texts.items() if text is not None}
            command(**given, values=values)

        call.__name__, call.__doc__ = command.__name__, command.__doc__
        call.__annotations__ = {one.name: one.annotation for one in shown}
        vars(call)["__signature__"] = inspect.Signature(shown)
        return call

    return decorate
