"""What a fit costs a GPU in launches, waits, transfers, memory and sectors, as emulated."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpugbm import GBMClassifier, GBMRegressor
from gpugbm.backends.history import BATCH_ROUNDS
from gpugbm.cli.workload import Workload
from gpugbm.estimators import model as model_module
from gpugbm.maths.fixed_point import SMALL_DATA_ROWS
from gpugbm.maths.splits import BYTE_BINS
from tests.checks import variant
from tests.data import mixed
from tests.devices import counting_gpu, cuda_module, emulated_gpu
from tests.emulator.traffic import SECTOR_BYTES

COUNTED = Workload(SMALL_DATA_ROWS + 1, 28, rounds=1, depth=4)


def counts_of(emulated, action, *arguments):
    emulated.emulator.reset_counts()
    action(*arguments)
    return replace(emulated.emulator.counts)


def cost_of_a_round(emulated, model, X, y):
    one, two = (counts_of(emulated, variant(model, n_estimators=n).fit, X, y) for n in (1, 2))
    names = ("launches", "graph_launches", "syncs", "uploads", "downloads")
    return {name: getattr(two, name) - getattr(one, name) for name in names}


@pytest.mark.parametrize(("n_classes", "depth"), [(0, 1), (0, 6), (0, 8), (4, 3)])
def test_a_round_is_three_graphs_and_no_wait(emulated, n_classes, depth):
    model = (emulated.classifier if n_classes else emulated.regressor)(max_depth=depth)
    assert cost_of_a_round(emulated, model, *mixed(300, 3, n_classes)) == {
        "launches": 5 * depth + 7,
        "graph_launches": 3,
        "syncs": 0,
        "uploads": 0,
        "downloads": 0,
    }


def test_a_watched_round_downloads_no_rows(emulated):
    X, y = mixed(3000, 2, n_classes=2)
    model = emulated.classifier(max_depth=1, early_stopping_rounds=5, validation_fraction=0.5)
    model.set_params(eval_metric=["error", "auc", "average_precision", "logloss"])
    one, two = (counts_of(emulated, variant(model, n_estimators=n).fit, X, y) for n in (1, 2))
    assert two.download_bytes - one.download_bytes < 1000


def test_one_wait_for_each_level_beyond_the_pool(emulated, monkeypatch):
    two_pairs_a_level = 2 * 2 * 2 * BYTE_BINS * cuda_module("grow").GROUP * 16
    monkeypatch.setattr(cuda_module("grow"), "POOL_BYTES", two_pairs_a_level)
    x = np.arange(256.0)
    model = emulated.regressor(max_depth=5, reg_lambda=0)
    assert cost_of_a_round(emulated, model, x[:, None], x)["syncs"] == 2


def test_trees_are_fetched_in_batches(emulated):
    model, data = emulated.regressor(max_depth=1), mixed(50, 1)
    one, full, more = (
        counts_of(emulated, variant(model, n_estimators=n).fit, *data).syncs
        for n in (1, BATCH_ROUNDS, BATCH_ROUNDS + 1)
    )
    assert one == full < more <= full + 2


@pytest.mark.parametrize("n_classes", [0, 3])
def test_cupy_input_stays_on_the_device(emulated, n_classes):
    X, y = mixed(20_000, 2, n_classes)
    data = [emulated.array(array) for array in (X, y, np.arange(len(y)) % 3)]
    model = (emulated.classifier if n_classes else emulated.regressor)(n_estimators=1, max_depth=2)
    fitting = counts_of(emulated, model.fit, *data)
    assert fitting.download_bytes + fitting.upload_bytes < len(y)
    assert counts_of(emulated, model.predict, data[0]).download_bytes == 0


def test_host_input_is_uploaded_once(emulated):
    X, y = mixed(2000, 20)
    model = emulated.regressor(n_estimators=1, max_depth=1)
    sampled_keys = X.size * 8
    uploaded = counts_of(emulated, model.fit, X, y).upload_bytes
    assert X.nbytes <= uploaded < X.nbytes + y.nbytes + sampled_keys + 1000


def test_cupy_input_gets_cupy_output(gpu):
    X, y = mixed(200, 3, n_classes=3)
    table = gpu.array(X)
    model = gpu.classifier(n_estimators=2, max_depth=2).fit(table, gpu.array(y))
    for method in (model.predict, model.predict_proba, model.decision_function, model.apply):
        assert isinstance(method(X), np.ndarray)
        assert_array_equal(method(table).get(), method(X))
    assert_array_equal(list(model.staged_predict_proba(table))[-1].get(), model.predict_proba(X))
    assert model.score(table, gpu.array(y)) == model.score(X, y)


def test_the_callers_stream_is_waited_for_and_left_current(gpu):
    X, y = mixed(200, 3)
    expected = gpu.regressor(n_estimators=2, max_depth=2).fit(X, y)
    with gpu.xp.cuda.Stream(non_blocking=True) as stream:
        table = gpu.array(X / 2) * 2
        model = variant(expected).fit(table, y)
        for stage in model.staged_predict(table):
            assert gpu.xp.cuda.get_current_stream() == stream
            predicted = stage.get()
    assert_array_equal(predicted, expected.predict(X))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_host_rows_and_their_results_may_exceed_the_cards_memory(monkeypatch, store):
    (X, y), offset = mixed(9000, 8), np.arange(9000.0)
    Y = np.outer(y, np.arange(1, 9))
    model = GBMRegressor(n_estimators=1, max_depth=2, device="cpu").fit(X, Y)
    expected = model.predict(X, offset), model.apply(X)
    monkeypatch.setattr(model_module, "BATCH_NUMBERS", 4000)
    with emulated_gpu(memory_bytes=X.nbytes // 2, check_races=False) as gpu:
        monkeypatch.setattr(cuda_module("transfer"), "CHUNK_BYTES", 1 << 15)
        model.set_params(device=gpu.name)
        assert_array_equal(model.predict(store(X), offset), expected[0])
        assert_array_equal(model.apply(store(X)), expected[1])
        assert gpu.emulator.counts.download_bytes >= Y.nbytes


@pytest.fixture(scope="module")
def per_row():
    """Each kernel's traffic in a fit of one tree."""
    X, y = COUNTED.training_data()
    with counting_gpu(multiprocessors=1) as gpu:
        traffic = gpu.traffic_of(COUNTED.estimator(device=gpu.name).fit, X, y)
    return {name: counts * (1 / len(X)) for name, counts in traffic.items()}


