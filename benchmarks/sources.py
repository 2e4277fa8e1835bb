"""The cases' data. A source takes a `Workload`, and gives training rows and held-out rows."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from benchmarks.libraries import Rows

N_OUTPUTS, N_FACTORS = 16, 8
ROWS_A_QUERY = 50
LEVELS = 4, 12, 40, 200  # of a frame's categorical columns


def _held_out_size(workload):
    """Enough for a steady loss, but quick to predict."""
    limits = 50_000, 8_000_000 // workload.features, 500_000 // workload.outputs
    return min(10 * workload.rows, *limits)


def _source(change):
    """The source that passes a workload's arrays through `change(X, y, random)`."""

    def source(workload):
        random = np.random.default_rng(workload.seed)
        parts = workload.training_data(), workload.held_out_data(_held_out_size(workload))
        return [Rows(*change(X, y, random)) for X, y in parts]

    return source


def _frame(X):
    return pd.DataFrame(X).add_prefix("x")


@_source
def categories(X, y, random):
    """The order of the levels says nothing of the values that they stand for."""
    table = _frame(X)
    for name, n_levels in zip(table.columns, LEVELS, strict=False):
        ranks = (special.ndtr(table[name]) * n_levels).astype(int).clip(0, n_levels - 1)
        codes = np.random.default_rng(0).permutation(n_levels)[ranks]
        table[name] = pd.Categorical.from_codes(codes, [f"c{code}" for code in range(n_levels)])
    return table, y


@_source
def times(X, y, random):
    events, followed = np.exp(y), random.exponential(3, len(y))
    upper = np.where(events < followed, events, np.inf)
    return X, np.column_stack([np.minimum(events, followed), upper])


@_source
def queries(X, y, random):
    qid = np.sort(random.integers(len(y) // ROWS_A_QUERY, size=len(y)))
    return X, 1.0 * np.digitize(y + random.normal(size=len(y))[qid] / 2, [0, 0.8, 1.5, 2.2]), qid


def _outputs(X, random):
    """Each output is its own mix of a few functions of the columns, and its own noise."""
    fixed = np.random.default_rng(0)
    first, second, third = (X[:, fixed.integers(X.shape[1], size=N_FACTORS)] for _ in range(3))
    factors = np.sin(1.5 * first) + 0.7 * second * (third > 0)
    Y = factors @ fixed.normal(size=(N_FACTORS, N_OUTPUTS)) / N_FACTORS**0.5
    return Y + random.normal(size=Y.shape)


dense = _source(lambda X, y, random: (X, y))
frame = _source(lambda X, y, random: (_frame(X), y))
mostly_missing = _source(
    lambda X, y, random: (np.where(random.random(X.shape) < 0.8, np.nan, X), y)
)
heavy_tails = _source(lambda X, y, random: (X, y + 0.3 * random.standard_t(2.5, len(y))))
counts = _source(lambda X, y, random: (X, 1.0 * random.poisson(np.exp(y / 2))))
amounts = _source(lambda X, y, random: (X, random.gamma(3, np.exp(y / 2))))
claims = _source(lambda X, y, random: (X, random.gamma(2 * random.poisson(np.exp(y / 2)), 0.5)))
chances = _source(lambda X, y, random: (X, special.expit(y)))
many_targets = _source(lambda X, y, random: (X, _outputs(X, random)))
many_labels = _source(lambda X, y, random: (X, 1.0 * (_outputs(X, random) > 1)))


def one_percent_stored(workload):
    random = np.random.default_rng(workload.seed)
    shape = workload.rows + 10 * _held_out_size(workload), workload.features
    X = sparse.csr_matrix(sparse.random(*shape, 0.01, "csr", np.float32, random))
    y = X @ random.laplace(size=workload.features) ** 3
    rows = Rows(X, y / y.std() + random.normal(size=len(y)) / 2)
    return rows.take(slice(workload.rows)), rows.take(slice(workload.rows, None))


def _read(path):
    """Text becomes categories off the clock, with a level for gaps, since CatBoost needs one."""
    table = pd.read_parquet(path)
    X = table.filter(regex="^(?!target|query$|exposure$)")
    texts = X.select_dtypes(exclude=["number", "bool"])
    X = X.assign(**{name: X[name].astype(object).fillna("").astype("category") for name in texts})
    qid = pd.factorize(table["query"])[0] if "query" in table else None
    offset = np.log(table["exposure"].to_numpy()) if "exposure" in table else None
    return Rows(X, table.filter(regex="^target").squeeze(axis=1).to_numpy(), qid, offset)


def _numbered_classes(training, held_out):
    """A class that training lacks cannot be predicted, so its rows go."""
    classes = np.unique(training.y)
    parts = training, held_out.take(np.isin(held_out.y, classes))
    return [rows._replace(y=np.searchsorted(classes, rows.y)) for rows in parts]


def real(path, workload):
    """The first rows of the shuffled table, and its last quarter. No query is in both."""
    rows = _read(path)
    units = np.arange(len(rows.y)) if rows.qid is None else rows.qid
    places = np.random.default_rng(workload.seed).permutation(units.max() + 1)[units]
    order = np.argsort(places, kind="stable")
    rows = rows._replace(qid=None if rows.qid is None else places)
    cut = np.searchsorted(places[order], places[order[len(order) * 3 // 4]])
    parts = rows.take(order[:cut][: workload.rows]), rows.take(order[cut:][: 10 * workload.rows])
    if workload.classes:
        return _numbered_classes(*parts)
    return [part._replace(y=part.y.astype(float)) for part in parts]
