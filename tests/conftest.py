"""Fixtures that run one test on the CPU, the emulator and a real GPU."""

import importlib
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest

from gpugbm.devices import DeviceError, gpus
from gpugbm.fitting import plan
from tests.devices import Device, emulated_gpu

pytest.register_assert_rewrite("tests.checks")

REAL_GPU = pytest.param("cuda", marks=pytest.mark.gpu)


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu", action="store_true", help="fail, rather than skip, without a real GPU"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real NVIDIA GPU")


@cache
def _why_no_gpu():
    """A card that is present but fails its first-use check must fail the tests, not skip them."""
    try:
        gpus._card_count()
    except DeviceError as error:
        return f"no real GPU: {error}"
    return None


def _open(request):
    if request.param == "cpu":
        return nullcontext(Device("cpu", np))
    if request.param == "emulator":
        return emulated_gpu()
    return nullcontext(Device("cuda", importlib.import_module("cupy")))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := _why_no_gpu()):
        if item.config.getoption("--require-gpu"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


@pytest.fixture(params=["cpu", "emulator", REAL_GPU])
def device(request):
    with _open(request) as device:
        yield device


@pytest.fixture(params=["emulator", REAL_GPU])
def gpu(request):
    with _open(request) as device:
        yield device


@pytest.fixture
def cpu():
    return Device("cpu", np)


@pytest.fixture
def emulated():
    with emulated_gpu() as device:
        yield device


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    """An empty kernel cache. A test's own kernels need it: keys cover only the package's source."""
    monkeypatch.setenv("GPUGBM_CACHE_DIR", str(folder := tmp_path / "cache"))
    return folder


@pytest.fixture
def short_recipe(monkeypatch):
    """A default fit with every stage, but few rounds."""
    monkeypatch.setattr(plan, "TRIAL_ROUNDS", 8)
    monkeypatch.setattr(plan, "REFIT_ROUNDS", 12)
