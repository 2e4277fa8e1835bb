"""Which device a job gets, the first-use check, and what is said when a GPU cannot be used."""

import sys
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpugbm import DeviceError, GBMRegressor, list_devices
from gpugbm.devices import Job, backend_for_fit, gpus
from tests.checks import assert_same_forest
from tests.data import mixed
from tests.devices import cuda_module, emulated_gpu

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X, Y = mixed(100, 3)
LARGE = Job(n_rows=10**7, cells=50 * 10**7, n_outputs=1, n_rounds=500, tree_work=66 * 10**7)
LARGE = LARGE._replace(binned_rows=LARGE.n_rows, n_columns=50)


def small(device):
    return GBMRegressor(n_estimators=1, max_depth=2, device=device)


def auto_choice(job):
    return backend_for_fit(GBMRegressor(n_estimators=job.n_rounds, n_jobs=4), None, job).name


def test_the_device_that_trained_is_recorded(device):
    assert small(device.name).fit(X, Y).device_ == ("cpu" if device.kind == "cpu" else "cuda:0")


def test_auto_takes_the_gpu_for_large_or_resident_input(gpu):
    assert small("auto").fit(X, Y).device_ == "cpu"
    assert small("auto").fit(gpu.array(X), Y).device_ == "cuda:0"
    assert auto_choice(LARGE) == "cuda:0"


def test_auto_takes_the_cpu_when_the_gpu_has_no_room():
    with emulated_gpu(memory_bytes=1 << 30):
        assert auto_choice(LARGE) == "cpu"


def test_cpu_takes_cupy_input(gpu):
    model = small("cpu").fit(gpu.array(X), gpu.array(Y), gpu.array(np.ones(len(Y))))
    assert model.device_ == "cpu"
    assert_array_equal(model.predict(gpu.array(X)).get(), small("cpu").fit(X, Y).predict(X))


def test_a_second_card():
    with emulated_gpu(devices=2) as gpu:
        model = small("cuda:1").fit(X, Y)
        assert model.device_ == "cuda:1"
        assert gpu.xp.cuda.Device().id == 0
        assert_same_forest(model, small("cpu").fit(X, Y))
        with gpu.xp.cuda.Device(1):
            table = gpu.array(X)
        assert small("cuda").fit(table, Y).device_ == "cuda:1"
        assert model.predict(table).device.id == 1
        with pytest.raises(ValueError, match='X is on cuda:1, but device is "cuda:0"'):
            small("cuda:0").fit(table, Y)
        assert [status.name for status in list_devices()] == ["cpu", "cuda:0", "cuda:1"]


def test_a_card_that_is_not_there(emulated):
    with pytest.raises(DeviceError, match="there is no cuda:1: CUDA sees 1 GPU"):
        small("cuda:1").fit(X, Y)


def assert_unusable(message):
    with pytest.raises(DeviceError, match=f'^device="cuda" cannot be used: .*{message}') as raised:
        small("cuda").fit(X, Y)
    cpu, gpu = list_devices()
    assert cpu.usable
    assert not gpu.usable
    assert gpu.detail in str(raised.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"devices": 0}, "no NVIDIA GPU.*nvidia-smi"),
        ({"compute_capability": "61"}, "compute capability 6.1, and gpugbm needs 7.5"),
    ],
)
def test_no_suitable_card(settings, message):
    with emulated_gpu(**settings):
        assert_unusable(message)
        assert auto_choice(LARGE) == "cpu"


def test_an_old_driver(emulated, monkeypatch):
    monkeypatch.setattr(emulated.xp.cuda.runtime, "driverGetVersion", lambda: 11080)
    assert_unusable("install driver 525")


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unusable("CuPy is not installed.*pip install.*cuda13.*cuda12")
    assert auto_choice(LARGE) == "cpu"


def test_the_first_use_check_passes_and_is_remembered(monkeypatch):
    stored = {}
    monkeypatch.setattr(gpus, "backends_agree", check := Mock(wraps=gpus.backends_agree))
    for _ in range(2):
        with emulated_gpu(stored):
            assert [status.usable for status in list_devices()] == [True, True]
    assert check.call_count == len(stored) == 1


def test_the_card_is_listed_as_usable(gpu):
    assert list_devices()[1].usable, list_devices()[1].detail


def test_another_driver_or_card_is_checked_again(monkeypatch):
    stored = {}
    monkeypatch.setattr(gpus, "backends_agree", check := Mock(return_value=True))
    for capability, driver in [("75", 13000), ("90", 13000), ("90", 13010), ("75", 13000)]:
        with emulated_gpu(stored, compute_capability=capability) as gpu:
            monkeypatch.setattr(gpu.xp.cuda.runtime, "driverGetVersion", Mock(return_value=driver))
            assert list_devices()[1].usable
    assert check.call_count == 3


def assert_faulty(message):
    assert_unusable(message)
    with pytest.warns(RuntimeWarning, match=f"Training on the CPU: .*{message}"):
        assert auto_choice(LARGE) == "cpu"


def test_a_card_that_gives_another_model_is_refused_and_remembered():
    stored = {}
    with emulated_gpu(stored, check_races=False), pytest.MonkeyPatch.context() as patch:
        backend = cuda_module("backend").CudaBackend
        honest = backend.to_host

        def one_bit_off(self, array):
            array = honest(self, array)
            return np.nextafter(array, 0) if array.dtype == float else array

        patch.setattr(backend, "to_host", one_bit_off)
        assert_faulty("another model than the CPU's; to test again, delete")
    with emulated_gpu(stored):
        assert_faulty("another model")


def test_a_compile_failure_is_reported_once_a_process_and_not_stored():
    with emulated_gpu(stored := {}), pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda_module("launch"), "_load", load := Mock(side_effect=OSError("bad PTX")))
        assert_faulty(r"failed \(OSError: bad PTX\)")
    assert load.call_count == 1
    assert not stored


def test_a_full_card_is_checked_again_when_it_has_room(monkeypatch):
    monkeypatch.setattr(gpus, "backends_agree", Mock(side_effect=[MemoryError, True]))
    with emulated_gpu({}):
        assert "no memory free" in list_devices()[1].detail
        assert list_devices()[1].usable
