"""Held-out losses, by scikit-learn, SciPy and NumPy. Each takes `Rows` and predictions."""

import numpy as np
from scipy import special, stats
from sklearn import metrics


def of_targets(loss, **keywords):
    return lambda rows, predicted: loss(rows.y, predicted, **keywords)


def rmse(rows, predicted):
    return np.sqrt(np.mean((rows.y - predicted) ** 2))


def huber(rows, predicted):
    return special.huber(1.0, rows.y - predicted).mean()


def normal(rows, predicted):
    return -stats.norm.logpdf(rows.y, *predicted.T).mean()


def cross_entropy(rows, predicted):
    predicted = predicted if predicted.shape == rows.y.shape else predicted[:, 1]
    return -(special.xlogy(rows.y, predicted) + special.xlog1py(1 - rows.y, -predicted)).mean()


def cox(rows, ratios):
    """For each event, over that of a constant, which is mostly the size of the risk sets."""
    order = np.argsort(-rows.y[:, 0])
    events, ratios = rows.y[order, 1] < np.inf, ratios[order]
    means = np.cumsum(ratios) / np.arange(1, len(order) + 1)
    return np.exp(np.log(means / ratios)[events].mean())


def aft(rows, times):
    z, events = np.log(rows.y[:, 0] / times), rows.y[:, 1] < np.inf
    return -np.where(events, stats.norm.logpdf(z), stats.norm.logsf(z)).mean()


def negative_ndcg(rows, scores):
    """At 10, over the queries that have something to order."""
    cuts = np.flatnonzero(np.diff(rows.qid)) + 1
    queries = zip(np.split(2.0**rows.y - 1, cuts), np.split(scores, cuts), strict=True)
    return -np.mean([metrics.ndcg_score([y], [own], k=10) for y, own in queries if np.ptp(y)])
