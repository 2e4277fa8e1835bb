"""Fitting and applying one column's encoding. Only tables that need it import this, and Arrow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpugbm.maths.categories import MAX_SET_LEVELS
from gpugbm.tables import columns
from gpugbm.tables.columns import CODES, DATES, EMPTY, NUMBERS, TEXT, ZONED_DATES
from gpugbm.tables.encodings import Categories, Moments, choose_levels, choose_parts, common_blocks
from gpugbm.tables.statistics import Supervision, target_statistics

Encoding = Categories | Moments | None


def _moment_features(encoding: Moments, values: Any) -> list[np.ndarray]:
    whole, fraction = columns.seconds_of(values)
    local = columns.seconds_of(values, encoding.zone)[0] if encoding.zone else whole
    return encoding.features(whole, fraction, local)


def _fit_moments(kind: str, values: Any, kept: np.ndarray | slice) -> Moments:
    if kind not in (DATES, ZONED_DATES):
        return Moments(kind)
    zone = columns.zone_of(values)
    local, fraction = columns.seconds_of(values, zone)
    local = local[kept][~np.isnan(fraction[kept])]
    return Moments(kind, int(local.min()) if len(local) else 0, zone, choose_parts(local))


def _fit_categories(
    kind: str, values: Any, kept: np.ndarray | slice, supervision: Callable[[], Supervision]
) -> tuple[Categories, list[np.ndarray]]:
    distinct, positions = columns.distinct_texts(values)
    names = distinct.to_pylist()
    encoding = Categories(kind, choose_levels(names, positions[kept]))
    codes = encoding.codes_of(names, positions)
    if len(encoding.levels) <= MAX_SET_LEVELS:
        return encoding, [codes]
    table, training = target_statistics(codes[kept], len(encoding.levels) + 1, supervision())
    features = [statistic[codes] for statistic in table]
    for feature, statistic in zip(features, training, strict=True):
        feature[kept] = statistic
    blocks = common_blocks(codes[kept], len(encoding.levels) + 1)
    features += [block.astype(np.uint8)[codes] for block in blocks]
    return Categories(kind, encoding.levels, np.vstack([table, blocks]), len(blocks)), features


def fit_column(
    column: Any, marked: bool, kept: np.ndarray | slice, supervision: Callable[[], Supervision]
) -> tuple[Encoding, list[np.ndarray]]:
    """A column's encoding, learned from the rows `kept`, and its features for training."""
    values = columns.as_column(column, marked)
    kind = columns.kind_of(values)
    if kind == EMPTY or (kind == TEXT and columns.all_missing(values)):
        return Categories(EMPTY, []), [np.zeros(len(values), np.uint8)]
    if kind in (TEXT, CODES) or (marked and kind == NUMBERS):
        return _fit_categories(TEXT if kind == TEXT else CODES, values, kept, supervision)
    if marked:
        raise ValueError(f"holds {kind}, so it cannot be in categorical_features")
    if kind == NUMBERS:
        return None, [columns.numbers_of(values)]
    encoding = _fit_moments(kind, values, kept)
    return encoding, _moment_features(encoding, values)


def _missing_features(encoding: Encoding, n_rows: int) -> list[np.ndarray]:
    if isinstance(encoding, Categories):
        return encoding.features(np.zeros(n_rows, np.uint8))
    return [np.full(n_rows, np.nan)] * (encoding.width if encoding else 1)


def encode_column(encoding: Encoding, column: Any) -> list[np.ndarray]:
    fitted = encoding.kind if encoding else NUMBERS
    if fitted == EMPTY:
        return _missing_features(encoding, len(column))
    values = columns.as_column(column, fitted == TEXT)
    found = columns.kind_of(values)
    # Any few rows of a column that mixes text with numbers may be all numbers.
    may_be_text = found == NUMBERS and fitted == TEXT and columns.holds_objects(column)
    if found != fitted and {found, fitted} != {NUMBERS, CODES} and not may_be_text:
        if columns.all_missing(values):
            return _missing_features(encoding, len(values))
        raise ValueError(f"held {fitted} in training, but now holds {found}")
    if isinstance(encoding, Categories):
        distinct, positions = columns.distinct_texts(values)
        return encoding.features(encoding.codes_of(distinct.to_pylist(), positions))
    return _moment_features(encoding, values) if encoding else [columns.numbers_of(values)]
