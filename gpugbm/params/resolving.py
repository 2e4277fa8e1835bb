"""Checking parameters, and settling those that are left at "auto"."""

from dataclasses import fields
from typing import Any

import numpy as np

from gpugbm.params.declaring import (
    is_auto,
)
from gpugbm.params.objectives import CUSTOM, OBJECTIVE_OF
from gpugbm.params.shared import MAX_CLASSES, Parameters

PLAIN = {one.name: one.metadata["plain"] for one in fields(Parameters) if "plain" in one.metadata}


def check_each(parameters: Parameters, *names: str) -> None:
    for name in names:
        value, about = getattr(parameters, name), parameters.__dataclass_fields__[name].metadata
        if not about["accepts"](value):
            raise ValueError(f"{name} must be {about['allowed']}, not {value!r}")


def check_parameters(parameters: Parameters) -> None:
    check_each(parameters, *parameters.__dataclass_fields__)
    for name, objective in OBJECTIVE_OF.items():
        if (
            getattr(parameters, name, None) is not None
            and vars(parameters)["objective"] != objective
        ):
            raise ValueError(f'{name} is for objective="{objective}", so it would have no effect')


def check_combination(parameters: Parameters) -> None:
    """What holds only for a fit. A loaded model may lack the functions that it was fitted with."""
    own = vars(parameters)
    if own["objective"] == CUSTOM:
        raise ValueError(
            "a file does not keep a custom objective: set objective to the function again"
        )
    if callable(own["objective"]) and own.get("lambdarank_num_pair_per_sample"):
        raise ValueError(
            "lambdarank_num_pair_per_sample would have no effect on a custom objective"
        )
    if (n_levels := np.size(own.get("quantile", 0))) > MAX_CLASSES:
        raise ValueError(f"quantile has {n_levels:,} levels, and the limit is {MAX_CLASSES:,}")
    takes_all = (
        not is_auto(parameters.n_estimators)
        if is_auto(parameters.subsample)
        else parameters.subsample == 1
    )
    if parameters.sampling_method != "uniform" and takes_all:
        raise ValueError('sampling_method="gradient_based" needs a subsample below 1')


def objective_settings(parameters: Parameters) -> dict[str, Any]:
    """Those that the user gave, as plain numbers."""
    given = {name: getattr(parameters, name, None) for name in OBJECTIVE_OF}
    return {name: np.asarray(value).tolist() for name, value in given.items() if value is not None}


def tunables(parameters: Parameters) -> dict[str, Any]:
    return {name: getattr(parameters, name) for name in PLAIN}


def resolved(parameters: Parameters, **chosen_by_fit: Any) -> Parameters:
    """A copy with each "auto" replaced by its choice, or else by its plain value."""
    values = {
        parameter.name: getattr(parameters, parameter.name) for parameter in fields(Parameters)
    }
    plain: dict[str, Any] = PLAIN | ({"max_depth": 0} if parameters.max_leaves else {})
    chosen = {
        name: value for name, value in (plain | chosen_by_fit).items() if is_auto(values[name])
    }
    return Parameters(**values | chosen)


def holdout_share(parameters: Parameters) -> float:
    """In plain boosting."""
    share = parameters.validation_fraction
    return 0.1 if is_auto(share) else float(share)


def seed_of(parameters: Parameters) -> int:
    state = parameters.random_state
    return int(state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state or 0)
