"""Small fits and predictions for compute-sanitizer to watch."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from gpugbm.cli.workload import COLUMN_KINDS, Workload
from gpugbm.maths.fixed_point import SMALL_DATA_ROWS

# Just large enough for narrow rows and two tiles of columns. A few heavy weights give wide rows.
WORKLOAD = Workload(
    SMALL_DATA_ROWS + 1, 33, rounds=3, depth=4, classes=3, column_kinds=COLUMN_KINDS
)
FEW_ROWS = 2000


def _agree(X: Any, y: np.ndarray, *more: Any, **parameters: Any) -> bool:
    gpu, cpu = (
        WORKLOAD.estimator(device=name, **parameters).fit(X, y, *more) for name in ("cuda", "cpu")
    )
    return (
        gpu.forest_ == cpu.forest_
        and gpu.evals_result_ == cpu.evals_result_
        and np.array_equal(gpu.predict_proba(X), cpu.predict_proba(X))
    )


def devices_agree() -> bool:
    X, y = WORKLOAD.training_data()
    weights = np.where(np.arange(len(X)) % 1000 == 0, 1e4, 1.0)
    few, labels = X[:FEW_ROWS], y[:FEW_ROWS]
    coded = np.column_stack([few, np.arange(FEW_ROWS) % 7 + 3 * labels])
    stored = sparse.csr_array(np.where(few > 1, few, 0))
    return (
        _agree(X, y, weights)
        and _agree(coded, labels, categorical_features=[X.shape[1]], early_stopping_rounds=2)
        and _agree(stored, labels, None, [(stored, labels)], subsample=0.5, colsample_bynode=0.5)
    )


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # the pool would hide overruns and stale reads from the sanitizer
    sys.exit(0 if devices_agree() else "the GPU's model or predictions differ from the CPU's")
