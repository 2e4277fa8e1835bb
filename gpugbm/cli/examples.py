"""The rows of a file that have a target, with all that a fit or a metric needs of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpugbm.cli.columns import Columns, refuse_first
from gpugbm.cli.features import Features
from gpugbm.cli.roles import Roles
from gpugbm.cli.targets import Targets
from gpugbm.cli.text import note
from gpugbm.estimators.batches import Batches
from gpugbm.estimators.dataset import Dataset
from gpugbm.objectives import Objective
from gpugbm.objectives.objective import BOUNDS
from gpugbm.tables.pieces import kept_within


class Examples(NamedTuple):
    roles: Roles
    features: Any  # the file's `Features`, or an array of a model's raw scores on these rows
    rows: np.ndarray  # data rows, from 0, rising
    targets: np.ndarray
    weights: np.ndarray | None
    offsets: np.ndarray | None
    groups: np.ndarray | None
    qid: np.ndarray | None

    def take(self, positions: np.ndarray | slice) -> "Examples":
        parts: list[Any] = [one[positions] if isinstance(one, np.ndarray) else one for one in self]
        return Examples(*parts)

    def where(self, mask: np.ndarray) -> "Examples":
        return self if mask.all() else self.take(mask)

    def _labels(self) -> tuple[Any, ...]:
        targets: Any = self.targets
        if self.roles.event or self.roles.upper:
            targets = pa.table(list(targets.T), ["lower", "upper"])
        return targets, self.weights, self.offsets, self.groups, self.qid

    def batches(self) -> Iterator[tuple[Any, ...]]:
        """Each is features and then labels, as `Batches` takes them."""
        if isinstance(self.features, np.ndarray):
            yield self.features, *self._labels()
            return
        first = 0
        for table in self.features.read():
            places, own = kept_within(self.rows, range(first, first + len(table)))
            first += len(table)
            if n_own := places.stop - places.start:
                yield (
                    table if n_own == len(table) else table.take(own),
                    *self.take(places)._labels(),
                )

    def dataset(self) -> Dataset:
        if isinstance(self.features, Features) and self.features.is_streamed:
            return Batches(self.batches)
        ((*arguments, groups, qid),) = self.batches()
        return Dataset(*arguments, groups=groups, qid=qid)


def _check_times(examples: Examples, objective: str) -> None:
    roles, rows = examples.roles, examples.rows
    (name,), bounds = roles.targets, examples.targets.reshape(len(rows), -1)
    lower, upper = bounds[:, 0], bounds[:, -1]
    refuse_first(lower < 0, name, lower, "a time cannot be negative", rows)
    if roles.upper:
        refuse_first(upper < lower, roles.upper, upper, f"it cannot be below {name!r}", rows)
    elif not roles.event:
        note("with no --event or --upper, every time is an event's")
    if objective == "aft":
        refuse_first(upper == 0, name, lower, "under aft, an event's time must be above 0", rows)
    elif roles.upper:
        reason = "cox takes only exact and right-censored times, so use --objective aft"
        refuse_first((lower < upper) & (upper < np.inf), roles.upper, upper, reason, rows)


def _check_targets(examples: Examples, objective: Objective) -> None:
    if objective.labels == BOUNDS:
        _check_times(examples, objective.name)
    elif domain := objective.domain:
        reason = f"under {objective.name}, a target must be {domain.description}"
        columns = objective.separate_targets(examples.targets)
        for name, values in zip(examples.roles.targets, columns, strict=True):
            refuse_first(~domain.contains(values), name, values, reason, examples.rows)


def read_examples(
    features: Any, targets: Targets, columns: Columns, roles: Roles, objective: Objective
) -> Examples:
    known, needed = targets.known, [*roles.targets, *filter(None, [roles.event])]
    examples = Examples(
        roles,
        features,
        np.arange(len(known), dtype=np.uint32),
        targets.values,
        columns.weights(roles.weight) if roles.weight else None,
        columns.offsets(roles.offset) if roles.offset else None,
        columns.keys(roles.groups, "group") if roles.groups else None,
        columns.keys(roles.qid, "query") if roles.qid else None,
    ).where(known)
    if not known.any():
        raise ValueError(f"the target has no values: no row has {' and '.join(map(repr, needed))}")
    if not known.all():
        note(f"left out {(~known).sum():,} row(s) with no {' or no '.join(map(repr, needed))}")
    _check_targets(examples, objective)
    return examples
