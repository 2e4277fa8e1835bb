"""The size of a fit or a prediction, in plain numbers."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpugbm.params import Parameters
from gpugbm.tables.matrix import Table
from gpugbm.tables.schema import marked_columns
from gpugbm.tables.sources import Source


class Job(NamedTuple):
    n_rows: int
    cells: int
    n_outputs: int
    n_rounds: int
    tree_work: int
    # The rest bears only on a fit's memory.
    binned_rows: int = 0  # those of the rows whose bins are on this device
    n_columns: int = 1
    stored_cells: int | None = None  # in the binned rows, if the table is sparse
    n_targets: int = 1
    # Columns of text or dates, which may each become several features. Slow for a wide frame.
    count_encoded: Callable[[], int] = lambda: 0
    kept_share: float = 1.0  # at least, of the rows and the cells, once weights of 0 are dropped
    watched_rows: int = 0
    watched_cells: int = 0  # all of a dense table's, or a sparse one's stored cells
    n_models: int = 1  # that `cv` boosts in step
    earlier_nodes: int = 0  # of a model that is continued
    has_bins: bool = False  # a `Dataset` holds them on a GPU already

    @classmethod
    def of(cls, source: Source, n_outputs: int, n_rounds: int) -> "Job":
        n_rows, n_own = source.n_rows, sum(map(len, source.in_pieces().spans))
        stored = source.n_stored and source.n_stored * n_own // n_rows
        time = n_rows, source.cell_count(), n_outputs, n_rounds, source.tree_work(n_rows)
        return cls(*time, n_own, source.n_columns, stored)

    def training_on(self, source: Source, weights: Any, parameters: Parameters) -> "Job":
        n_marked = len(marked_columns(source, parameters.categorical_features))
        count_encoded = cache(lambda: min(source.count_other_kinds() + n_marked, source.n_columns))
        return self._replace(
            count_encoded=count_encoded,
            kept_share=_kept_share(source, weights, vars(parameters).get("class_weight")),
        )

    def watching(self, sources: list[Source]) -> "Job":
        return self._replace(
            watched_rows=sum(source.n_rows for source in sources),
            watched_cells=sum(map(_cells_held, sources)),
        )


def _cells_held(source: Source) -> int:
    return source.n_rows * source.n_columns if source.n_stored is None else source.n_stored


def _kept_share(source: Source, weights: Any, class_weight: Any) -> float:
    """0 where it would take work to find out."""
    if isinstance(class_weight, dict) and not all(class_weight.values()):
        return 0.0
    if weights is None:
        return 1.0
    if not isinstance(weights, np.ndarray) or weights.dtype.kind not in "biuf":
        return 0.0
    share = np.count_nonzero(weights) / len(weights)
    table: Table = source.numbers
    if source.pieces is not None and (source.n_stored or source.pieces.crew.size > 1):
        return float(share == 1)
    if source.n_stored:
        return min(share, int(np.diff(table.indptr)[weights != 0].sum()) / table.nnz)
    return share
