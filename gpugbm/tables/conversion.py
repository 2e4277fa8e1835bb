"""Reading one column, and applying its encoding. Only tables that need it import Arrow."""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.tables import columns
from gpugbm.tables.columns import CODES, EMPTY, NUMBERS, TEXT
from gpugbm.tables.encodings import Categories, Moments

Encoding = Categories | Moments | None


class Reading(NamedTuple):
    """A column, as far as it can be converted with no encoding."""

    kind: str
    is_blank: bool  # every value is missing, so its kind says little
    values: Any  # or, for categories, each row's position in `names`
    names: list[str | None]


def _reading(values: Any, kind: str) -> Reading:
    is_blank = kind == EMPTY or (columns.all_missing(values[:1]) and columns.all_missing(values))
    if kind not in (TEXT, CODES):
        return Reading(kind, is_blank, values, [])
    distinct, positions = columns.distinct_texts(values)
    return Reading(kind, is_blank, positions, distinct.to_pylist())


def _coded_reading(column: Any) -> Reading | None:
    if (coded := columns.coded_texts(column)) is None:
        return None
    names, positions = coded
    return Reading(TEXT, bool(positions.min() == len(names)), positions, names)


def read_column(column: Any, marked: bool) -> Reading:
    """For training. A `marked` column is in `categorical_features`."""
    if reading := _coded_reading(column):
        return reading
    values = columns.as_column(column, marked)
    kind = columns.kind_of(values)
    if marked and kind not in (EMPTY, TEXT, CODES, NUMBERS):
        raise ValueError(f"holds {kind}, so it cannot be in categorical_features")
    return _reading(values, CODES if marked and kind == NUMBERS else kind)


def codes_of(encoding: Categories, reading: Reading) -> np.ndarray:
    if reading.is_blank:
        return np.zeros(len(reading.values), np.uint8)
    return encoding.codes_of(reading.names, reading.values)


def features_of(encoding: Encoding, reading: Reading) -> list[np.ndarray]:
    if isinstance(encoding, Categories):
        return encoding.features(codes_of(encoding, reading))
    if reading.is_blank:
        return [np.full(len(reading.values), np.nan)] * (encoding.width if encoding else 1)
    if encoding is None:
        return [columns.numbers_of(reading.values)]
    whole, fraction = columns.seconds_of(reading.values)
    local = columns.seconds_of(reading.values, encoding.zone)[0] if encoding.zone else whole
    return encoding.features(whole, fraction, local)


def encode_column(encoding: Encoding, column: Any) -> list[np.ndarray]:
    """For prediction."""
    fitted = encoding.kind if encoding else NUMBERS
    if fitted == EMPTY:
        return features_of(encoding, Reading(EMPTY, True, column, []))
    if fitted == TEXT and (reading := _coded_reading(column)):
        return features_of(encoding, reading)
    values = columns.as_column(column, fitted == TEXT)
    found = columns.kind_of(values)
    # Any few rows of a column that mixes text with numbers may be all numbers.
    may_be_text = found == NUMBERS and fitted == TEXT and columns.holds_objects(column)
    if found == fitted == NUMBERS:
        return [columns.numbers_of(values)]
    if found == fitted or {found, fitted} == {NUMBERS, CODES} or may_be_text:
        return features_of(encoding, _reading(values, fitted))
    if not columns.all_missing(values):
        raise ValueError(f"held {fitted} in training, but now holds {found}")
    return features_of(encoding, Reading(EMPTY, True, values, []))
