"""Seeded data sets."""

import datetime as dt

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


def raw_table(n_rows, seed=0):
    """Lists of numbers, text, booleans, dates and many-levelled text, each with some None."""
    random = np.random.default_rng(seed)
    adults, city, member, day, shop = (random.integers(0, n, n_rows) for n in (5, 4, 2, 90, 80))
    y = adults + 3 * (city % 2) + 2 * member + day / 30 + 3 * np.sin(shop)
    columns = {
        "adults [n]": adults.tolist(),
        "city": [["Oslo", "Lima", "Łódź", "Pune"][k] for k in city],
        "member": (member == 1).tolist(),
        "when": [dt.datetime(2024, 1, 1) + dt.timedelta(k) for k in day.tolist()],
        "shop": [f"shop {k}" for k in shop],
    }
    for start, values in enumerate(columns.values()):
        values[start::40] = [None] * len(values[start::40])
    return columns, y


def targets_for(objective, signal):
    """Noisy targets that follow `signal`, in the objective's domain."""
    random, mean = np.random.default_rng(2), np.exp(np.clip(signal, -3, 3))
    if objective in ("poisson", "tweedie"):
        return random.poisson(mean) * (
            1.0 if objective == "poisson" else random.gamma(5, 0.2, len(mean))
        )
    if objective == "gamma":
        return random.gamma(5, mean / 5)
    return mean / (1 + mean) if objective == "cross_entropy" else signal
