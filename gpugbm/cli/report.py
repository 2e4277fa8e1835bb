"""`gpugbm report`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from gpugbm.cli import options
from gpugbm.cli.evaluate import model_and_metrics, read_judged, with_judging_options
from gpugbm.cli.roles import Roles
from gpugbm.estimators.faces import load
from gpugbm.estimators.judging import scored
from gpugbm.plots.reporting import assemble
from gpugbm.plots.sample import chosen, sample_size


class _Reservoir:
    """The rows that a report would choose from the whole table, kept as its batches pass."""

    def __init__(self, size: int) -> None:
        self._size, self._n_seen, self._rows = size, 0, np.arange(0)
        self.table: Any = None

    def add(self, batch: Any) -> None:
        import pyarrow as pa

        rows = np.concatenate([self._rows, self._n_seen + np.arange(len(batch))])
        tables = [batch] if self.table is None else [self.table, batch]
        kept = chosen(rows, self._size)
        self.table = pa.concat_tables(tables, promote_options="permissive").take(kept)
        self._rows, self._n_seen = rows[kept], self._n_seen + len(batch)


@with_judging_options
def report(
    model: options.Model,
    data: options.Data,
    *,
    out: Annotated[Path, Option(metavar="PAGE", help="Where to write it.")] = Path("report.html"),
    roles: Roles,
    written: options.FileOptions,
    values: dict[str, Any],
) -> None:
    """Write one HTML page with a model's metrics and plots, on a table that has the true values.

    The table is read as `evaluate` reads it.
    """
    options.check_output(out, model, data)
    estimator, names = model_and_metrics(model, values, load)
    sample = _Reservoir(sample_size(estimator))
    judged = read_judged(estimator, data, roles, written, sample.add)
    rows = scored(estimator, judged.dataset(), judged.features)
    assemble(estimator, rows, sample.table, names, f"{model.name} on {data.name}").save(out)
    print(f"Saved {out}")
