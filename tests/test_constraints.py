"""Penalties, and monotone and interaction constraints."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gpugbm.forest import LEAF
from gpugbm.params import QUANTITY_OBJECTIVES
from tests.checks import variant
from tests.data import base, mixed, raw_table, targets_for
from tests.naive import NaiveBooster

PENALTIES = [{"reg_alpha": 4.0}, {"gamma": 6.0}, {"max_delta_step": 0.8}]


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("n_classes", [0, 2])
def test_penalties_match_the_naive_grower(device, penalty, n_classes):
    X, y = mixed(300, 4, n_classes)
    X, weights = np.round(2 * X), np.random.default_rng(0).uniform(0.5, 2, 300)
    parameters = {"n_estimators": 2, "max_depth": 3, **penalty}
    model = (device.classifier if n_classes else device.regressor)(**parameters).fit(X, y, weights)
    scores = getattr(model, "decision_function", model.predict)(X)
    naive, free = (
        NaiveBooster(**one).fit(X, y, weights, n_classes).scores(X)[:, 0]
        for one in (parameters, parameters | dict.fromkeys(penalty, 0))
    )
    assert_allclose(scores, naive, atol=1e-9)
    assert np.abs(scores - free).max() > 1e-3


def along(model, X, column):
    """Predictions as (rows, steps, outputs), as one column rises."""
    grid = np.repeat(X[:60], 41, axis=0)
    grid[:, column] = np.tile(np.linspace(-4, 4, 41), 60)
    return getattr(model, "predict_proba", model.predict)(grid).reshape(60, 41, -1)


@pytest.mark.parametrize("name", [*QUANTITY_OBJECTIVES, "log_loss"])
@pytest.mark.parametrize("n_rows", [1000, 40_000])
def test_monotone_under_every_objective(cpu, name, n_rows):
    X, signal = base(n_rows)
    X[::7, 1] = np.nan
    settings = {"n_estimators": 20, "learning_rate": 0.5, "monotone_constraints": [1, -1, 0, 1]}
    if name == "log_loss":
        model, outputs = cpu.classifier(**settings).fit(X, signal > 0), [1]
    else:
        settings |= {"quantile": [0.1, 0.5, 0.9]} if name == "quantile" else {}
        model = cpu.regressor(objective=name, **settings).fit(X, targets_for(name, signal / 3))
        outputs = [0, 1, 2] if name == "quantile" else [0]
    for column, sign in [(0, 1), (1, -1), (3, 1)]:
        assert (sign * np.diff(along(model, X, column)[..., outputs], axis=1) >= 0).all()
    assert np.ptp(along(model, X, 0)[..., outputs], axis=1).mean() > 0.5
    assert (np.diff(along(model, X, 2)[..., outputs], axis=1) < 0).any()


def test_a_true_constraint_costs_nothing(cpu):
    (X, y), held_out = base(), base(seed=1)
    free = cpu.regressor(n_estimators=100).fit(X, y)
    bound = variant(free, monotone_constraints={0: 1, 2: 1}).fit(X, y)
    assert bound.score(*held_out) > free.score(*held_out) - 1e-3


def test_the_default_fit_is_monotone_by_name(cpu):
    X, y = base(500)
    frame = pd.DataFrame(X, columns=[*"abcd"])
    frame.insert(0, "when", pd.date_range("2024-01-01", periods=500))
    model = cpu.regressor(monotone_constraints={"b": 1}).fit(frame, y)
    assert (
        np.diff([model.predict(frame.assign(b=b)) for b in np.linspace(-3, 3, 20)], axis=0) >= 0
    ).all()


def paths(model):
    """The columns on each path from a root to a leaf."""
    forest, columns = model.forest_, model.schema_.feature_columns()
    stack = [(start, start, frozenset()) for start in forest.tree_starts[:-1]]
    while stack:
        start, node, used = stack.pop()
        if forest.left[node] == LEAF:
            yield used
        else:
            used |= {int(columns[forest.feature[node]])}
            stack += [(start, start + forest.left[node] + side, used) for side in range(2)]


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("spare_groups", [0, 70])
def test_a_path_stays_within_one_group(cpu, store, spare_groups):
    X, y = mixed(2000, 7)
    groups = [[0]] * spare_groups + [[0, 3], [3, 6], [1, 2]]
    model = cpu.regressor(n_estimators=40, interaction_constraints=groups).fit(store(X), y)
    seen, allowed = set(paths(model)), [*map(set, groups), {4}, {5}]
    assert all(any(path <= group for group in allowed) for path in seen)
    assert {frozenset({0, 3}), frozenset({3, 6})} <= seen


def test_no_groups_give_an_additive_model(cpu):
    columns, y = raw_table(600)
    model = cpu.regressor(n_estimators=30, interaction_constraints=[]).fit(pd.DataFrame(columns), y)
    assert set(paths(model)) == {frozenset({column}) for column in range(5)}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotone_constraints": [1]}, "1 entries, and X has 5 columns"),
        ({"monotone_constraints": {"age": 1}}, "'age', which is not a column"),
        ({"monotone_constraints": {"city": 1}}, "'city' holds text"),
        ({"monotone_constraints": {"when": 1}}, "'when' holds dates"),
        ({"monotone_constraints": {"member": 1}}, "more than two classes"),
        ({"interaction_constraints": [[0, 5]]}, "5, which is not a column"),
    ],
)
def test_refusals(cpu, parameters, message):
    with pytest.raises(ValueError, match=message):
        cpu.classifier(**parameters).fit(pd.DataFrame(raw_table(90)[0]), np.arange(90) % 3)
