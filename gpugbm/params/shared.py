"""The parameters that all the estimators take, and the limits on a table."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpugbm.params.declaring import (
    AUTO,
    NON_NEGATIVE,
    SHARE,
    choices,
    declared,
    integers,
    is_auto,
    is_finite,
    is_integer,
    or_none,
    tunable,
)

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**28
MAX_CLASSES = 8192
MAX_DEPTH = 64
MAX_EXPLAINED_DEPTH = 1024
MAX_BINS = 4096
SCALAR_LEAVES, VECTOR_LEAVES = "one_output_per_tree", "multi_output_tree"


def _is_metric(value: Any) -> bool:
    listed = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(one, str) or callable(one) for one in listed)


def _is_monotone(value: Any) -> bool:
    directions = list(value.values()) if isinstance(value, dict) else value
    is_list = isinstance(directions, list | tuple | np.ndarray)
    return is_list and all(is_finite(one) and one in (-1, 0, 1) for one in directions)


def _is_groups(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(group, list | tuple | set)
        and all(isinstance(column, str) or is_integer(column) for column in group)
        for group in value
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """The estimators inherit these fields, and with them their constructor."""

    n_estimators: Any = tunable(
        100,
        *integers(1, 10**7),
        'Boosting rounds. A number means plain boosting. With "auto", the estimator chooses the '
        'rounds and every other parameter that is "auto".',
    )
    learning_rate: Any = tunable(
        0.1,
        "a number above 0",
        lambda rate: is_finite(rate) and rate > 0,
        "The factor that shrinks each tree before it is added.",
    )
    max_depth: Any = tunable(
        6,
        *integers(0, MAX_DEPTH),
        "The most splits from a root to a leaf. 0 is no limit: the plain value with max_leaves.",
    )
    max_leaves: int = declared(
        0,
        f"0 or an integer from 2 to {2**20:,}",
        lambda n: is_integer(n) and 0 <= n <= 2**20 and n != 1,
        "The most leaves in a tree, which then grows best first. 0 is no limit.",
        int,
    )
    reg_lambda: Any = tunable(1.0, *NON_NEGATIVE, "L2 penalty on leaf values.")
    min_child_weight: Any = tunable(
        1.0,
        *NON_NEGATIVE,
        "The least sum of hessians in a leaf. Under squared error, a typical row counts 1. Some "
        "objectives have another plain value.",
    )
    min_samples_leaf: int = declared(
        1,
        *integers(1, MAX_ROWS),
        "The fewest of a round's rows in a leaf, whatever their weights.",
        int,
    )
    reg_alpha: float = declared(0.0, *NON_NEGATIVE, "L1 penalty on leaf values.", float)
    gamma: float = declared(0.0, *NON_NEGATIVE, "The gain that a split must exceed.", float)
    max_delta_step: float = declared(
        0.0,
        *NON_NEGATIVE,
        "The largest size of a leaf's value, before shrinking. 0 is no limit, or 2 where the score "
        "is log(mean).",
        float,
    )
    monotone_constraints: Any = declared(
        None,
        *or_none("a list or a dict of -1, 0 and 1", _is_monotone),
        "For each column, or by name or position: 1 if predictions may only rise with it, and -1 "
        "if they may only fall.",
        list,
    )
    interaction_constraints: Any = declared(
        None,
        *or_none("a list of lists of columns", _is_groups),
        "Columns may be on one path of a tree only if a group has them all. A column in no group "
        "acts alone.",
        list,
    )
    subsample: Any = tunable(1.0, *SHARE, "Each row's chance of being used in a round.")
    sampling_method: str = declared(
        "uniform",
        *choices("uniform", "gradient_based"),
        'With "gradient_based", subsample is the mean chance, and badly fitted rows have more.',
        str,
    )
    colsample_bytree: float = declared(
        1.0, *SHARE, "The share of the features that a tree may use.", float
    )
    colsample_bynode: Any = tunable(
        1.0, *SHARE, "The share of its tree's features that a split may use."
    )
    thresholds: Any = tunable(
        "best",
        *choices("best", "random"),
        "Whether a split tries every threshold of a feature, or one drawn at random.",
    )
    max_bin: int = declared(
        255,
        *integers(2, MAX_BINS),
        "The most bins for a numeric column's values. Missing values have one more. 256 gives the "
        "same as 255, which keeps a cell to one byte; beyond that it takes two.",
        int,
    )
    multi_strategy: str = declared(
        AUTO,
        *choices(AUTO, SCALAR_LEAVES, VECTOR_LEAVES),
        'Whether several outputs share each tree. With "auto" they do if y has five columns or '
        "more and there is no monotone constraint.",
        str,
    )
    categorical_features: Any = declared(
        None,
        *or_none(
            "a list of names, positions or booleans",
            lambda marks: np.ndim(marks) == 1 and not isinstance(marks, str),
        ),
        "Columns of numbers that are categories. Text and categorical columns need no mark.",
        list,
    )
    early_stopping_rounds: int | None = declared(
        None,
        *or_none(*integers(1, 10**7)),
        "Stop after this many rounds with no gain in the last metric on the last eval_set, or on a "
        "holdout if there is none, and keep the best round.",
        int,
    )
    eval_metric: Any = declared(
        None,
        *or_none("a name, a callable or a list of those", _is_metric),
        "What to measure: rmse, mae or the objective's name; logloss, error, auc or "
        "average_precision; ndcg or map, perhaps with @k; concordance; or a function "
        "(y_true, y_pred). None is the objective's own loss, or ndcg@10.",
        list,
    )
    validation_fraction: Any = declared(
        AUTO,
        '"auto" or a number between 0 and 1',
        lambda share: is_auto(share) or (is_finite(share) and 0 < share < 1),
        'The share of the rows, or of the groups, in a holdout. "auto" is 0.1 in plain boosting, '
        "and lets the default fit use folds.",
        float,
    )
    holdout: str = declared(
        "random",
        *choices("random", "last"),
        'Which rows are held out. "last" is for rows in time order.',
        str,
    )
    callbacks: Any = declared(
        None,
        *or_none(
            "a list of callables",
            lambda calls: isinstance(calls, list | tuple) and all(map(callable, calls)),
        ),
        "Functions called with a gpugbm.Round after each round. One that returns True stops it.",
    )
    device: str = declared(
        "auto",
        '"auto", "cpu", "cuda" or "cuda:<index>"',
        lambda name: isinstance(name, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name),
        'Where to train. "auto" takes a working GPU for large inputs; "cuda" never falls back.',
        str,
    )
    n_jobs: int | None = declared(
        None,
        "None or an integer from -1,024 to 1,024 other than 0",
        lambda jobs: jobs is None or (is_integer(jobs) and 0 < abs(jobs) <= 1024),
        "The most CPU threads. None takes OMP_NUM_THREADS or else every core that the process may "
        "use; -1 is every core, -2 all but one. The model does not depend on it.",
        int,
    )
    random_state: int | np.random.RandomState | None = declared(
        None,
        "None, an integer from 0 to 2**63 - 1 or a RandomState",
        lambda seed: (
            seed is None
            or isinstance(seed, np.random.RandomState)
            or (is_integer(seed) and 0 <= seed < 2**63)
        ),
        "Seeds sampling, folds and, on large data, bin edges and the rounding of gradients. None "
        "is the same as 0, so fits repeat.",
        int,
    )
