"""A model's raw scores on a file, beside the file's true values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpugbm.cli.cells import Spelling
from gpugbm.cli.conforming import Kind, model_batches
from gpugbm.cli.datafile import DataFile
from gpugbm.cli.examples import (
    OFFSET_PURPOSE,
    check_domain,
    checked_numbers,
    checked_offsets,
    is_present,
)
from gpugbm.cli.scores import raw_scores
from gpugbm.cli.text import listed, note
from gpugbm.estimators import GBMClassifier, GBMRegressor
from gpugbm.tables.columns import NUMBERS, TEXT, kind_of


def _class_numbers(column: pa.Array, classes: pa.Array, name: str, n_before: int) -> np.ndarray:
    """Each row's position among the classes, or NaN if it has no label."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    try:
        common = classes.cast(column.type) if kind_of(classes) != NUMBERS else classes
        if kind_of(classes) == NUMBERS and column.type != classes.type:
            column, common = column.cast(pa.float64()), classes.cast(pa.float64())
        positions = pc.index_in(column, common)
    except pa.ArrowException:
        positions = pa.nulls(len(column), pa.int32())
    if (unknown := is_present(column) & ~is_present(positions)).any():
        row = int(unknown.argmax())
        raise ValueError(
            f"column {name!r} has {column[row].as_py()!r} in data row {n_before + row + 1:,}, "
            f"which is not one of the model's classes ({listed(classes.to_pylist())}): correct it, "
            "or name it in --missing to leave such rows out"
        )
    return positions.cast(pa.float64()).to_numpy(zero_copy_only=False)


def scored_rows(
    model: GBMRegressor | GBMClassifier,
    data: DataFile,
    spelling: Spelling,
    target: str,
    weight: str | None,
    offset: str | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores, targets and weights of the rows that have a target."""
    others = [data.position(target, "the true values; --target names another")]
    others += [] if weight is None else [data.position(weight, "--weight")]
    classes = pa.array(model.classes_) if isinstance(model, GBMClassifier) else None
    kind = NUMBERS if classes is None else kind_of(classes)
    levels = list(map(str, model.classes_)) if kind == TEXT else []
    kinds = [Kind(target, kind, levels)] + ([] if weight is None else [Kind(weight, NUMBERS)])
    if offset is not None:
        others, kinds = (
            [*others, data.position(offset, OFFSET_PURPOSE)],
            [*kinds, Kind(offset, NUMBERS)],
        )
    parts = []
    for features, columns, n_before in model_batches(model, data, spelling, others, kinds):
        column, weights = columns[0], np.ones(len(features))
        if classes is None:
            targets = checked_numbers(column, target, False, n_before)
            check_domain(targets, model._objective(), target, n_before)
        else:
            targets = _class_numbers(column, classes, target, n_before)
        if weight is not None:
            weights = checked_numbers(columns[1], weight, True, n_before)
        offsets = None if offset is None else checked_offsets(columns[-1], offset, n_before)
        parts.append((raw_scores(model, features, offsets), targets, weights))
    scores, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    if not (labelled := ~np.isnan(targets)).any():
        raise ValueError(f"column {target!r}, the target, has no values")
    if not labelled.all():
        note(f"left out {(~labelled).sum():,} row(s) with no {target!r}")
    return scores[labelled], targets[labelled], weights[labelled]
