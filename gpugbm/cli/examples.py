"""The rows of a file as training takes them: features, target, weights and groups."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.cells import Cells, Spelling
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.inference import Inference, as_categories
from gpugbm.cli.number_text import shown_decimal
from gpugbm.cli.text import note
from gpugbm.objectives import Objective
from gpugbm.tables.columns import CODES, NUMBERS, TEXT, kind_of

CLASSIFICATION, REGRESSION = "classification", "regression"
OFFSET_PURPOSE = "the offset; --offset names another, or '' for none"
MOST_NUMBERED_CLASSES = 30
FEWEST_LABELS_OF_IDS = 20


class Roles(NamedTuple):
    """Positions of columns in the file."""

    target: int
    weight: int | None
    groups: int | None
    offset: int | None
    ignored: list[int]
    categorical: list[int]
    numeric: list[int]


class Examples(NamedTuple):
    features: pa.Table
    targets: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    offsets: np.ndarray | None

    def where(self, mask: np.ndarray) -> "Examples":
        if mask.all():
            return self
        vectors: list[Any] = [None if vector is None else vector[mask] for vector in self[1:]]
        return Examples(self.features.filter(pa.array(mask)), *vectors)


def _plain(column: Any) -> pa.Array:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column


def is_present(column: pa.Array) -> np.ndarray:
    return ~pc.is_null(column, nan_is_null=True).to_numpy(zero_copy_only=False)


def checked_numbers(column: Any, name: str, is_weight: bool, n_before: int = 0) -> np.ndarray:
    """A target may be missing. A weight may be neither missing nor negative."""
    if kind_of(column) not in (NUMBERS, CODES) and column.null_count < len(column):
        raise ValueError(f"column {name!r} must hold numbers, but holds {kind_of(column)}")
    numbers = _plain(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (bad := np.isinf(numbers) | (is_weight & ~(numbers >= 0))).any():
        row = int(bad.argmax())
        raise ValueError(
            f"column {name!r} has {'no value' if np.isnan(numbers[row]) else numbers[row]} in data "
            f"row {n_before + row + 1:,}: "
            + ("a weight must be a number from 0 up" if is_weight else "a target must be finite")
        )
    return numbers


def check_domain(targets: np.ndarray, objective: Objective, name: str, n_before: int = 0) -> None:
    if objective.domain and (bad := ~objective.domain.contains(targets) & ~np.isnan(targets)).any():
        row = int(bad.argmax())
        raise ValueError(
            f"column {name!r} has {targets[row]} in data row {n_before + row + 1:,}: under "
            f"{objective.name}, a target must be {objective.domain.description}"
        )


def checked_offsets(column: Any, name: str, n_before: int = 0) -> np.ndarray:
    if kind_of(column) not in (NUMBERS, CODES):
        raise ValueError(f"column {name!r} must hold numbers, but holds {kind_of(column)}")
    numbers = _plain(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (bad := ~np.isfinite(numbers)).any():
        row = n_before + int(bad.argmax()) + 1
        raise ValueError(
            f"column {name!r} has no finite number in data row {row:,}: it is the offset"
        )
    return numbers


def _infer_task(column: Any, name: str) -> tuple[str, str]:
    """The task, and the reason for it."""
    kind, values = kind_of(column), _plain(column)
    values = values.filter(pa.array(is_present(values)))
    distinct = values.unique().to_numpy(zero_copy_only=False)
    if kind == TEXT and len(distinct) > max(len(values) / 2, FEWEST_LABELS_OF_IDS):
        raise ValueError(
            f"column {name!r} has {len(distinct):,} different texts in {len(values):,} rows, such "
            f"as {distinct[0]!r}: if they really are classes, pass --task {CLASSIFICATION}"
        )
    if kind in (TEXT, CODES) or distinct.dtype.kind == "b":
        return CLASSIFICATION, "holds labels"
    if kind != NUMBERS:
        raise ValueError(f"column {name!r} holds {kind}: a target must hold numbers or labels")
    if np.isfinite(distinct).all() and (distinct % 1 == 0).all():
        if len(distinct) == 2:
            return CLASSIFICATION, "has two values"
        numbered = distinct.min() in (0, 1) and np.ptp(distinct) == len(distinct) - 1
        if numbered and 2 < len(distinct) <= min(MOST_NUMBERED_CLASSES, len(values) / 2):
            return CLASSIFICATION, f"holds the integers {distinct.min():g} to {distinct.max():g}"
    return REGRESSION, "holds quantities"


class ExampleReader:
    def __init__(self, data: DataFile, roles: Roles, spelling: Spelling) -> None:
        self._data, self._roles, self.spelling = data, roles, spelling
        self.inference = Inference(data.separator)
        self.has_read_text = False
        self._features = self._feature_positions()
        special = [one for one in roles[:4] if isinstance(one, int)]
        wanted = list(dict.fromkeys([*self._features, *special]))
        self._columns = dict(zip(wanted, data.whole(wanted), strict=True))
        if data.separator and not spelling.decimal:
            first_batch = (
                Cells(data.names[position], column[: data.batch_rows()], spelling)
                for position, column in self._columns.items()
                if position not in (roles.groups, *roles.categorical)
            )
            self.spelling = replace(spelling, decimal=shown_decimal(first_batch))

    def _feature_positions(self) -> list[int]:
        data, roles = self._data, self._roles
        if roles.target in (*roles[1:4], *roles.ignored):
            raise ValueError(f"column {data.names[roles.target]!r} is the target, and nothing else")
        left_out = {*roles[:4], *roles.ignored}
        if clashes := {*roles.categorical, *roles.numeric} & left_out | (
            {*roles.categorical} & {*roles.numeric}
        ):
            raise ValueError(f"column {data.names[min(clashes)]!r} is given two roles")
        if unnamed := [str(index + 1) for index, name in enumerate(data.names) if not name]:
            note(f"left out column {', '.join(unnamed)}, for want of a name")
        names = [name for index, name in enumerate(data.names) if name and index not in left_out]
        if not names:
            raise ValueError(f"{data.path} has no columns to learn from besides the target")
        return [data.position(name, "a feature") for name in names]

    def _read(self, position: int, read: Any, even_if_typed: bool = False) -> Any:
        """Parquet's columns keep their types, unless the user has said that text is numbers."""
        column = self._columns[position]
        if self._data.separator or (even_if_typed and kind_of(column) == TEXT):
            self.has_read_text = True
            return read(Cells(self._data.names[position], column, self.spelling))
        return column

    def _feature(self, position: int) -> Any:
        numeric = position in self._roles.numeric
        read = as_categories if position in self._roles.categorical else self.inference.feature
        column = self._read(position, self.inference.numbers if numeric else read, numeric)
        del self._columns[position]  # the text takes more memory than what it becomes
        return column

    def _target(self, task: str | None) -> tuple[pa.Array, str, str]:
        position, inference = self._roles.target, self.inference
        name, reason = self._data.names[position], ""
        readers = {
            None: lambda cells: inference.column(
                cells, f"--task {CLASSIFICATION}", f"--task {REGRESSION}"
            ),
            CLASSIFICATION: inference.classes,
            REGRESSION: inference.numbers,
        }
        column = self._read(position, readers[task], task == REGRESSION)
        if not is_present(_plain(column)).any():
            raise ValueError(f"column {name!r}, the target, has no values")
        if task is None:
            task, reason = _infer_task(column, name)
        if task == REGRESSION or pa.types.is_floating(column.type):
            numbers = checked_numbers(column, name, is_weight=False)
            column = pa.array(numbers) if task == REGRESSION else column
        return _plain(column), task, reason

    def read(self, task: str | None) -> tuple[Examples, str, str]:
        """The examples, the task and, if it was inferred, the reason for it."""
        names, roles = self._data.names, self._roles
        target, task, reason = self._target(task)
        weights = groups = offsets = None
        if roles.offset is not None:
            column = self._read(roles.offset, self.inference.numbers, even_if_typed=True)
            offsets = checked_offsets(column, names[roles.offset])
        if roles.weight is not None:
            column = self._read(roles.weight, self.inference.numbers, even_if_typed=True)
            weights = checked_numbers(column, names[roles.weight], is_weight=True)
        if roles.groups is not None:
            column = _plain(self._read(roles.groups, as_categories))
            if not (present := is_present(column)).all():
                raise ValueError(
                    f"column {names[roles.groups]!r} has no value in data row "
                    f"{present.argmin() + 1:,}: every row needs a group"
                )
            groups = column.to_numpy(zero_copy_only=False)
        features = pa.table({names[index]: self._feature(index) for index in self._features})
        if not (labelled := is_present(target)).all():
            note(f"left out {(~labelled).sum():,} row(s) with no {names[roles.target]!r}")
        filler = target[int(labelled.argmax())]  # keeps integers and booleans what they are
        targets = target.fill_null(filler).to_numpy(zero_copy_only=False)
        return Examples(features, targets, weights, groups, offsets).where(labelled), task, reason
