"""From `eval_metric` to metrics."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from gpugbm.backends.protocol import Backend
from gpugbm.metrics import curves, pointwise, ranking, survival
from gpugbm.metrics.metric import Measure, Metric, Scored, predictions_of
from gpugbm.objectives import Objective
from gpugbm.objectives.objective import BOUNDS, QUERIES
from gpugbm.params import CUSTOM, MAX_ROWS

_OF_QUANTITIES = [
    Metric("rmse", pointwise.root_mean_squared_error),
    Metric("mae", pointwise.mean_absolute_error),
]
_OF_CLASSES = [
    Metric("logloss", pointwise.own_loss),
    Metric("error", pointwise.error_rate),
    Metric("auc", curves.area_under_roc, greater_is_better=True),
    Metric("average_precision", curves.average_precision, greater_is_better=True),
]
_OTHER_NAMES = {
    "log_loss": "logloss",
    "mlogloss": "logloss",
    "merror": "error",
    "aucpr": "average_precision",
    "roc_auc": "auc",
}


def _of_queries(name: str) -> Metric | None:
    if not (match := re.fullmatch(r"(ndcg|map)(?:@([1-9][0-9]{0,8}))?", name)):
        return None
    bind = partial(ranking.mean_over_queries, match[1] == "ndcg", int(match[2] or MAX_ROWS))
    return Metric(name, bind, greater_is_better=True)


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(one.name == keyword or one.kind is one.VAR_KEYWORD for one in parameters)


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
        if rows.weights is not None and not _takes(function, "sample_weight"):
            raise ValueError(f"the rows have weights, so {name} must take sample_weight")
        targets, extras = backend.to_host(rows.targets), {}
        if rows.weights is not None:
            extras["sample_weight"] = backend.to_host(rows.weights)
        if objective.labels == QUERIES:
            extras |= {"qid": targets[:, 1].astype(int)} if _takes(function, "qid") else {}
            targets = targets[:, 0]

        def measure() -> float:
            predicted = backend.to_host(predictions_of(backend, objective, rows.scores))
            keywords = {keyword: values.copy() for keyword, values in extras.items()}
            return float(function(targets.copy(), predicted, **keywords))

        return measure

    return Metric(name, bind, getattr(function, "greater_is_better", name.endswith("_score")))


def suitable_metrics(objective: Objective) -> list[Metric]:
    """The first is the default: the objective's own loss, where it has one."""
    if objective.name == "log_loss":
        return _OF_CLASSES
    if objective.labels == QUERIES:
        return list(filter(None, map(_of_queries, ("ndcg@10", "ndcg", "map@10", "map"))))
    if objective.labels == BOUNDS:
        loss = pointwise.own_loss if objective.loss else survival.partial_likelihood
        return [Metric(objective.name, loss), Metric("concordance", survival.concordance, True)]
    if objective.name == CUSTOM:
        return _OF_QUANTITIES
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
        elif objective.labels == QUERIES and (metric := _of_queries(one)):
            metrics.append(metric)
        else:
            raise ValueError(
                f"eval_metric {one!r} is not one of {', '.join(by_name)} or a callable"
            )
    return _named_apart(metrics)
