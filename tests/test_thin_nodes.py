"""A node that is searched with no histogram gets the split that one would give."""

import pytest

from gpugbm import Dataset
from gpugbm.backends.cpu import backend, grow
from tests.checks import variant
from tests.fits import assert_same_fit, fitted, make_fit

SPARSE = {"objective": "squared_error", "min_samples_leaf": 1}


@pytest.mark.parametrize(
    ("name", "n_rows", "parameters"),
    [
        ("plain", 900, {"thresholds": "random", "colsample_bynode": 0.5}),
        ("weights", 40_000, {"max_depth": 12}),
        ("classes", 900, {"max_leaves": 40, "max_depth": 0, "min_child_weight": 0}),
        ("constraints", 900, {}),
        ("deep", 900, {"min_child_weight": 1}),
        ("frame", 900, {}),
        ("sparse", 900, SPARSE),
        ("sparse", 900, SPARSE | {"thresholds": "random", "colsample_bytree": 0.7}),
    ],
)
def test_any_limit_gives_the_same_model(monkeypatch, name, n_rows, parameters):
    monkeypatch.setattr(backend, "WORK_PER_THREAD", 1)
    fit, models = make_fit(name, n_rows, **{"max_depth": 9} | parameters), []
    for limit, n_jobs in [(-1, 1), (60, 1), (300, 3), (2048, 2)]:
        monkeypatch.setattr(grow, "thin_limit", lambda layout, limit=limit: limit)
        models.append(fitted(fit._replace(model=variant(fit.model, n_jobs=n_jobs)), Dataset))
        assert_same_fit(models[0], models[-1])
