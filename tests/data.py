"""Seeded data sets."""

import numpy as np


def base(n_rows=2000, seed=0):
    """A regression on four features, on which 100 trees reach a held-out R² near 0.98."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, 3 * X[:, 0] + 2 * np.sin(2 * X[:, 1]) + X[:, 2] + 0.3 * random.normal(size=n_rows)


def mixed(n_rows, n_features, n_classes=0, seed=0):
    """Continuous, few-valued and mostly-zero columns with missing values; signal at both ends."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    X[:, 1::3] = np.round(2 * X[:, 1::3])
    X[:, 2::5] *= random.random(X[:, 2::5].shape) < 0.2
    y = X[:, 0] + X[:, -1] * X[:, n_features // 2] + X[:, -1] + 0.5 * random.normal(size=n_rows)
    missing = random.random(X[:, ::2].shape) < 0.1
    X[:, ::2][missing] = np.nan
    y += missing[:, 0]
    return X, (y.argsort().argsort() * n_classes // n_rows if n_classes else y)
