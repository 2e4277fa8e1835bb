"""A whole file's features for training: judged from their values, or as an earlier model's."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from gpugbm.cli.cells import Cells, Spelling
from gpugbm.cli.columns import Columns
from gpugbm.cli.conforming import Batch, model_batches, model_kinds
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.inference import as_categories
from gpugbm.cli.number_text import shown_decimal
from gpugbm.cli.options import wrong_option
from gpugbm.cli.roles import Roles
from gpugbm.cli.text import note
from gpugbm.estimators.base import GBMEstimator
from gpugbm.tables.columns import CODES, NUMBERS, TEXT


class Marks(NamedTuple):
    """Columns that the user has said how to treat, by the file's own names."""

    ignore: list[str]
    categorical_features: list[str]
    numeric: list[str]


def check_marks(roles: Roles, marks: Marks) -> None:
    if clashes := {*roles.targets} & {*roles.others.values(), *marks.ignore}:
        raise ValueError(f"column {min(clashes)!r} is the target, and nothing else")
    categorical, numeric = {*marks.categorical_features}, {*marks.numeric}
    if clashes := (categorical | numeric) & {*roles.names, *marks.ignore} | categorical & numeric:
        raise ValueError(f"column {min(clashes)!r} is given two roles")


def new_features(data: DataFile, spelling: Spelling, roles: Roles, marks: Marks) -> Batch:
    if unnamed := [str(index + 1) for index, name in enumerate(data.names) if not name]:
        note(f"left out column {', '.join(unnamed)}, for want of a name")
    left_out = {"", *roles.names, *marks.ignore}
    if not (names := [name for name in data.names if name not in left_out]):
        raise ValueError(f"{data.path} has no columns to learn from besides the target")
    wanted = [*names, *roles.names]
    raw = dict(zip(wanted, data.whole(data.positions(wanted)), strict=True))
    if data.separator and not spelling.decimal:
        first_batch = (
            Cells(name, raw[name][: data.batch_rows()], spelling)
            for name in wanted
            if name not in (roles.groups, roles.qid, *marks.categorical_features)
        )
        spelling = replace(spelling, decimal=shown_decimal(first_batch))
    columns = Columns(raw, data.separator, spelling)
    inference = columns.inference

    def feature(name: str) -> Any:
        numeric = name in marks.numeric
        read = as_categories if name in marks.categorical_features else inference.feature
        column = columns.read(name, inference.numbers if numeric else read, numeric)
        del raw[name]  # the text takes more memory than what it becomes
        return column

    return Batch(pa.table({name: feature(name) for name in names}), columns, inference.date_formats)


def model_features(
    model: GBMEstimator, data: DataFile, spelling: Spelling, roles: Roles, marks: Marks
) -> Batch:
    """Options may repeat how the model takes a column, but cannot change it."""
    allowed = {
        "target": (),
        "ignore": (),
        "categorical_features": (TEXT, CODES),
        "numeric": (NUMBERS,),
    }
    marked = {"target": roles.targets} | marks._asdict()
    for name, kind, _ in model_kinds(model, model.schema_.names or []):
        own = data.own_name(name, "the model needs it")
        for option, kinds in allowed.items():
            if own in marked[option] and kind not in kinds:
                raise wrong_option(option, f"--init-model has {name!r} as a feature, of {kind}")
    return next(model_batches(model, data, spelling, roles, marks.ignore, whole=True))
