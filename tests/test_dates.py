"""Dates keep their resolution, and mean the same in any unit and time zone."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.checks import assert_same_forest, fit_like_cpu, variant

HOURS = pd.DataFrame({"when": pd.date_range("2024-02-01", periods=24 * 90, freq="h")})


def zoned(frame, zone):
    return frame.assign(when=frame.when.dt.tz_localize("UTC").dt.tz_convert(zone))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("year", ["1700", "2025"])
def test_moments_one_tick_apart(device, unit, year):
    k = np.arange(600) % 60
    X = (np.datetime64(year, unit) + k.astype(f"m8[{unit}]"))[:, None]
    assert fit_like_cpu(device.classifier(n_estimators=1), X, k >= 30).score(X, k >= 30) == 1


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_the_unit_does_not_matter(cpu, unit):
    y, other = np.sin(np.arange(len(HOURS)) / 50), HOURS.astype(f"M8[{unit}]")
    model = cpu.regressor(n_estimators=3).fit(HOURS.astype("M8[us]"), y)
    assert_same_forest(model, variant(model).fit(other, y))
    assert_array_equal(model.predict(other), model.predict(HOURS))


def test_the_calendar_carries_over_to_later_dates(cpu):
    y = (HOURS.when.dt.day_of_week >= 5) ^ (HOURS.when.dt.hour < 9)
    model = cpu.classifier(n_estimators=20).fit(HOURS[:1500], y[:1500])
    assert model.score(HOURS[1500:], y[1500:]) == 1


def test_the_clock_is_local_across_summer_time(cpu):
    frame = zoned(HOURS, "Europe/Oslo")
    y = frame.when.dt.hour == 8
    assert cpu.classifier(n_estimators=20).fit(frame[:1000], y[:1000]).score(frame, y) == 1


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", dt.timezone(dt.timedelta(hours=-3))])
def test_the_same_instants_in_another_zone(cpu, zone):
    oslo, other = zoned(HOURS, "Europe/Oslo"), zoned(HOURS, zone)
    for fitted, given in [(oslo, other), (other, oslo), (oslo, pl.from_pandas(oslo))]:
        model = cpu.regressor(n_estimators=3).fit(fitted, fitted.when.dt.hour)
        assert_array_equal(model.predict(given), model.predict(fitted))


def test_objects_in_several_zones(cpu):
    oslo, tokyo = (
        zoned(HOURS[:200], zone).astype(object) for zone in ("Europe/Oslo", "Asia/Tokyo")
    )
    model = cpu.regressor(n_estimators=3).fit(oslo, np.arange(200) % 24)
    assert_array_equal(model.predict(pd.concat([oslo[:100], tokyo[100:]])), model.predict(oslo))


def test_dates_far_from_the_present(cpu):
    X = np.array(["0001-01-01", "1969-12-31", "1970-01-01", "9999-12-31", "NaT"] * 9, "M8[D]")
    y = np.arange(len(X)) % 5
    assert cpu.classifier(n_estimators=9).fit(X[:, None], y).score(X[:, None], y) == 1


def test_monthly_periods_are_in_time_order(cpu):
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=50, freq="M")})
    y = np.arange(50) >= 20
    model = cpu.classifier(n_estimators=5).fit(months[:40], y[:40])
    assert model.score(months, y) == 1
