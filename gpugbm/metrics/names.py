"""From `eval_metric` to metrics."""

import inspect
from collections.abc import Callable
from typing import Any

from gpugbm.backends.protocol import Backend
from gpugbm.metrics import pointwise, ranking
from gpugbm.metrics.metric import Measure, Metric, Scored, predictions_of
from gpugbm.objectives import Objective

# The first of each is the objective's own loss.
_OF_QUANTITIES = [
    Metric("rmse", pointwise.root_mean_squared_error),
    Metric("mae", pointwise.mean_absolute_error),
]
_OF_CLASSES = [
    Metric("logloss", pointwise.log_loss),
    Metric("error", pointwise.error_rate),
    Metric("auc", ranking.area_under_roc, greater_is_better=True),
    Metric("average_precision", ranking.average_precision, greater_is_better=True),
]
_OTHER_NAMES = {
    "log_loss": "logloss",
    "mlogloss": "logloss",
    "merror": "error",
    "aucpr": "average_precision",
    "roc_auc": "auc",
}


def _from_callable(function: Callable[..., Any]) -> Metric:
    """Like scikit-learn's, a function named `*_score` is maximised."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)

    def bind(backend: Backend, objective: Objective, rows: Scored) -> Measure:
        weighted = rows.weights is not None
        if weighted and "sample_weight" not in inspect.signature(function).parameters:
            raise ValueError(f"the rows have weights, so {name} must take sample_weight")
        keywords = {"sample_weight": rows.weights} if weighted else {}
        return lambda: float(
            function(
                rows.targets.copy(), predictions_of(backend, objective, rows.scores), **keywords
            )
        )

    return Metric(name, bind, getattr(function, "greater_is_better", name.endswith("_score")))


def metrics_named(wanted: Any, objective: Objective) -> list[Metric]:
    """`wanted` is None, a name, a callable or a list of those."""
    suitable = _OF_QUANTITIES if objective.probabilities is None else _OF_CLASSES
    by_name = {metric.name: metric for metric in suitable}
    if wanted is None:
        return suitable[:1]
    metrics = []
    for one in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if callable(one):
            metrics.append(_from_callable(one))
        elif metric := by_name.get(_OTHER_NAMES.get(one) or one):
            metrics.append(metric._replace(name=one))
        else:
            raise ValueError(
                f"eval_metric {one!r} is not one of {', '.join(by_name)} or a callable"
            )
    return metrics
