"""From the options and the file of `train` or `cv` to an estimator and its rows."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from typer import BadParameter

from gpugbm.cli import tasks
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.examples import Examples, read_examples
from gpugbm.cli.features import Marks, check_marks, model_features, new_features
from gpugbm.cli.options import FileOptions, wrong_option
from gpugbm.cli.roles import Roles
from gpugbm.cli.scores import check_metrics, planned_objective
from gpugbm.cli.targets import model_targets, new_targets
from gpugbm.cli.text import listed
from gpugbm.estimators.persistence import Estimator


class Lesson(NamedTuple):
    model: Estimator  # not fitted
    examples: Examples
    task_line: str
    file_settings: dict[str, Any]


def _with_own_names(values: dict[str, Any], file: DataFile) -> dict[str, Any]:
    """The file's own names, in place of those that were typed."""
    named: dict[str, Any] = {}
    if names := values.get("categorical_features"):
        named["categorical_features"] = file.own_names(names, "--categorical-features")
    if signs := values.get("monotone_constraints"):
        named["monotone_constraints"] = {
            file.own_name(name, "--monotone-constraints"): sign for name, sign in signs.items()
        }
    if groups := values.get("interaction_constraints"):
        named["interaction_constraints"] = [
            file.own_names(group, "--interaction-constraints") for group in groups
        ]
    return values | named


def read_lesson(
    data: Path,
    roles: Roles,
    choices: tasks.Choices,
    written: FileOptions,
    values: dict[str, Any],
    earlier: Estimator | None = None,
) -> Lesson:
    roles = roles if earlier is None else roles.or_remembered(earlier)
    if not roles.target:
        raise wrong_option("target", "name the column to predict")
    with written.open(data, roles.header_names) as file:
        roles, values = roles.located(file), _with_own_names(values, file)
        marks = Marks(
            file.own_names(choices.ignore, "--ignore"),
            values.get("categorical_features", []),
            file.own_names(choices.numeric, "--numeric"),
        )
        if earlier is not None:
            values = tasks.continued_values(earlier, choices.task, values)
        task = tasks.stated_task(choices.task, values.get("objective"), roles)
        tasks.check_roles(roles, task, values.get("objective"))
        check_marks(roles, marks)
        if earlier is None:
            features, columns, formats = new_features(file, written.spelling, roles, marks)
            targets = new_targets(columns, roles, task)
        else:
            tasks.check_target_count(roles, earlier)
            features, columns, formats = model_features(
                earlier, file, written.spelling, roles, marks
            )
            targets = model_targets(columns, roles, earlier)
    model = tasks.make_estimator(targets.task, values, len(roles.targets))
    planned = planned_objective(model, len(roles.targets))
    check_metrics(planned, model.eval_metric)
    examples = read_examples(features, targets, columns, roles, planned)
    if earlier is None and (written.decimal or written.missing) and not columns.has_read_text:
        raise BadParameter("--decimal and --missing are for text, and Parquet keeps its types")
    if written.date_format and not formats:
        raise wrong_option("date_format", "no column of text has such dates")
    why = f", as {listed(roles.targets)} {targets.reason} (--task overrides)"
    settings = asdict(roles) | {
        "separator": file.separator,
        "decimal": columns.spelling.decimal,
        "missing": columns.spelling.missing,
        "date_formats": formats,
    }
    return Lesson(model, examples, f"Task: {targets.task}{why if targets.reason else ''}", settings)
