"""Each estimator's own parameters: its objective, and that objective's settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpugbm.params.declaring import (
    choices,
    declared,
    integers,
    is_finite,
    or_none,
)
from gpugbm.params.shared import MAX_ROWS, Parameters

CUSTOM = "custom"  # what a saved model has in place of the user's function
QUANTITY_OBJECTIVES = (
    *("squared_error", "absolute_error", "huber", "quantile"),
    *("poisson", "gamma", "tweedie", "normal", "cross_entropy"),
)
SURVIVAL_OBJECTIVES = "cox", "aft"
RANKING_OBJECTIVES = "lambdamart", "pairwise"
# Parameters that belong to one objective.
OBJECTIVE_OF = {
    "quantile": "quantile",
    "huber_delta": "huber",
    "tweedie_variance_power": "tweedie",
    "aft_loss_distribution": "aft",
    "aft_loss_distribution_scale": "aft",
}


def _objectives(*names: str) -> tuple[str, Callable[[Any], bool]]:
    is_known = choices(*names, CUSTOM)[1]
    return f"{choices(*names)[0]} or a function", lambda one: callable(one) or is_known(one)


def _is_levels(value: Any) -> bool:
    levels = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    inside = all(is_finite(level) and 0 < level < 1 for level in levels)
    return bool(levels) and inside and sorted(set(levels)) == levels


@dataclass(kw_only=True, eq=False, repr=False)
class RegressorParameters(Parameters):
    objective: Any = declared(
        "squared_error", *_objectives(*QUANTITY_OBJECTIVES, *SURVIVAL_OBJECTIVES), "The loss.", str
    )
    quantile: Any = declared(
        None,
        *or_none("a number between 0 and 1, or an increasing list of them", _is_levels),
        'The levels that "quantile" predicts. None is 0.5.',
        list,
    )
    huber_delta: float | None = declared(
        None,
        *or_none("a number above 0", lambda delta: is_finite(delta) and delta > 0),
        'The error, in the units of y, at which "huber" turns from squared to absolute. None is 1.',
        float,
    )
    tweedie_variance_power: float | None = declared(
        None,
        *or_none("a number from 1 to 2", lambda power: is_finite(power) and 1 <= power <= 2),
        'The power of the mean that the variance follows under "tweedie". None is 1.5.',
        float,
    )
    aft_loss_distribution: str | None = declared(
        None,
        *or_none(*choices("normal", "logistic", "extreme")),
        'That of log(time) about its score under "aft". None is "normal".',
        str,
    )
    aft_loss_distribution_scale: float | None = declared(
        None,
        *or_none(
            "a number from 0.001 to 1,000", lambda scale: is_finite(scale) and 1e-3 <= scale <= 1e3
        ),
        "The width of that distribution. None is 1.",
        float,
    )


def _is_class_weight(weights: Any) -> bool:
    if isinstance(weights, dict):
        return all(is_finite(weight) and weight >= 0 for weight in weights.values())
    return isinstance(weights, str) and weights == "balanced"


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierParameters(Parameters):
    objective: Any = declared("log_loss", *_objectives("log_loss"), "The loss.", str)
    class_weight: Any = declared(
        None,
        *or_none('"balanced" or a dict of weights from 0 up', _is_class_weight),
        'A factor for the weights of each class. "balanced" gives the classes equal totals.',
        str,
    )


@dataclass(kw_only=True, eq=False, repr=False)
class RankerParameters(Parameters):
    objective: Any = declared("lambdamart", *_objectives(*RANKING_OBJECTIVES), "The loss.", str)
    lambdarank_num_pair_per_sample: int | None = declared(
        None,
        *or_none(*integers(1, MAX_ROWS)),
        "Each row is paired with this many of its query's top rows. None is 32.",
        int,
    )
