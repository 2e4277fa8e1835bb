"""From `eval_metric` to metrics."""

import inspect
from collections.abc import Callable
from typing import Any

from gpugbm.backends.protocol import Backend
from gpugbm.metrics import pointwise, ranking
from gpugbm.metrics.metric import Measure, Metric, Scored, predictions_of
from gpugbm.objectives import Objective

_OF_QUANTITIES = [
    Metric("rmse", pointwise.root_mean_squared_error),
    Metric("mae", pointwise.mean_absolute_error),
]
_OF_CLASSES = [
    Metric("logloss", pointwise.own_loss),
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


def _takes_weights(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters)


def _named_apart(metrics: list[Metric]) -> list[Metric]:
    """Results are kept by name, and two lambdas or partials of one function share theirs."""
    by_name: dict[str, Metric] = {}
    for metric in metrics:
        name, number = metric.name, 1
        while name in by_name:
            name = f"{metric.name}_{(number := number + 1)}"
        by_name[name] = metric._replace(name=name)
    return list(by_name.values())


def _from_callable(function: Callable[..., Any]) -> Metric:
    """Like scikit-learn's, a function named `*_score` is maximised.

    It gets NumPy arrays of its own on every device, so that it works wherever the fit runs.
    """
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)

    def bind(backend: Backend, objective: Objective, rows: Scored) -> Measure:
        if rows.weights is not None and not _takes_weights(function):
            raise ValueError(f"the rows have weights, so {name} must take sample_weight")
        targets = backend.to_host(rows.targets)
        weights = None if rows.weights is None else backend.to_host(rows.weights)

        def measure() -> float:
            predicted = backend.to_host(predictions_of(backend, objective, rows.scores))
            keywords = {} if weights is None else {"sample_weight": weights.copy()}
            return float(function(targets.copy(), predicted, **keywords))

        return measure

    return Metric(name, bind, getattr(function, "greater_is_better", name.endswith("_score")))


def suitable_metrics(objective: Objective) -> list[Metric]:
    """The first is the objective's own loss."""
    if objective.classifies:
        return _OF_CLASSES
    by_error = {"squared_error": _OF_QUANTITIES, "absolute_error": _OF_QUANTITIES[::-1]}
    own = Metric(objective.name, pointwise.own_loss)
    return by_error.get(objective.name, [own, *_OF_QUANTITIES])


def metrics_named(wanted: Any, objective: Objective) -> list[Metric]:
    """`wanted` is None, a name, a callable or a list of those."""
    suitable = suitable_metrics(objective)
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
    return _named_apart(metrics)
