"""Host memory beyond the input: 2 bytes a cell, 64 a row for each output, and a bounded pool."""

import numpy as np
import pytest

from gpugbm.backends.cpu import grow
from tests.checks import peak_bytes
from tests.data import mixed

POOL_BYTES = 4 << 20
FIXED_BYTES = 4 << 20  # edges, scratch and a batch of finished trees


def fit_peak(model, *data):
    model.fit(*(array[:500] for array in data))  # loading and compiling kernels does not count
    return peak_bytes(model.fit, *data)


@pytest.mark.parametrize(
    ("shape", "n_classes", "dtype", "order", "weighted"),
    [
        ((400_000, 28), 0, "f4", "C", False),
        ((400_000, 28), 2, "f8", "F", True),
        ((1_000_000, 1), 0, "f8", "C", True),
        ((200_000, 33), 5, "f4", "C", False),
    ],
)
def test_a_fit_stays_within_its_budget(cpu, monkeypatch, shape, n_classes, dtype, order, weighted):
    monkeypatch.setattr(grow, "POOL_BYTES", POOL_BYTES)
    X, y = mixed(*shape, n_classes)
    weights = [np.arange(len(y)) % 100] if weighted else []
    model = (cpu.classifier if n_classes else cpu.regressor)(n_estimators=2, n_jobs=2)
    peak = fit_peak(model, X.astype(dtype, order), y, *weights)
    per_row = 2 * shape[1] + 64 * model.forest_.n_outputs
    assert peak < len(y) * per_row + POOL_BYTES + FIXED_BYTES


def test_depth_does_not_double_memory(cpu):
    X, y = mixed(50_000, 40)
    shallow, deep = (
        fit_peak(cpu.regressor(n_estimators=1, max_depth=depth, n_jobs=2), X, y)
        for depth in (8, 16)
    )
    nodes = 256 * 2 * len(y)
    assert deep < shallow + nodes


def test_the_pool_is_bounded_with_many_threads(cpu, monkeypatch):
    X, y = mixed(3000, 400)
    model = cpu.regressor(n_estimators=1, max_depth=10, n_jobs=16)
    monkeypatch.setattr(grow, "POOL_BYTES", pool_bytes := 32 << 20)
    edges_and_scratch = 4096 * X.shape[1] + (256 << 10) * model.n_jobs
    budget = 2 * X.size + 64 * len(y) + pool_bytes + edges_and_scratch + FIXED_BYTES
    assert fit_peak(model, X, y) < budget


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_prediction_does_not_copy_its_input(cpu, dtype):
    X, y = mixed(100_000, 20)
    model = cpu.regressor(n_estimators=2).fit(X[:500], y[:500])
    model.predict(X[:500])
    assert peak_bytes(model.predict, X.astype(dtype)[::-1]) < 16 * len(X)
