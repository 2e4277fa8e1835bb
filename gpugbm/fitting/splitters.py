"""From `cv`'s `folds` to the training and the test rows of each."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpugbm.compiler.arguments import Array
from gpugbm.fitting.folds import Rows
from gpugbm.fitting.preparation import Task
from gpugbm.objectives.objective import QUERIES


class Split(NamedTuple):
    """Ascending positions among the rows that have a weight."""

    train: np.ndarray
    test: np.ndarray


def _usual_splitter(n_folds: int, rows: Rows, has_groups: bool) -> Any:
    from sklearn import model_selection

    if n_folds < 2:
        raise ValueError(f"folds must be at least 2, not {n_folds}")
    if rows.in_time_order:
        if has_groups:
            raise ValueError(
                'with holdout="last" and groups or queries, give folds as a list of splits'
            )
        return model_selection.TimeSeriesSplit(n_folds)
    kind = model_selection.KFold if rows.classes is None else model_selection.StratifiedKFold
    kind = model_selection.GroupKFold if has_groups else kind
    return kind(n_folds, shuffle=True, random_state=rows.seed % 2**32)


def _among_kept(task: Task, given: Iterable[Any]) -> Iterable[tuple[np.ndarray, ...]]:
    """The user's own splits are positions in X."""
    n_rows, kept = task.training.source.n_rows, task.backend.to_host(task.training.labels.kept_rows)
    for pair in given:
        chosen = np.zeros((2, n_rows), bool)
        try:
            train, test = pair
            chosen[0, np.asarray(train)] = chosen[1, np.asarray(test)] = True
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"each of folds must be (train, test) positions in X: {error}"
            ) from None
        yield tuple(map(np.flatnonzero, chosen[:, kept] if len(kept) else chosen))


def _users_splits(task: Task, splitter: Any, targets: np.ndarray, groups: Any) -> Iterable[Any]:
    """A splitter sees all the rows of X. One of no weight takes a neighbour's target and group."""
    n_rows, kept = task.training.source.n_rows, task.backend.to_host(task.training.labels.kept_rows)
    if len(kept):
        neighbours = np.searchsorted(kept[:-1], np.arange(n_rows))
        targets, groups = targets[neighbours], None if groups is None else groups[neighbours]
    return _among_kept(task, splitter.split(targets, targets, groups))


def make_splits(
    task: Task, rows: Rows, folds: Any, twins: Callable[[], Array | None]
) -> list[Split]:
    to_host, groups = task.backend.to_host, rows.groups
    targets = to_host(task.training.labels.targets)
    if isinstance(folds, Integral):
        groups = twins() if groups is None and not rows.in_time_order else groups
        splitter = _usual_splitter(int(folds), rows, groups is not None)
        pairs = splitter.split(targets, targets, None if groups is None else to_host(groups))
    elif hasattr(folds, "get_n_splits"):
        pairs = _users_splits(task, folds, targets, None if groups is None else to_host(groups))
    elif isinstance(folds, Iterable):
        pairs = _among_kept(task, folds)
    else:
        raise ValueError(f"folds must be a number, a splitter or a list of splits, not {folds!r}")
    splits = [Split(np.unique(train), np.unique(test)) for train, test in pairs]
    for number, (train, test) in enumerate(splits):
        trains = np.zeros(rows.n_rows, bool)
        trains[train] = True
        if not (len(train) and len(test)):
            raise ValueError(f"fold {number} has no training rows or no test rows")
        if trains[test].any():
            raise ValueError(f"fold {number} trains on some of its test rows")
        if (
            task.objective.labels == QUERIES
            and np.isin(targets[~trains, 1], targets[train, 1]).any()
        ):
            raise ValueError(f"fold {number} parts the rows of a query")
    if not splits:
        raise ValueError("folds is empty")
    return splits
