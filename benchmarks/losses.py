"""Each objective's held-out loss, of `Rows` and predictions, computed apart from every library."""

import numpy as np
from scipy import special, stats
from sklearn import metrics

from benchmarks.libraries import LEVEL, RANKINGS

LEAST_CHANCE = 1e-7  # XGBoost's float32 probabilities can round to 0 or 1


def _of_targets(loss, **keywords):
    return lambda rows, predicted: loss(rows.y, predicted, **keywords)


def _huber(rows, predicted):
    return special.huber(1.0, rows.y - predicted).mean()


def _normal(rows, predicted):
    return -stats.norm.logpdf(rows.y, *predicted.T).mean()


def _log(chances):
    return np.log(np.maximum(chances, LEAST_CHANCE))


def _cross_entropy(rows, predicted):
    predicted = predicted if predicted.shape == rows.y.shape else predicted[:, 1]
    return -(rows.y * _log(predicted) + (1 - rows.y) * _log(1 - predicted)).mean()


def _multiclass(rows, predicted):
    return -_log(predicted[np.arange(len(rows.y)), rows.y]).mean()


def _cox(rows, ratios):
    """For each event, over that of a constant, which is mostly the size of the risk sets."""
    order = np.argsort(-rows.y[:, 0])
    events, ratios = rows.y[order, 1] < np.inf, ratios[order]
    means = np.cumsum(ratios) / np.arange(1, len(order) + 1)
    return np.exp(np.log(means / ratios)[events].mean())


def _aft(rows, times):
    z, events = np.log(rows.y[:, 0] / times), rows.y[:, 1] < np.inf
    return -np.where(events, stats.norm.logpdf(z), stats.norm.logsf(z)).mean()


def _dcg(gains, scores):
    first = gains[np.argsort(-scores, kind="stable")[:10]]
    return (first / np.log2(np.arange(len(first)) + 2)).sum()


def _negative_ndcg(rows, scores):
    """At 10, over the queries that have something to order."""
    cuts = np.flatnonzero(np.diff(rows.qid)) + 1
    queries = zip(np.split(2.0**rows.y - 1, cuts), np.split(scores, cuts), strict=True)
    return -np.mean(
        [_dcg(gains, own) / _dcg(gains, gains) for gains, own in queries if np.ptp(gains)]
    )


LOSSES = {
    "squared_error": _of_targets(metrics.mean_squared_error),
    "absolute_error": _of_targets(metrics.mean_absolute_error),
    "quantile": _of_targets(metrics.mean_pinball_loss, alpha=LEVEL),
    "poisson": _of_targets(metrics.mean_poisson_deviance),
    "gamma": _of_targets(metrics.mean_gamma_deviance),
    "tweedie": _of_targets(metrics.mean_tweedie_deviance, power=1.5),
    "normal": _normal,
    "multiclass": _multiclass,
    "cox": _cox,
    "aft": _aft,
    **dict.fromkeys(("binary", "multilabel", "cross_entropy"), _cross_entropy),
    **dict.fromkeys(("huber", "custom", "compiled"), _huber),
    **dict.fromkeys(RANKINGS, _negative_ndcg),
}