@pytest.mark.parametrize(
    ("kernel", "most_from_l1", "most_from_l2"),
    [
        ("bin_tile", 550, 310),
        ("differentiate", 33, 33),
        ("write_entry", 29, 25),
        ("sum_histograms", 212, 212),
        ("partition", 75, 70),
        ("sum_leaves", 54, 28),
        ("add_leaf_value", 26, 22),
    ],
)
def test_bytes_for_a_row(per_row, kernel, most_from_l1, most_from_l2):
    assert per_row[kernel].request_sectors * SECTOR_BYTES < most_from_l1
    assert per_row[kernel].block_sectors * SECTOR_BYTES < most_from_l2


@pytest.mark.parametrize("kernel", ["differentiate", "sum_histograms", "sum_leaves"])
def test_lanes_never_meet_in_a_shared_atomic(per_row, kernel):
    traffic = per_row[kernel]
    assert traffic.shared_atomics >= 2
    assert traffic.bank_conflicts == traffic.address_replays == 0
    assert traffic.shuffles < 0.01


@pytest.mark.parametrize(
    ("dtype", "most_from_l1", "most_from_l2"), [("f8", 2000, 530), ("f4", 1900, 400)]
)
def test_a_predicted_row_reads_a_node_in_one_load_and_writes_its_scores_once(
    dtype, most_from_l1, most_from_l2
):
    X, y = mixed(128, 30, n_classes=3)
    with counting_gpu() as gpu:
        model = GBMClassifier(n_estimators=20, max_depth=4, device="cpu").fit(X, y)
        model.set_params(device=gpu.name)
        traffic = gpu.traffic_of(model.decision_function, X.astype(dtype))["predict"] * (1 / len(X))
    assert traffic.request_sectors * SECTOR_BYTES < most_from_l1
    assert traffic.block_sectors * SECTOR_BYTES < most_from_l2


def test_an_explained_row_keeps_its_working_values_out_of_global_memory():
    X, y = mixed(128, 8)
    with counting_gpu() as gpu:
        model = GBMRegressor(n_estimators=2, max_depth=5, device="cpu").fit(X, y)
        model.set_params(device=gpu.name)
        traffic = gpu.traffic_of(model.shap_values, X)["explain_rows"] * (1 / len(X))
    n_splits = len(model.forest_.left) // 2
    assert traffic.stored_sectors * SECTOR_BYTES < 8 * (2 * n_splits + 2 * X.shape[1])
