"""Each parameter's default, range and meaning, once."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**28
MAX_CLASSES = 8192
MAX_DEPTH = 64
MAX_BINS = 4096
AUTO = "auto"
CUSTOM = "custom"  # what a saved model has in place of the user's function
SCALAR_LEAVES, VECTOR_LEAVES = "one_output_per_tree", "multi_output_tree"


def is_auto(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == AUTO)


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _parameter(
    default: Any,
    allowed: str,
    accepts: Callable[[Any], Any],
    meaning: str,
    kind: type | None = None,
) -> Any:
    """`kind` is the type of a value on the command line; None if it cannot be given there."""
    about = {"allowed": allowed, "accepts": accepts, "help": meaning, "kind": kind}
    return field(default=default, metadata=about)


def _tunable(plain: Any, allowed: str, accepts: Callable[[Any], Any], meaning: str) -> Any:
    """A parameter that the default recipe chooses, and that is `plain` in plain boosting."""
    about = {
        "allowed": f'"auto" or {allowed}',
        "accepts": lambda value: is_auto(value) or accepts(value),
        "help": meaning,
        "kind": type(plain),
        "plain": plain,
    }
    return field(default=AUTO, metadata=about)


def _integers(low: int, high: int) -> tuple[str, Callable[[Any], bool]]:
    return f"an integer from {low:,} to {high:,}", lambda n: _is_integer(n) and low <= n <= high


def _choices(*names: str) -> tuple[str, Callable[[Any], bool]]:
    allowed = " or ".join(f'"{name}"' for name in names)
    return allowed, lambda name: isinstance(name, str) and name in names


def _objectives(*names: str) -> tuple[str, Callable[[Any], bool]]:
    is_known = _choices(*names, CUSTOM)[1]
    return f"{_choices(*names)[0]} or a function", lambda one: callable(one) or is_known(one)


def _or_none(allowed: str, accepts: Callable[[Any], Any]) -> tuple[str, Callable[[Any], bool]]:
    return f"None or {allowed}", lambda value: value is None or accepts(value)


def _is_metric(value: Any) -> bool:
    listed = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(one, str) or callable(one) for one in listed)


def _is_monotone(value: Any) -> bool:
    directions = list(value.values()) if isinstance(value, dict) else value
    is_list = isinstance(directions, list | tuple | np.ndarray)
    return is_list and all(_is_finite(one) and one in (-1, 0, 1) for one in directions)


def _is_groups(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(group, list | tuple | set)
        and all(isinstance(column, str) or _is_integer(column) for column in group)
        for group in value
    )


def _is_levels(value: Any) -> bool:
    levels = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    inside = all(_is_finite(level) and 0 < level < 1 for level in levels)
    return bool(levels) and inside and sorted(set(levels)) == levels


_NON_NEGATIVE = "a number from 0 up", lambda x: _is_finite(x) and x >= 0
_SHARE = "a number above 0 and at most 1", lambda x: _is_finite(x) and 0 < x <= 1


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """The estimators inherit these fields, and with them their constructor."""

    n_estimators: Any = _tunable(
        100,
        *_integers(1, 10**7),
        'Boosting rounds. A number means plain boosting. With "auto", the estimator chooses the '
        'rounds and every other parameter that is "auto".',
    )
    learning_rate: Any = _tunable(
        0.1,
        "a number above 0",
        lambda rate: _is_finite(rate) and rate > 0,
        "The factor that shrinks each tree before it is added.",
    )
    max_depth: Any = _tunable(
        6,
        *_integers(0, MAX_DEPTH),
        "The most splits from a root to a leaf. 0 is no limit: the plain value with max_leaves.",
    )
    max_leaves: int = _parameter(
        0,
        f"0 or an integer from 2 to {2**20:,}",
        lambda n: _is_integer(n) and 0 <= n <= 2**20 and n != 1,
        "The most leaves in a tree, which then grows best first. 0 is no limit.",
        int,
    )
    reg_lambda: Any = _tunable(1.0, *_NON_NEGATIVE, "L2 penalty on leaf values.")
    min_child_weight: Any = _tunable(
        1.0,
        *_NON_NEGATIVE,
        "The least sum of hessians in a leaf. Under squared error, a typical row counts 1. Some "
        "objectives have another plain value.",
    )
    min_samples_leaf: int = _parameter(
        1,
        *_integers(1, MAX_ROWS),
        "The fewest of a round's rows in a leaf, whatever their weights.",
        int,
    )
    reg_alpha: float = _parameter(0.0, *_NON_NEGATIVE, "L1 penalty on leaf values.", float)
    gamma: float = _parameter(0.0, *_NON_NEGATIVE, "The gain that a split must exceed.", float)
    max_delta_step: float = _parameter(
        0.0,
        *_NON_NEGATIVE,
        "The largest size of a leaf's value, before shrinking. 0 is no limit, or 2 where the score "
        "is log(mean).",
        float,
    )
    monotone_constraints: Any = _parameter(
        None,
        *_or_none("a list or a dict of -1, 0 and 1", _is_monotone),
        "For each column, or by name or position: 1 if predictions may only rise with it, and -1 "
        "if they may only fall.",
        list,
    )
    interaction_constraints: Any = _parameter(
        None,
        *_or_none("a list of lists of columns", _is_groups),
        "Columns may be on one path of a tree only if a group has them all. A column in no group "
        "acts alone.",
        list,
    )
    subsample: Any = _tunable(1.0, *_SHARE, "Each row's chance of being used in a round.")
    sampling_method: str = _parameter(
        "uniform",
        *_choices("uniform", "gradient_based"),
        'With "gradient_based", subsample is the mean chance, and badly fitted rows have more.',
        str,
    )
    colsample_bytree: float = _parameter(
        1.0, *_SHARE, "The share of the features that a tree may use.", float
    )
    colsample_bynode: Any = _tunable(
        1.0, *_SHARE, "The share of its tree's features that a split may use."
    )
    thresholds: Any = _tunable(
        "best",
        *_choices("best", "random"),
        "Whether a split tries every threshold of a feature, or one drawn at random.",
    )
    max_bin: int = _parameter(
        255,
        *_integers(2, MAX_BINS),
        "The most bins for a numeric column's values. Missing values have one more. 256 gives the "
        "same as 255, which keeps a cell to one byte; beyond that it takes two.",
        int,
    )
    multi_strategy: str = _parameter(
        AUTO,
        *_choices(AUTO, SCALAR_LEAVES, VECTOR_LEAVES),
        'Whether several outputs share each tree. With "auto" they do if y has five columns or '
        "more and there is no monotone constraint.",
        str,
    )
    categorical_features: Any = _parameter(
        None,
        *_or_none(
            "a list of names, positions or booleans",
            lambda marks: np.ndim(marks) == 1 and not isinstance(marks, str),
        ),
        "Columns of numbers that are categories. Text and categorical columns need no mark.",
        list,
    )
    early_stopping_rounds: int | None = _parameter(
        None,
        *_or_none(*_integers(1, 10**7)),
        "Stop after this many rounds with no gain in the last metric on the last eval_set, or on a "
        "holdout if there is none, and keep the best round.",
        int,
    )
    eval_metric: Any = _parameter(
        None,
        *_or_none("a name, a callable or a list of those", _is_metric),
        "What to measure: rmse, mae or the objective's name; logloss, error, auc or "
        "average_precision; ndcg or map, perhaps with @k; concordance; or a function "
        "(y_true, y_pred). None is the objective's own loss, or ndcg@10.",
        list,
    )
    validation_fraction: Any = _parameter(
        AUTO,
        '"auto" or a number between 0 and 1',
        lambda share: is_auto(share) or (_is_finite(share) and 0 < share < 1),
        'The share of the rows, or of the groups, in a holdout. "auto" is 0.1 in plain boosting, '
        "and lets the default fit use folds.",
        float,
    )
    holdout: str = _parameter(
        "random",
        *_choices("random", "last"),
        'Which rows are held out. "last" is for rows in time order.',
        str,
    )
    callbacks: Any = _parameter(
        None,
        *_or_none(
            "a list of callables",
            lambda calls: isinstance(calls, list | tuple) and all(map(callable, calls)),
        ),
        "Functions called with a gpugbm.Round after each round. One that returns True stops it.",
    )
    device: str = _parameter(
        "auto",
        '"auto", "cpu", "cuda" or "cuda:<index>"',
        lambda name: isinstance(name, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name),
        'Where to train. "auto" takes a working GPU for large inputs; "cuda" never falls back.',
        str,
    )
    n_jobs: int | None = _parameter(
        None,
        "None or an integer from -1,024 to 1,024 other than 0",
        lambda jobs: jobs is None or (_is_integer(jobs) and 0 < abs(jobs) <= 1024),
        "The most CPU threads. None takes OMP_NUM_THREADS or else every core that the process may "
        "use; -1 is every core, -2 all but one. The model does not depend on it.",
        int,
    )
    random_state: int | np.random.RandomState | None = _parameter(
        None,
        "None, an integer from 0 to 2**63 - 1 or a RandomState",
        lambda seed: (
            seed is None
            or isinstance(seed, np.random.RandomState)
            or (_is_integer(seed) and 0 <= seed < 2**63)
        ),
        "Seeds sampling, folds and, on large data, bin edges and the rounding of gradients. None "
        "is the same as 0, so fits repeat.",
        int,
    )


QUANTITY_OBJECTIVES = (
    *("squared_error", "absolute_error", "huber", "quantile"),
    *("poisson", "gamma", "tweedie", "normal", "cross_entropy"),
)
SURVIVAL_OBJECTIVES = "cox", "aft"
RANKING_OBJECTIVES = "lambdamart", "pairwise"
# Parameters that belong to one objective.
_OBJECTIVE_OF = {
    "quantile": "quantile",
    "huber_delta": "huber",
    "tweedie_variance_power": "tweedie",
    "aft_loss_distribution": "aft",
    "aft_loss_distribution_scale": "aft",
}


@dataclass(kw_only=True, eq=False, repr=False)
class RegressorParameters(Parameters):
    objective: Any = _parameter(
        "squared_error", *_objectives(*QUANTITY_OBJECTIVES, *SURVIVAL_OBJECTIVES), "The loss.", str
    )
    quantile: Any = _parameter(
        None,
        *_or_none("a number between 0 and 1, or an increasing list of them", _is_levels),
        'The levels that "quantile" predicts. None is 0.5.',
        list,
    )
    huber_delta: float | None = _parameter(
        None,
        *_or_none("a number above 0", lambda delta: _is_finite(delta) and delta > 0),
        'The error, in the units of y, at which "huber" turns from squared to absolute. None is 1.',
        float,
    )
    tweedie_variance_power: float | None = _parameter(
        None,
        *_or_none("a number from 1 to 2", lambda power: _is_finite(power) and 1 <= power <= 2),
        'The power of the mean that the variance follows under "tweedie". None is 1.5.',
        float,
    )
    aft_loss_distribution: str | None = _parameter(
        None,
        *_or_none(*_choices("normal", "logistic", "extreme")),
        'That of log(time) about its score under "aft". None is "normal".',
        str,
    )
    aft_loss_distribution_scale: float | None = _parameter(
        None,
        *_or_none(
            "a number from 0.001 to 1,000", lambda scale: _is_finite(scale) and 1e-3 <= scale <= 1e3
        ),
        "The width of that distribution. None is 1.",
        float,
    )


def _is_class_weight(weights: Any) -> bool:
    if isinstance(weights, dict):
        return all(_is_finite(weight) and weight >= 0 for weight in weights.values())
    return isinstance(weights, str) and weights == "balanced"


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierParameters(Parameters):
    objective: Any = _parameter("log_loss", *_objectives("log_loss"), "The loss.", str)
    class_weight: Any = _parameter(
        None,
        *_or_none('"balanced" or a dict of weights from 0 up', _is_class_weight),
        'A factor for the weights of each class. "balanced" gives the classes equal totals.',
        str,
    )


@dataclass(kw_only=True, eq=False, repr=False)
class RankerParameters(Parameters):
    objective: Any = _parameter("lambdamart", *_objectives(*RANKING_OBJECTIVES), "The loss.", str)
    lambdarank_num_pair_per_sample: int | None = _parameter(
        None,
        *_or_none(*_integers(1, MAX_ROWS)),
        'Each row is paired with this many: its query\'s top rows under "lambdamart", and at most '
        'so many at random under "pairwise". None is 32.',
        int,
    )


def check_parameters(parameters: Parameters) -> None:
    for parameter in fields(parameters):
        value, about = getattr(parameters, parameter.name), parameter.metadata
        if not about["accepts"](value):
            raise ValueError(f"{parameter.name} must be {about['allowed']}, not {value!r}")
    for name, objective in _OBJECTIVE_OF.items():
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
    takes_all = (
        not is_auto(parameters.n_estimators)
        if is_auto(parameters.subsample)
        else parameters.subsample == 1
    )
    if parameters.sampling_method != "uniform" and takes_all:
        raise ValueError('sampling_method="gradient_based" needs a subsample below 1')


def objective_settings(parameters: Parameters) -> dict[str, Any]:
    """Those that the user gave, as plain numbers."""
    given = {name: getattr(parameters, name, None) for name in _OBJECTIVE_OF}
    return {name: np.asarray(value).tolist() for name, value in given.items() if value is not None}


def tunables(parameters: Parameters) -> dict[str, Any]:
    return {name: getattr(parameters, name) for name in PLAIN}


def resolved(parameters: Parameters, **choices: Any) -> Parameters:
    """A copy with each "auto" replaced by its choice, or else by its plain value."""
    values = {
        parameter.name: getattr(parameters, parameter.name) for parameter in fields(Parameters)
    }
    plain: dict[str, Any] = PLAIN | ({"max_depth": 0} if parameters.max_leaves else {})
    chosen = {name: value for name, value in (plain | choices).items() if is_auto(values[name])}
    return Parameters(**values | chosen)


def holdout_share(parameters: Parameters) -> float:
    """In plain boosting."""
    share = parameters.validation_fraction
    return 0.1 if is_auto(share) else float(share)


def seed_of(parameters: Parameters) -> int:
    state = parameters.random_state
    return int(state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state or 0)


PLAIN = {one.name: one.metadata["plain"] for one in fields(Parameters) if "plain" in one.metadata}
