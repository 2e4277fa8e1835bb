"""Metrics, computed on the device from exact sums, so that both devices stop at the same round."""

from gpugbm.metrics.metric import Metric, Scored
from gpugbm.metrics.names import metrics_named

__all__ = ["Metric", "Scored", "metrics_named"]
