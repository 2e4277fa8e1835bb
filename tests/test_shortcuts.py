"""The CPU's shortcuts leave every model as it was."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpugbm import Dataset
from gpugbm.backends import trainer
from gpugbm.backends.cpu import backend, layouts, split
from gpugbm.backends.cpu.ceilings import fill_ceilings, gauge_of, lane_of, set_ceiling
from gpugbm.backends.cpu.ranks import make_guides, rank_values
from gpugbm.backends.cpu.samples import sort_sample
from gpugbm.backends.cpu.team import Bound, Team
from gpugbm.maths.candidates import Candidates
from gpugbm.maths.categories import category_split
from gpugbm.maths.fixed_point import Scales, Sums
from gpugbm.maths.keys import INFINITY_KEY, MISSING_KEY, keys_of
from gpugbm.maths.rules import FreeJudge
from tests.checks import variant
from tests.fits import assert_same_fit, fitted, make_fit


def _bound_group(task, worker, cells, judge, largest, ceilings, out):
    gauge = gauge_of(judge, largest, True)
    fill_ceilings(cells, 2, gauge, ceilings)
    out[0] = gauge.to_merit


def _bound_set(task, worker, cells, judge, candidates, order, out):
    out[0] = set_ceiling(cells, 16, candidates.n_bins[0], judge)
    out[1] = category_split(cells, None, 0, 16, candidates, 0, judge, order).merit


def _random_node(random, n_bins):
    """Eight features' (bins, features, 2) sums over rows of any scale, mean and spread."""
    n_rows, bits = round(10 ** random.uniform(0.5, 3)), random.integers(4, 48, 2)
    rows = random.normal(size=(n_rows, 2)) ** random.integers(1, 9) + random.choice([0, 1, 1e5])
    rows = (rows / abs(rows).max(axis=0) * 2.0**bits).astype(np.int64)
    rows[:, 1] = abs(rows[:, 1])
    cells = np.zeros((n_bins, 8, 2), np.int64)
    np.add.at(cells, (random.integers(0, n_bins, (n_rows, 8)), np.arange(8)), rows[:, None])
    total = Sums(*rows.sum(axis=0).tolist())
    penalty = total.hessian * 10 ** random.uniform(-7, 3) * float(random.integers(2))
    least = max(total.hessian * 10 ** random.uniform(-7, -0.5), 1.0)
    scales = Scales(1.0, 1.0, 1.0, 1.0, penalty, least, 0.0, 0, 1)
    return cells, FreeJudge(total, scales), n_rows * 2.0 ** int(bits[0])


def _merits(cells, judge):
    """(sides, thresholds, features), from the textbook's gain."""
    left = cells[1:].cumsum(axis=0) + np.array([0, 1])[:, None, None, None] * cells[0]
    (gl, hl), (gr, hr) = (np.moveaxis(one, -1, 0) * 1.0 for one in (left, judge.total - left))
    a, b = hl + judge.scales.reg_lambda, hr + judge.scales.reg_lambda
    allowed = np.minimum(hl, hr) >= judge.scales.min_hessian
    return np.divide((gl * b - gr * a) ** 2, a * b, out=np.zeros(a.shape), where=allowed)


def test_no_threshold_is_above_its_ceiling():
    random, shares = np.random.default_rng(0), []
    ceilings, unit = np.empty(split.CEILINGS_SHAPE[1:], np.float32), np.empty(1)
    for _ in range(1500):
        cells, judge, largest = _random_node(random, 128)
        Bound(_bound_group, cells.reshape(-1), judge, largest, ceilings, unit)()
        if unit[0]:
            merits = np.pad(_merits(cells, judge).max(axis=0), [(0, 1), (0, 0)])
            bounds = ceilings[:, list(map(lane_of, range(8)))] * unit
            assert (bounds[:-1] >= merits.reshape(16, 8, 8).max(axis=1)).all()
            assert_array_equal(bounds[-1], bounds[:-1].max(axis=0))
            shares += [merits.max() / bounds.max()] if merits.any() else []
    assert len(shares) > 700 and np.median(shares) > split.HOPE


def test_no_set_is_above_its_ceiling():
    random, order, out = np.random.default_rng(0), np.empty(64, np.int64), np.empty(2)
    for _ in range(1500):
        cells, judge, _ = _random_node(random, n_bins := int(random.choice([2, 3, 9, 63])))
        candidates = Candidates(np.array([n_bins]), np.ones(1, np.uint8), 1, 1, 0)
        Bound(_bound_set, cells.reshape(-1), judge, candidates, order, out)()
        assert not out[0] < out[1]


