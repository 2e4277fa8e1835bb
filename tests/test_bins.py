"""What holds for the bins of any column, on every device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpugbm.backends.binning import SAMPLE_ROWS, bin_table
from gpugbm.backends.protocol import Labels
from gpugbm.maths.keys import value_of

LARGEST = np.finfo(float).max


def binned(device, columns, max_bin=255):
    """For each column: the upper edges of its value bins, and each row's bin."""
    table = np.column_stack(columns).astype(float)
    with device.backend() as backend:
        labels = Labels(device.array(np.zeros(len(table))), None, device.xp.empty(0, np.int32))
        data = bin_table(backend, table, labels, max_bin, 0, {})
        by_column = np.split(data.features.bounds, data.features.starts[1:-1])
        return [
            (np.array([value_of(key) for key in bounds[1:].tolist()]), bins)
            for bounds, bins in zip(by_column, backend.to_host(data.bins.columns), strict=True)
        ]


def awkward_columns(n_rows):
    random = np.random.default_rng(0)
    normal, specials = random.normal(size=n_rows), [np.nan, np.inf, -np.inf, LARGEST, -LARGEST]
    return [
        normal,
        random.lognormal(0, 30, n_rows),
        normal * (random.random(n_rows) < 0.05),
        np.where(random.random(n_rows) < 0.1, random.choice(specials, n_rows), normal),
        random.choice([*specials, 0.0, -0.0, 5e-324, -5e-324], n_rows),
        1 + random.integers(0, 400, n_rows) * 2.0**-52,
        random.integers(0, 300, n_rows) * 1000 + random.random(n_rows),
        np.where(np.arange(n_rows) == 5, 1.0, np.nan),
        np.full(n_rows, np.nan),
        np.full(n_rows, 3.0),
    ]


@pytest.mark.parametrize(
    ("n_rows", "max_bin"), [(1, 255), (3000, 2), (3000, 32), (3000, 256), (SAMPLE_ROWS + 9, 255)]
)
def test_bins_are_ordered_and_hold_their_values(device, n_rows, max_bin):
    device.skip_race_checks()
    columns = awkward_columns(n_rows)
    for column, (edges, bins) in zip(columns, binned(device, columns, max_bin), strict=True):
        assert len(edges) <= min(max_bin, 255)
        assert edges[-1] == np.inf
        assert (edges[1:] >= edges[:-1]).all()
        assert_array_equal(bins, np.where(np.isnan(column), 0, 1 + np.searchsorted(edges, column)))


@pytest.mark.parametrize("n_values", [2, 254, 255])
def test_few_values_get_a_bin_each_and_edges_midway(device, n_values):
    values = np.arange(n_values) ** 2.0
    [(edges, _)] = binned(device, [np.append(values.repeat(3), np.nan)])
    assert_array_equal(edges, [*(values[:-1] + values[1:]) / 2, np.inf])


def test_values_that_the_sample_misses_get_a_bin_each(device):
    device.skip_race_checks()
    column, random = np.zeros(3 * SAMPLE_ROWS), np.random.default_rng(0)
    column[random.choice(len(column), 254, replace=False)] = random.normal(size=254)
    [(_, bins)] = binned(device, [column])
    assert_array_equal(bins, 1 + np.unique(column, return_inverse=True)[1])


@pytest.mark.parametrize("n_rows", [20_000, 2 * SAMPLE_ROWS])
def test_many_values_get_bins_of_about_equal_size(device, n_rows):
    device.skip_race_checks()
    random = np.random.default_rng(0)
    for edges, bins in binned(device, [random.random(n_rows), random.lognormal(size=n_rows)]):
        assert len(edges) > 240
        assert np.bincount(bins).max() < 1.5 * n_rows / 255


def test_a_common_value_has_a_bin_to_itself_and_leaves_the_others(device):
    column = np.append(np.zeros(9000), np.random.default_rng(0).normal(size=1000))
    [(edges, bins)] = binned(device, [column])
    assert np.count_nonzero(bins == bins[0]) == 9000
    assert len(edges) > 200
