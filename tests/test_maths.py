"""The scalar functions that both devices share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbm.maths.elementary import clamp, exp, log, nearest_integer
from gpugbm.maths.fixed_point import (
    Sums,
    entry_row,
    exact_sum,
    fine_bits,
    is_wide,
    make_entry,
    narrow_units,
)
from gpugbm.maths.hashing import random_bits, stratified_row
from gpugbm.maths.keys import MISSING_KEY, key_of, value_of
from gpugbm.params import MAX_ROWS

pytestmark = pytest.mark.usefixtures("private_cache")


def _exp_and_log(_, i, x, out):
    out[0, i] = exp(x[i])
    out[1, i] = log(out[0, i])


def test_exp_and_log_match_numpy_and_have_the_same_bits_everywhere(device):
    x = np.concatenate([np.linspace(-700, 700, 701), np.linspace(-1, 1, 301), [1e-9, -1e-300]])
    powers, logarithms = device.each(_exp_and_log, len(x), x, np.zeros((2, len(x))))[1]
    assert_allclose(powers, np.exp(x), rtol=1e-15)
    assert_allclose(logarithms, np.log(powers), rtol=1e-15)
    assert_array_equal(powers, [exp(value) for value in x.tolist()])
    assert_array_equal(logarithms, [log(value) for value in powers.tolist()])


def test_exp_is_finite_for_any_input():
    assert exp(np.inf) == exp(np.nan) == exp(700.0) < np.inf
    assert exp(-np.inf) == exp(-700.0) > 0


def _round_and_hash(_, i, x, out):
    out[0, i], out[1, i] = nearest_integer(clamp(x[i], 2.0**50)), key_of(x[i], MISSING_KEY)
    out[2, i], out[3, i] = random_bits(1234567, i), stratified_row(5, i, len(x), MAX_ROWS)


def test_rounding_keys_and_hashes(device):
    x = np.array([-np.inf, -2.5, -1.5, -5e-324, -0.0, 0.0, 0.5, 0.51, 1.5, 1e300, np.inf, np.nan])
    out = np.zeros((4, len(x)), np.int64)
    rounded, keys, bits, rows = device.each(_round_and_hash, len(x), x, out)[1]
    assert_array_equal(rounded, [-(2**50), -2, -2, 0, 0, 0, 0, 1, 2, 2**50, 2**50, 2**50])
    assert [value_of(key) for key in keys[:-1].tolist()] == x[:-1].tolist()
    assert_array_equal(keys[1:-1] > keys[:-2], x[1:-1] > x[:-2])
    assert keys[-1] == MISSING_KEY < keys[0]
    splitmix64 = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert bits[:3].tolist() == [word >> 1 for word in splitmix64]
    assert_array_equal(rows * len(x) // MAX_ROWS, np.arange(len(x)))


@pytest.mark.parametrize("gradient", [-32769, -32768, -32767, -1, 0, 1, 32767, 32768, 2**47])
@pytest.mark.parametrize("hessian", [0, 65535, 65536])
def test_an_entry_holds_its_row_and_narrow_units(gradient, hessian):
    entry = make_entry(MAX_ROWS - 1, Sums(gradient, hessian))
    assert entry < 2**63
    assert entry_row(entry) == MAX_ROWS - 1
    assert is_wide(entry) == (abs(gradient) > 32767 or hessian > 65535)
    assert is_wide(entry) or narrow_units(entry) == (gradient, hessian)


@pytest.mark.parametrize("n_rows", [1, 2, 2**14, 2**14 + 1, 10**6, MAX_ROWS])
def test_fine_sums_fit_a_word(n_rows):
    assert fine_bits(n_rows) >= 24
    assert n_rows << fine_bits(n_rows) <= 2**62


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_exact_sum_ignores_order(device, unit):
    values = unit * np.random.default_rng(0).lognormal(0, 2, 1000)
    assert exact_sum(device.array(values)) == exact_sum(np.sort(values))
    assert exact_sum(values) == pytest.approx(values.sum(), rel=1e-12, abs=0)
