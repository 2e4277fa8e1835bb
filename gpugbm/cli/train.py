"""`gpugbm train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from gpugbm.cli import options
from gpugbm.cli.text import listed
from gpugbm.estimators import GBMClassifier, GBMRegressor


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


def _names(meaning: str) -> Any:
    return Option(metavar="NAMES", help=f"{meaning} Repeat it, or use commas.")


def _name_constrained_columns(values: dict[str, Any], file: Any) -> None:
    """Replace names as they were typed by the file's own."""
    if signs := values.get("monotone_constraints"):
        values["monotone_constraints"] = {
            file.names[file.position(name, "--monotone-constraints")]: sign
            for name, sign in signs.items()
        }
    if groups := values.get("interaction_constraints"):
        values["interaction_constraints"] = [
            [file.names[index] for index in file.positions(group, "--interaction-constraints")]
            for group in groups
        ]


@options.with_parameters()
def train(
    data: options.Data,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path, Option(metavar="MODEL", help="Where to save the model.")],
    task: Annotated[Task | None, Option(help="Inferred from the target if not given.")] = None,
    ignore: Annotated[list[str] | None, _names("Columns to leave out.")] = None,
    numeric: Annotated[list[str] | None, _names("Columns in which 007 is the number 7.")] = None,
    weight: options.Weight = None,
    offset: options.Offset = None,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows with the same value are held out together.")
    ] = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    **parameters: Any,
) -> None:
    """Fit a model to a table, save it and print a held-out score."""
    from gpugbm.cli import report
    from gpugbm.cli.cells import Spelling
    from gpugbm.cli.datafile import open_data
    from gpugbm.cli.examples import ExampleReader, Roles
    from gpugbm.cli.scores import check_metrics

    values = options.parameter_values(parameters)
    if "objective" in values:
        implied = Task.classification if values["objective"] == "log_loss" else Task.regression
        if task not in (None, implied):
            raise BadParameter(f"it is for --task {implied}", param_hint="'--objective'")
        task = implied
    options.check_output(out, data)
    spelling = Spelling(decimal and decimal.value, missing or [], date_format or [])
    with open_data(data, separator, encoding, [target]) as file:
        roles = Roles(
            file.position(target, "--target"),
            None if weight is None else file.position(weight, "--weight"),
            None if groups is None else file.position(groups, "--groups"),
            None if offset is None else file.position(offset, "--offset"),
            file.positions(ignore, "--ignore"),
            file.positions(values.get("categorical_features"), "--categorical-features"),
            file.positions(numeric, "--numeric"),
        )
        target = file.names[roles.target]
        if roles.categorical:
            values["categorical_features"] = [file.names[index] for index in roles.categorical]
        _name_constrained_columns(values, file)
        reader = ExampleReader(file, roles, spelling)
        examples, chosen, reason = reader.read(task and task.value)
    if (decimal or missing) and not reader.has_read_text:
        raise BadParameter("--decimal and --missing are for text, and Parquet keeps its types")
    if date_format and not reader.inference.date_formats:
        raise BadParameter("no column of text has such dates", param_hint="'--date-format'")
    kind = GBMClassifier if chosen == Task.classification else GBMRegressor
    if foreign := sorted(values.keys() - kind().get_params().keys()):
        raise BadParameter(
            f"it is not for --task {chosen}", param_hint=repr(options.flag(foreign[0]))
        )

    model = kind(**values)
    check_metrics(model, model.eval_metric)
    model.fit(
        examples.features,
        examples.targets,
        examples.weights,
        groups=examples.groups,
        offset=examples.offsets,
    )
    model.file_settings_ = {
        "target": target,
        "offset": None if roles.offset is None else file.names[roles.offset],
        "separator": file.separator,
        "decimal": reader.spelling.decimal,
        "missing": spelling.missing,
        "date_formats": reader.inference.date_formats,
    }
    model.save(out)

    print(f"Task: {chosen}" + (f", as {target!r} {reason} (--task overrides)" if reason else ""))
    if isinstance(model, GBMClassifier):
        print(f"Classes: {listed(model.classes_.tolist())}")
    print(f"Fitted to {len(examples.targets):,} rows on {model.device_}, with these columns:")
    print(report.columns_report(model), report.recipe_report(model), sep="\n\n", flush=True)
    print("", report.score_report(model, examples), "", f"Saved {out}", sep="\n")
