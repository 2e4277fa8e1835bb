"""Which estimator the options ask for, and which of them go together."""

from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Annotated, Any, TypeGuard

import numpy as np
from typer import Option

from gpugbm.cli.options import flag, names_option, wrong_option
from gpugbm.cli.roles import Roles, file_settings
from gpugbm.estimators.classifier import Classifier
from gpugbm.estimators.persistence import Estimator
from gpugbm.estimators.ranker import Ranker
from gpugbm.estimators.regressor import Regressor
from gpugbm.params import (
    CUSTOM,
    QUANTITY_OBJECTIVES,
    RANKING_OBJECTIVES,
    SURVIVAL_OBJECTIVES,
    check_combination,
    check_parameters,
)


class Task(StrEnum):
    classification = "classification"
    regression = "regression"
    ranking = "ranking"


@dataclass(frozen=True)
class Choices:
    """Options that overrule what training would infer."""

    task: Annotated[Task | None, Option(help="Inferred from the target if not given.")] = None
    ignore: Annotated[list[str] | None, names_option("Columns to leave out.")] = None
    numeric: Annotated[list[str] | None, names_option("Columns in which 007 is the number 7.")] = (
        None
    )


_ESTIMATORS: dict[Task, type[Estimator]] = {
    Task.classification: Classifier,
    Task.regression: Regressor,
    Task.ranking: Ranker,
}
TASK_OF_OBJECTIVE = {
    "log_loss": Task.classification,
    **dict.fromkeys(QUANTITY_OBJECTIVES + SURVIVAL_OBJECTIVES, Task.regression),
    **dict.fromkeys(RANKING_OBJECTIVES, Task.ranking),
}
# They describe one run, so a continued model does not pass them on.
_OF_ONE_RUN = "n_estimators", "early_stopping_rounds", "validation_fraction", "device", "n_jobs"


def task_of(model: Estimator) -> Task:
    return next(task for task, kind in _ESTIMATORS.items() if isinstance(model, kind))


def has_classes(model: Estimator) -> TypeGuard[Classifier]:
    """Whether each row has one of `classes_`, unlike with several labels."""
    return isinstance(model, Classifier) and model.n_targets_ == 1


def stated_task(task: Task | None, objective: str | None, roles: Roles) -> Task | None:
    """None leaves it to the target's values."""
    implied = TASK_OF_OBJECTIVE.get(objective or "")
    if task and implied and task != implied:
        raise wrong_option("objective", f"{objective} is for --task {implied}")
    return task or implied or (Task.ranking if roles.qid else None)


def check_roles(roles: Roles, task: Task | None, objective: str | None) -> None:
    if roles.qid and task != Task.ranking:
        raise wrong_option("qid", f"it is for ranking, not {task}")
    if task == Task.ranking and not roles.qid:
        raise wrong_option("qid", "ranking needs the column of queries")
    if roles.event and roles.upper:
        raise wrong_option("upper", "give it or --event, not both")
    is_survival = objective in SURVIVAL_OBJECTIVES
    if (roles.event or roles.upper) and not is_survival:
        raise wrong_option("event" if roles.event else "upper", "it is for --objective cox or aft")
    if len(roles.targets) > 1 and (is_survival or roles.qid):
        advice = "a time, with --event or --upper" if is_survival else "a relevance"
        raise wrong_option("target", f"{objective or task} takes one column: {advice}")


def check_target_count(roles: Roles, model: Estimator) -> None:
    if (count := len(roles.targets)) != model.n_targets_:
        reason = f"the model has {model.n_targets_} column(s) of true values, and it names {count}"
        raise wrong_option("target", reason)
    own = vars(model).get("target_names_") or file_settings(model).get("target", [])
    if own != roles.targets and sorted(own) == sorted(roles.targets):
        raise wrong_option("target", f"the model has them in the order {', '.join(own)}")


def continued_values(
    earlier: Estimator, task: Task | None, values: dict[str, Any]
) -> dict[str, Any]:
    """`values`, and the earlier model's parameters for the rest. The objective cannot change."""
    if earlier.objective_ == CUSTOM:
        raise wrong_option("init_model", "its objective is a function, which only Python can give")
    if not isinstance(values.get("n_estimators"), int):
        raise wrong_option("n_estimators", "--init-model needs the number of rounds to add")
    if task not in (None, task_of(earlier)):
        raise wrong_option("task", f"--init-model is for {task_of(earlier)}")
    fixed = {"objective": earlier.objective_} | earlier.objective_settings_
    for name in fixed.keys() & values.keys():
        if not np.array_equal(np.ravel(values[name]), np.ravel(fixed[name])):
            raise wrong_option(name, f"--init-model has {fixed[name]}")
    own = {
        one.name: getattr(earlier, one.name)
        for one in fields(earlier)
        if one.name not in _OF_ONE_RUN
    }
    return own | values | fixed


def make_estimator(task: Task, values: dict[str, Any], n_targets: int) -> Estimator:
    kind = _ESTIMATORS[task]
    if foreign := sorted(values.keys() - {one.name for one in fields(kind)}):
        raise wrong_option(foreign[0], f"it is not for --task {task}")
    needs_one = {
        "objective": values.get("objective") == "normal",
        "quantile": np.size(values.get("quantile", 0)) > 1,
        "class_weight": values.get("class_weight") is not None,
    }
    if n_targets > 1 and (name := next(filter(needs_one.get, needs_one), None)):
        raise wrong_option("target", f"{flag(name)} {values[name]} takes one column")
    model = kind(**values)
    check_parameters(model)
    check_combination(model)
    return model
