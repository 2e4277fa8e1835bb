"""A few small trees that say how large a row's error tends to be."""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.binning import bin_table
from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.backends.rows import fetched_rows
from gpugbm.compiler.arguments import Array
from gpugbm.fitting.folds import N_FOLDS, Rows, assign_folds
from gpugbm.fitting.runs import Problem, run
from gpugbm.forest import LEAF, Forest, blend
from gpugbm.metrics import metrics_named
from gpugbm.objectives import SQUARED_ERROR
from gpugbm.params import Parameters, resolved
from gpugbm.tables.matrix import Columns, Table, first_array, is_sparse, rows_of, sparse_columns
from gpugbm.tables.pieces import Pieces
from gpugbm.tables.schema import Schema

MOST_FEATURES, MAX_BIN = 32, 63
LEAST_ROWS = 100  # with fewer, every row has the same spread
SETTINGS = {"n_estimators": 40, "learning_rate": 0.3, "max_depth": 3, "min_child_weight": 30.0}
PATIENCE = 4
FLOOR = 0.01  # of the median error: added to each, as 0 has no logarithm. More would flatten them.

_BITS_OF_ONE, _OCTAVE = 1023 << 52, 2.0**52


def _rough_log(values: Array) -> Array:
    """A float's bits are its log2, linear between powers of two, and the same on any machine."""
    return (values.view(np.int64) - _BITS_OF_ONE).astype(np.float64) * (1 / _OCTAVE)


def _rough_exp(logs: Array) -> Array:
    return ((logs * _OCTAVE).astype(np.int64) + _BITS_OF_ONE).view(np.float64)


def chosen_features(forest: Forest, hidden: list[int]) -> np.ndarray:
    """Those of most gain, in order. Trees split where the noise is, even if the mean is flat."""
    splits = forest.left != LEAF
    spare = np.arange(min(forest.n_features, MOST_FEATURES))
    features, places = np.unique(np.r_[forest.feature[splits], spare], return_inverse=True)
    gains = np.bincount(places, np.r_[forest.gain[splits], np.zeros(len(spare))])
    ranked = features[np.argsort(-gains, kind="stable")]
    return np.sort(ranked[~np.isin(ranked, hidden)][:MOST_FEATURES]).astype(np.int64)


def spread_levels(schema: Schema, features: np.ndarray) -> dict[int, int]:
    """`Schema.set_levels` of the table that the spread's trees read."""
    levels = schema.set_levels()
    return {index: levels[one] for index, one in enumerate(features.tolist()) if one in levels}


def _chosen(table: Table, features: np.ndarray) -> Table:
    if is_sparse(table):
        return sparse_columns(table, features)
    columns = table.arrays if isinstance(table, Columns) else table.T
    return Columns([columns[one] for one in features.tolist()])


def spread_table(
    backend: Backend, table: Table, features: np.ndarray, hints: Array, rows: Array | None = None
) -> Table:
    """Some features of some rows, and then the columns of `hints`, which has only those rows."""
    if not len(features):
        table, rows = Columns([]), None
    elif isinstance(table, Pieces) and rows is not None:
        pieces = table.map(lambda _, piece: _chosen(piece, features), len(features))
        table, rows = _chosen(fetched_rows(backend, pieces, rows), np.arange(len(features))), None
    else:
        table = _chosen(table, features)
    stays = not len(features) or is_sparse(table) or isinstance(first_array(table), np.ndarray)
    beside = backend.to_host if stays else backend.to_device
    hints, table = beside(hints), table if rows is None else rows_of(table, beside(rows))
    if is_sparse(table):
        from scipy import sparse

        return sparse.hstack(list(map(sparse.csr_array, (table, hints))), "csr").sorted_indices()
    return Columns(table.arrays + [hints[:, index] for index in range(hints.shape[1])])


class Spread(NamedTuple):
    features: np.ndarray  # the model's that the trees read. The model's predictions follow them.
    forest: Forest  # an output for each target: the rough log of its spread

    def of(self, backend: Backend, table: Table, hints: Array) -> Array:
        """(rows, targets), all positive."""
        own = spread_table(backend, table, self.features, hints)
        return _rough_exp(Predictor(backend, self.forest, own).scores())


def _folds(backend: Backend, rows: Rows) -> Array | None:
    if rows.n_rows < LEAST_ROWS:
        return None
    if rows.groups is not None:
        distinct, groups = backend.xp.unique(rows.groups, return_inverse=True)
        if len(distinct) < N_FOLDS:
            return None
        rows = rows._replace(groups=groups)
    return assign_folds(backend, rows, 1 / N_FOLDS)


def fit_spread(
    backend: Backend, table: Table, levels: dict[int, int], errors: np.ndarray, rows: Rows
) -> tuple[Forest, np.ndarray] | None:
    """The mean of the folds' trees, and each row's spread by the trees that held it out.

    `errors` is (rows, targets). None if the rows are too few to learn from.
    """
    if (folds := _folds(backend, rows)) is None:
        return None
    sizes, n_targets = np.abs(errors.T), errors.shape[1]
    typical = [np.median(one[one > 0]) if one.any() else 0.0 for one in sizes]
    floors = np.maximum(FLOOR * np.array(typical), 1e-150)
    logs = backend.to_device(_rough_log(np.ascontiguousarray(sizes + floors[:, None])))
    labels = Labels(logs.T if n_targets > 1 else logs[0], None, backend.xp.empty(0, np.int32))
    data = bin_table(backend, table, labels, MAX_BIN, rows.seed, levels)
    objective = SQUARED_ERROR._replace(n_targets=n_targets)
    metrics = metrics_named(None, objective)
    result = run(
        Problem(backend, objective, metrics, metrics[-1]),
        data._replace(folds=folds, n_members=N_FOLDS),
        resolved(Parameters(), **SETTINGS),
        PATIENCE,
    )
    assert result.judged is not None
    held_out = _rough_exp(backend.to_host(result.judged.scores)).T
    return blend([result.forest], [1.0], n_targets), held_out
