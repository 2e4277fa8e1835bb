"""A table with its labels, which is converted, binned and uploaded once for many fits."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from gpugbm.devices import imported, on_host
from gpugbm.estimators.inputs import Given, checked_source, checked_vector, named_columns
from gpugbm.fitting.memo import Memo
from gpugbm.fitting.preparation import blaming_eval_set
from gpugbm.tables.sources import Source, host_array


def _require_targets(y: Any) -> None:
    if y is None:
        raise ValueError("a fit requires y to be passed, but the target y is None")


class Dataset:
    """Give it to `fit` or `cv` in place of X and y, or list it in `eval_set`.

    The first fit bins it, on that fit's device. Later ones use those bins again, unless they differ
    in what the bins depend on. The model is always the one that the arrays themselves would give,
    provided that they are not changed in the meantime.
    """

    _remake: tuple[Any, ...]

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        groups: Any = None,
        qid: Any = None,
    ) -> None:
        _require_targets(y)
        self._remake = partial(Dataset, groups=groups, qid=qid), (X, y, sample_weight, offset)
        source, y_columns = checked_source(X), named_columns(y)
        vectors = {"sample_weight": sample_weight, "y": y, "groups": groups, "qid": qid}
        weights, y, groups, qid = (
            checked_vector(values, name, source.n_rows) for name, values in vectors.items()
        )
        self.given, self.memo = Given(source, y, weights, offset, groups, qid, y_columns), Memo()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for another process, starts with no bins."""
        return self._remake

    def __repr__(self) -> str:
        n_rows, n_columns, *_ = self.given.source
        return f"{type(self).__name__}({n_rows:,} rows, {n_columns:,} columns)"


def training_set(X: Any, **labels: Any) -> Dataset:
    if not isinstance(X, Dataset):
        return Dataset(X, **labels)
    if extra := [name for name, value in labels.items() if value is not None]:
        raise ValueError(f"X is a Dataset, so give {extra[0]} when you make it")
    _require_targets(X.given.y)
    return X


def to_predict(X: Any, offset: Any) -> tuple[Source, Any]:
    """The rows, and their offsets."""
    if isinstance(X, Dataset):
        return X.given.source, X.given.offsets if offset is None else offset
    return checked_source(X), offset


def for_scoring(X: Any, y: Any, predicted: Any, weights: Any) -> list[Any]:
    """Labels, predictions and weights from any device, as scikit-learn's metrics take them."""
    if isinstance(X, Dataset) or y is None:
        _, y, weights, *_ = training_set(X, y=y, sample_weight=weights).given
    vectors = y, predicted, weights
    return [None if one is None else host_array(on_host(imported(one))) for one in vectors]


def watched_arguments(eval_set: Any, eval_qid: Any = None) -> list[tuple[Any, Any]]:
    """Each entry of `eval_set`, with its queries."""
    sets = list(eval_set) if isinstance(eval_set, Iterable) else [eval_set] * (eval_set is not None)
    if not all(
        isinstance(rows, Dataset) or (isinstance(rows, tuple | list) and len(rows) in (2, 3, 4))
        for rows in sets
    ):
        raise ValueError(
            "eval_set must be a list of (X, y), each perhaps with sample_weight and offset, "
            "or of Datasets"
        )
    qids = [None] * len(sets) if eval_qid is None else list(eval_qid)
    if len(qids) != len(sets):
        raise ValueError(f"eval_qid must be a list of {len(sets)}: an array for each of eval_set")
    return list(zip(sets, qids, strict=True))


def watched_sets(eval_set: Any, eval_qid: Any = None) -> list[Dataset]:
    watched = []
    for index, (rows, qid) in enumerate(watched_arguments(eval_set, eval_qid)):
        with blaming_eval_set(index):
            is_made = isinstance(rows, Dataset)
            watched.append(training_set(rows, qid=qid) if is_made else Dataset(*rows, qid=qid))
    return watched
