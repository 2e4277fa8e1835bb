"""Learning a table's encodings from its training rows: one pass, and one more for statistics."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpugbm.maths.categories import MAX_SET_LEVELS
from gpugbm.tables.conversion import Encoding, Reading, codes_of, features_of, read_column
from gpugbm.tables.encodings import Categories, common_blocks
from gpugbm.tables.matrix import Columns, Table
from gpugbm.tables.pieces import Pieces, kept_within
from gpugbm.tables.profiles import Profile
from gpugbm.tables.schema import Schema, Transfer, naming
from gpugbm.tables.sources import Source
from gpugbm.tables.statistics import Evidence, Supervision

# A piece, with the readings of the columns that may need an encoding.
Read = tuple[Source, dict[int, Reading]]


def _read(marked: set[int], transfer: Transfer, _: range, piece: Source) -> Read:
    readings = {}
    for index in range(piece.n_columns) if piece.numbers is None else marked:
        with naming(piece.labels, index):
            readings[index] = read_column(transfer.to_host(piece.column(index)), index in marked)
    return piece, readings


def _profiles(read: Pieces, kept_rows: np.ndarray) -> dict[int, Profile]:
    own: dict[int, Profile] = {}
    for span, (_, readings) in read:
        kept = kept_within(kept_rows, span)[1]
        for index, reading in readings.items():
            own.setdefault(index, Profile()).add(reading, kept)
    merged, *others = read.crew.gather(own)
    for other in others:
        for index, profile in other.items():
            merged.setdefault(index, Profile()).merge(profile)
    return dict(sorted(merged.items()))


def _statistics(
    read: Pieces, kept_rows: np.ndarray, wanted: dict[int, Categories], evidence: Evidence
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    sums = {index: evidence.empty_sums(len(one.levels) + 1) for index, one in wanted.items()}
    for span, (_, readings) in read:
        places, kept = kept_within(kept_rows, span)
        codes = (codes_of(encoding, readings[index])[kept] for index, encoding in wanted.items())
        evidence.add(zip(sums.values(), codes, strict=True), places)
    for own in sums.values():
        read.crew.combine(own)
    return {index: evidence.statistics(own) for index, own in sums.items()}


class _Learnt:
    def __init__(
        self,
        read: Pieces,
        labels: list[object] | None,
        kept_rows: np.ndarray,
        supervision: Callable[[], Supervision],
    ) -> None:
        self._kept_rows, profiles = kept_rows, _profiles(read, kept_rows)
        self.encodings: dict[int, Encoding] = {}
        for index, profile in profiles.items():
            with naming(labels, index):
                self.encodings[index] = profile.encoding(len(kept_rows) or read.shape[0])
        many = {
            index: one
            for index, one in self.encodings.items()
            if isinstance(one, Categories) and len(one.levels) > MAX_SET_LEVELS
        }
        self._out_of_fold: dict[int, np.ndarray] = {}
        if not many:
            return
        evidence = Evidence(supervision())
        self._folds = evidence.folds
        for index, (table, training) in _statistics(read, kept_rows, many, evidence).items():
            kind, levels = many[index].kind, many[index].levels
            blocks = common_blocks(np.array([profiles[index].counts[name] for name in levels]))
            self.encodings[index] = Categories(
                kind, levels, np.vstack([table, blocks]), len(blocks)
            )
            self._out_of_fold[index] = training

    def _features(self, index: int, span: range, reading: Reading) -> list[np.ndarray]:
        encoding = self.encodings[index]
        if not (isinstance(encoding, Categories) and index in self._out_of_fold):
            return features_of(encoding, reading)
        (places, kept), codes = kept_within(self._kept_rows, span), codes_of(encoding, reading)
        features, training = encoding.features(codes), self._out_of_fold[index]
        cells = codes[kept].astype(np.int64) * training.shape[2] + self._folds[places]
        for feature, statistic in zip(features, training, strict=False):
            feature[kept] = statistic.take(cells)
        return features

    def training_table(self, transfer: Transfer, span: range, read: Read) -> Table:
        (piece, readings), features = read, []
        for index in range(piece.n_columns):
            if index not in readings:
                features.append(piece.column(index))
                continue
            with naming(piece.labels, index):
                features += map(transfer.back, self._features(index, span, readings[index]))
        return Columns(features)


def learn_encodings(
    source: Source,
    marked: set[int],
    kept_rows: np.ndarray,
    supervision: Callable[[], Supervision],
    transfer: Transfer,
) -> tuple[Schema, Table]:
    """A table's schema, and its features for training. `supervision` is asked only at need."""
    read = source.in_pieces().map(partial(_read, marked, transfer))
    read = read if source.pieces else read.in_memory()
    learnt = _Learnt(read, source.labels, kept_rows, supervision)
    encodings = {index: one for index, one in learnt.encodings.items() if one is not None}
    schema = Schema(source.n_columns, source.names, encodings)
    table = read.map(partial(learnt.training_table, transfer), schema.n_features)
    return schema, table if source.pieces else next(iter(table.read()))
