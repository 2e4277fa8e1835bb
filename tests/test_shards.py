"""Rows that are dealt out to workers give the model of one process, on either device."""

from functools import partial

import numpy as np
import pytest

from gpugbm import Dataset, cv
from gpugbm.backends import binning
from gpugbm.backends.cpu import backend, grow
from tests.checks import variant
from tests.crews import dealt, on_crew
from tests.devices import cuda_module
from tests.fits import DEFAULT_FITS, FITS, assert_same_fit, fitted, make_fit

# The worker of each piece. Worker 0's has weight 0 in some fits, and worker 3 has none.
FOUR_WORKERS, TWO_WORKERS = (4, [0, 1, 2, 1, 2]), (2, [1, 0, 1])


def check_on_crew(fit, n_workers, holders, device=None, **keywords):
    expected = fitted(fit, Dataset, **keywords)

    def work(crew):
        model = variant(
            fit.model, device=device.name if device else "cpu", n_jobs=1 + crew.rank % 3
        )
        return fitted(fit._replace(model=model), partial(dealt, crew, holders), **keywords)

    for model in on_crew(n_workers, work, device.xp if device else np):
        assert_same_fit(expected, model)
    return expected


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("n_rows", [700, 50_000])
def test_each_kind_of_fit(monkeypatch, name, n_rows):
    monkeypatch.setattr(backend, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 20_000)
    check_on_crew(make_fit(name, n_rows), *FOUR_WORKERS)


@pytest.mark.parametrize("name", DEFAULT_FITS)
def test_default_fits(short_recipe, name):
    check_on_crew(make_fit(name, 700), *TWO_WORKERS)


@pytest.mark.parametrize("name", FITS)
def test_each_kind_of_fit_on_gpus(gpu, name):
    gpu.skip_race_checks()
    workers = FOUR_WORKERS if name in ("weights", "sparse") else TWO_WORKERS
    check_on_crew(make_fit(name, 160, n_estimators=2, max_depth=3), *workers, gpu)


def test_rounding_and_wide_rows_on_gpus(gpu):
    gpu.skip_race_checks()
    fit = make_fit("plain", 33_000, n_estimators=1, max_depth=2)
    weights = np.where(np.arange(33_000) % 100, 1.0, 1e5)
    check_on_crew(fit._replace(labels={"sample_weight": weights}), *TWO_WORKERS, gpu)


@pytest.mark.parametrize("name", ["classes", "best first"])
def test_pools_too_small_for_a_level(device, monkeypatch, name):
    monkeypatch.setattr(grow if device.kind == "cpu" else cuda_module("grow"), "POOL_BYTES", 1)
    check_on_crew(make_fit(name, 200, n_estimators=1), *TWO_WORKERS, device)


def test_workers_of_unequal_size_keep_the_same_histograms():
    check_on_crew(make_fit("plain", 50_000, max_leaves=63, max_depth=0), *FOUR_WORKERS)


def test_a_value_that_only_one_worker_has_gets_its_bin():
    fit = make_fit("plain", 200_000, max_depth=1, n_estimators=1)
    flag = np.zeros((200_000, 1))
    flag[[5, 7]] = 1
    assert check_on_crew(fit._replace(X=flag, y=flag[:, 0]), *TWO_WORKERS).forest_.feature[0] == 0


def test_copies_of_a_row_are_found_across_workers():
    fit = make_fit("plain", 400, early_stopping_rounds=2)
    check_on_crew(fit._replace(X=np.tile(fit.X, (2, 1)), y=np.tile(fit.y, 2)), *TWO_WORKERS)


@pytest.mark.parametrize("n_rows", [700, 900])
def test_continued_training(n_rows):
    earlier = fitted(make_fit("frame", 700), Dataset)
    check_on_crew(make_fit("frame", n_rows), *FOUR_WORKERS, init_model=earlier)


def test_cross_validation():
    model, X, y, labels, _ = make_fit("frame", 700)
    expected = cv(model, X, y, **labels)
    for result in on_crew(2, lambda crew: cv(model, dealt(crew, [1, 0, 1], X, y, **labels))):
        np.testing.assert_equal(result, expected)


def test_the_first_worker_calls_back_for_all():
    seen = []
    fit = make_fit("plain", 300, callbacks=[lambda this: seen.append(this) or len(seen) == 2])
    models = on_crew(2, lambda crew: fitted(fit, partial(dealt, crew, [0, 1])))
    assert [model.forest_.n_rounds for model in models] == [len(seen)] * 2 == [2, 2]
