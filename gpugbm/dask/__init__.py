"""The estimators on a Dask cluster, with one device to a worker. See docs/dask.md."""

from gpugbm.extras import extra

extra("distributed", "dask")

from gpugbm.dask.crew import WorkerLostError  # noqa: E402
from gpugbm.dask.estimators import DaskGBMClassifier, DaskGBMRanker, DaskGBMRegressor, cv  # noqa: E402

__all__ = ["DaskGBMClassifier", "DaskGBMRanker", "DaskGBMRegressor", "WorkerLostError", "cv"]