def _rank(task, worker, guides, words, ranks, out):
    rank_values(guides, 0, words, ranks, out)


@pytest.mark.parametrize("room", [256, 768])
def test_values_are_ranked_as_a_binary_search_ranks_them(room):
    random = np.random.default_rng(0)
    extremes = [-math.inf, -1.7e308, -5e-324, -0.0, 0.0, 5e-324, 1.7e308, math.inf]
    kinds = [
        random.normal(size=room),
        random.normal(size=room) ** 9,
        np.exp(random.uniform(-700, 700, room)) * random.choice([-1, 1], room),
        1e15 + np.arange(room) / 8,
        np.arange(room) * 5e-324,
        np.concatenate([extremes, random.normal(size=room)]),
    ]
    for kind, count in itertools.product(kinds, (0, 1, 2, 3, 4, 8, 128, room - 2)):
        own, bounds = np.unique(kind[:count]), np.full((1, room), INFINITY_KEY)
        bounds[0, : len(own) + 1] = MISSING_KEY, *keys_of(own)
        if count % 2:  # as with categories, no bound is the missing key
            bounds = np.append(bounds[:, 1:], [[INFINITY_KEY]], axis=1)
        near = [np.nextafter(own, -math.inf), own, np.nextafter(own, math.inf)]
        values = np.concatenate([[math.nan], *near, extremes, kind])
        expected = [0, *np.searchsorted(bounds[0], keys_of(values[1:]))]
        ranks, out = np.empty((2, len(values)), np.int32)
        Bound(_rank, make_guides(Team(1), bounds), values.view(np.int64), ranks, out)()
        assert_array_equal(out, expected)


def test_a_sample_is_sorted_whether_or_not_it_fits_float32():
    values = np.random.default_rng(0).normal(size=(5, 100)).astype(np.float32).astype(float)
    values[:, :5] = math.inf, -math.inf, 0, 2.0**-149, -(2.0**-149)
    values[1:4, 5] = 0.1, 1e300, 1e-300
    keys = keys_of(values)
    keys[:2, 50::3] = keys[4] = MISSING_KEY
    expected = np.sort(keys)
    sort_sample(Team(1), keys)
    assert_array_equal(keys, expected)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("classes", {}),
        ("classes", {"sampling_method": "gradient_based", "max_leaves": 7, "reg_alpha": 0.1}),
        ("holdout", {}),
        ("vectors", {"multi_strategy": "one_output_per_tree"}),
        ("sparse", {}),
        ("default classes", {}),
    ],
)
def test_outputs_in_turns_give_the_same_model(monkeypatch, short_recipe, name, parameters):
    fit, real, sizes = make_fit(name, 300, **parameters), trainer.turn_size, []
    expected = fitted(fit, Dataset)
    monkeypatch.setattr(backend, "TURN_ROWS", 1)
    monkeypatch.setattr(
        trainer, "turn_size", lambda *given: sizes.append(real(*given)) or sizes[-1]
    )
    assert_same_fit(expected, fitted(fit, Dataset))
    assert set(sizes) == {1}


def test_watched_rows_take_only_the_first_members_trees(monkeypatch, short_recipe):
    def reported():
        seen = []
        fit = make_fit("default classes", 300, callbacks=[lambda one: seen.append(repr(one))])
        fitted(fit._replace(watches=True), Dataset)
        return seen

    expected = reported()
    monkeypatch.setattr(backend, "TURN_ROWS", 1)
    assert reported() == expected and "validation_0" in expected[0]


@pytest.mark.parametrize("name", ["classes", "best first", "frame", "sparse"])
def test_threads_may_share_a_node_by_rows_or_by_features(monkeypatch, name):
    fit = make_fit(name, 900)
    expected = fitted(fit, Dataset)
    monkeypatch.setattr(backend, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(layouts, "PART_COST", 0)
    for least_rows, n_jobs in [(1, 4), (200, 2), (10**6, 2)]:
        monkeypatch.setattr(layouts, "LEAST_PART_ROWS", least_rows)
        threaded = fit._replace(model=variant(fit.model, n_jobs=n_jobs))
        assert_same_fit(expected, fitted(threaded, Dataset))
