"""Gradient boosting the slow and obvious way, in floats. It shares no code with gpugbm."""

from dataclasses import dataclass
from itertools import product

import numpy as np

TIE = 1e-10  # of gains this close, the first wins


def squared_error(scores, targets):
    return scores - targets, np.ones_like(scores)


def binary_log_loss(scores, targets):
    probability = 1 / (1 + np.exp(-scores))
    return probability - targets, probability * (1 - probability)


def multiclass_log_loss(scores, targets):
    probability = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return probability - targets, 2 * probability * (1 - probability)


@dataclass
class Node:
    cover: float
    value: float = 0.0
    gain: float = 0.0
    feature: int = -1
    threshold: float = 0.0
    missing_left: bool = False
    children: tuple = ()

    def goes_left(self, X):
        column = X[:, self.feature]
        return np.where(np.isnan(column), self.missing_left, column <= self.threshold)

    def predict(self, X):
        if not self.children:
            return np.full(len(X), self.value)
        return np.where(self.goes_left(X), *(child.predict(X) for child in self.children))

    def breadth_first(self):
        nodes = [self]
        for node in nodes:
            nodes.extend(node.children)
        return nodes


@dataclass
class NaiveBooster:
    n_estimators: int
    max_depth: int
    learning_rate: float = 0.1
    reg_lambda: float = 1.0
    min_child_weight: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0
    max_delta_step: float = 0.0

    def fit(self, X, y, weights, n_classes):
        weights = np.ones(len(y)) if weights is None else weights
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        weights = weights / np.median(weights)
        distinct = [np.unique(column[~np.isnan(column)]) for column in X.T]
        self.thresholds = [[*(values[:-1] + values[1:]) / 2, np.inf] for values in distinct]

        targets = np.eye(n_classes)[y] if n_classes > 2 else y[:, None]
        mean = np.average(targets, axis=0, weights=weights)
        if n_classes == 0:
            derivatives, self.start = squared_error, mean
        elif n_classes == 2:
            derivatives, self.start = binary_log_loss, np.log(mean / (1 - mean))
        else:
            derivatives, self.start = multiclass_log_loss, np.log(mean / mean.max())

        self.trees = []
        for _ in range(self.n_estimators):
            gradients, hessians = derivatives(self.scores(X), targets)
            for gradient, hessian in zip(gradients.T, hessians.T, strict=True):
                self.trees.append(self._grow(X, gradient * weights, hessian * weights, 0))
        return self

    def scores(self, X):
        scores = np.tile(self.start, (len(X), 1))
        for number, tree in enumerate(self.trees):
            scores[:, number % len(self.start)] += tree.predict(X)
        return scores

    def _step(self, gradient, hessian):
        pull = np.sign(gradient.sum()) * max(abs(gradient.sum()) - self.reg_alpha, 0)
        limit = self.max_delta_step or np.inf
        return np.clip(-pull / (hessian.sum() + self.reg_lambda), -limit, limit)

    def _worth(self, gradient, hessian):
        step, curvature = self._step(gradient, hessian), hessian.sum() + self.reg_lambda
        return -(2 * gradient.sum() * step + curvature * step**2 + 2 * self.reg_alpha * abs(step))

    def _splits(self, X, gradient, hessian):
        for feature, thresholds in enumerate(self.thresholds):
            for missing_left, threshold in product([False, True], thresholds):
                node = Node(hessian.sum(), 0.0, 0.0, feature, threshold, missing_left)
                sides = [left := node.goes_left(X), ~left]
                if all(s.any() and hessian[s].sum() >= self.min_child_weight for s in sides):
                    worth = sum(self._worth(gradient[side], hessian[side]) for side in sides)
                    node.gain = worth - self._worth(gradient, hessian)
                    yield node

    def _grow(self, X, gradient, hessian, depth):
        best = Node(hessian.sum(), self.learning_rate * self._step(gradient, hessian))
        for node in self._splits(X, gradient, hessian) if depth < self.max_depth else ():
            best = node if node.gain > max(best.gain + TIE, self.gamma) else best
        if best.feature < 0:
            return best
        left, missing = best.goes_left(X), np.isnan(X[:, best.feature])
        if not missing.any():  # a missing value met later follows the majority
            best.missing_left = hessian[left].sum() >= hessian[~left].sum() - TIE
        elif (left == ~missing).all():
            best.threshold = np.inf
        best.children = tuple(
            self._grow(X[side], gradient[side], hessian[side], depth + 1) for side in (left, ~left)
        )
        return best
