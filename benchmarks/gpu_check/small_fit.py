"""A small fit and prediction for compute-sanitizer to watch."""

import sys

import numpy as np

from gpugbm.cli.workload import COLUMN_KINDS, Workload
from gpugbm.maths.fixed_point import SMALL_DATA_ROWS

# Just large enough for narrow rows and two tiles of columns. A few heavy weights give wide rows.
WORKLOAD = Workload(
    SMALL_DATA_ROWS + 1, 33, rounds=3, depth=4, classes=3, column_kinds=COLUMN_KINDS
)


def devices_agree() -> bool:
    X, y = WORKLOAD.training_data()
    weights = np.where(np.arange(len(X)) % 1000 == 0, 1e4, 1.0)
    gpu, cpu = (WORKLOAD.estimator(device=name).fit(X, y, weights) for name in ("cuda", "cpu"))
    return gpu.forest_ == cpu.forest_ and np.array_equal(gpu.predict_proba(X), cpu.predict_proba(X))


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # the pool would hide overruns and stale reads from the sanitizer
    sys.exit(0 if devices_agree() else "the GPU's model or predictions differ from the CPU's")
