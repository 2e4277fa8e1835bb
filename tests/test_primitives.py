"""Each compiler primitive against known answers, on each device that has it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpugbm.backends.cpu.team import Bound
from gpugbm.compiler import primitives
from gpugbm.compiler.primitives import (
    LANES,
    LINE_PAIRS,
    WARP,
    add_pair,
    any_lane,
    atomic_add,
    atomic_max,
    ballot,
    barrier,
    bits_float,
    block_count,
    block_index,
    broadcast,
    call_kernel,
    count_bits,
    float_bits,
    item_bytes,
    load_16_bytes,
    load_as,
    load_lanes,
    load_line,
    load_pairs,
    lowest_bit,
    narrow_line,
    ordered_add,
    ordered_load,
    ordered_store,
    pause,
    pick_byte,
    prefetch,
    select,
    shared_array,
    shuffle,
    square_root,
    store_lanes,
    thread_index,
    to_float,
)
from gpugbm.compiler.ptx import kernel_ptx
from tests.devices import cuda_module

pytestmark = pytest.mark.usefixtures("private_cache")

BLOCKS, THREADS = 3, 64
WORDS = np.random.default_rng(0).integers(-(2**63), 2**63, BLOCKS * THREADS)
WORDS[:6] = 0, -1, 2**63 - 1, -(2**63), 2**53 + 1, 2**53 + 3
FLOATS = np.array([0.0, -0.0, 1.5, -np.pi, 5e-324, 1e-310, 1.7e308, np.inf, -np.inf, np.nan])


def integers(*shape):
    return np.zeros(shape, np.int64)


def launch(gpu, function, *arrays, shared=0):
    arrays = [gpu.array(array) for array in arrays]
    cuda_module("launch").Launch(function, BLOCKS, THREADS, *arrays, shared=shared)()
    return [array.get() for array in arrays]


def test_every_primitive_is_tested_here():
    declared = {
        name
        for name, value in vars(primitives).items()
        if callable(value) and getattr(value, "__module__", None) == primitives.__name__
    }
    assert declared
    assert declared <= set(globals())


def _convert(_, i, floats, words, bits, back, nearest, chosen):
    bits[i], nearest[i] = float_bits(floats[i]), to_float(words[i])
    back[i] = select(i >= 0, bits_float(bits[i]), 1.0)
    chosen[i] = select(floats[i] > 0.0, words[i], 7)


def test_bits_conversion_and_select(device):
    n, words = len(FLOATS), WORDS[: len(FLOATS)]
    outputs = integers(n), np.zeros(n), np.zeros(n), integers(n)
    *_, bits, back, nearest, chosen = device.each(_convert, n, FLOATS, words, *outputs)
    assert_array_equal(bits, FLOATS.view(np.int64))
    assert back.tobytes() == FLOATS.tobytes()
    assert_array_equal(nearest, words.astype(np.float64))
    assert_array_equal(chosen, np.where(FLOATS > 0, words, 7))


def _calculate(_, i, a, b, out):
    out[0, i], out[1, i], out[2, i] = a[i] * b[i] - 1.0, a[i] / b[i], a[i] * 1e-310


def test_arithmetic_is_not_fused_and_keeps_denormals(device):
    a = np.random.default_rng(0).uniform(1, 2, 100)
    out = device.each(_calculate, len(a), a, b := 1 / a, np.zeros((3, len(a))))[-1]
    assert_array_equal(out, [a * b - 1, a / b, a * 1e-310])


def _load(_, i, cells, floats, whole):
    floats[i, 0] = load_as(cells, 8 * i, np.float64)
    floats[i, 1] = load_as(cells, 8 * i + 4, np.float32)
    whole[i, 0] = load_as(cells, 8 * i, np.int64)
    whole[i, 1] = load_as(cells, 8 * i + 4, np.int32)
    whole[i, 2] = load_as(cells, 8 * i + 7, np.uint8)


def test_load_as(device):
    values = np.array([1.5, -2.25, 1e-310, -1e300, 0.1])  # the third holds a float32 denormal too
    cells, n = values.view(np.uint8), len(values)
    _, floats, whole = device.each(_load, n, cells, np.zeros((n, 2)), integers(n, 3))
    assert_array_equal(floats.T, [values, values.view(np.float32)[1::2]])
    assert_array_equal(whole.T, [values.view(np.int64), values.view(np.int32)[1::2], cells[7::8]])


def _take_root(_, i, values):
    values[i] = square_root(values[i])


def test_square_root(device):
    values = np.array([0.0, 2.0, 1e-310, 1e300, 0.1])
    assert_array_equal(device.each(_take_root, len(values), values)[0], np.sqrt(values))


def _measure(_, i, array, sizes):
    sizes[i] = item_bytes(array)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
def test_item_bytes(device, dtype):
    assert device.each(_measure, 1, np.ones(1, dtype), integers(1))[-1] == [dtype().itemsize]


def _contend(_, i, values, totals, old):
    old[0, i] = atomic_add(totals, 0, 1)
    atomic_add(totals, 1, values[i])
    atomic_max(totals, 2, values[i])
    old[1, i] = atomic_max(totals, 3 + i, values[i])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_atomics(device, dtype):
    values, n = WORDS.astype(dtype), len(WORDS)
    _, totals, old = device.each(_contend, n, values, np.full(3 + n, -5, dtype), integers(2, n))
    assert_array_equal(totals[:3], [n - 5, values.sum(dtype=dtype) - 5, values.max()])
    assert_array_equal(totals[3:], np.maximum(values, -5))
    assert_array_equal(np.sort(old[0]), np.arange(n) - 5)
    assert_array_equal(old[1], -5)


def _use_lanes(task, worker, pairs, indices, quotients, sums, flags):
    prefetch(pairs, 1 << 40)
    add_pair(pairs, 3, 100, -200)
    firsts, seconds = load_pairs(pairs, load_lanes(indices), 1)
    ratio = select(firsts > 6, to_float(firsts) / to_float(seconds) * 2.0, broadcast(-1.0))
    total = firsts + seconds - broadcast(1)
    for lane in range(LANES):
        quotients[lane], sums[lane] = ratio[lane], total[lane]
    flags[0], flags[1] = int(any_lane(firsts > 102)), int(any_lane(firsts > 103))


def test_lanes():
    pairs, quotients, sums, flags = np.arange(16), np.zeros(LANES), integers(LANES), integers(2)
    Bound(_use_lanes, pairs, indices := np.array([13, 2, 0, 7]), quotients, sums, flags)()
    assert_array_equal(pairs, [0, 1, 2, 103, -196, *range(5, 16)])
    firsts, seconds = pairs[indices + 1], pairs[indices + 2]
    assert_array_equal(quotients, np.where(firsts > 6, firsts / seconds * 2, -1))
    assert_array_equal(sums, firsts + seconds - 1)
    assert_array_equal(flags, [1, 0])


def _convert_lanes(task, worker, words, out):
    for first in range(0, len(words), LANES):
        floats = to_float(load_lanes(words[first : len(words)]))
        for lane in range(LANES):
            out[first + lane] = floats[lane]


def test_lanes_round_to_floats_as_a_cast_does():
    random = np.random.default_rng(0)
    words = random.integers(-(2**63), 2**63, 4000) >> random.integers(0, 64, 4000)
    words[:8] = 0, -1, 2**63 - 1, -(2**63), 2**53 + 1, 2**53 + 3, -(2**53) - 1, 2**32
    Bound(_convert_lanes, words, out := np.empty(len(words)))()
    assert out.tobytes() == words.astype(np.float64).tobytes()


def _narrow(task, worker, words, out):
    firsts, seconds = narrow_line(load_line(words, 1) + load_line(words, 17), 32, 3)
    store_lanes(out[0], abs(firsts))
    store_lanes(out[1], seconds * 0.5 + load_lanes(out[1]))


def test_a_line_is_narrowed_to_floats_with_the_even_pairs_first():
    words = np.random.default_rng(0).integers(-(2**61), 2**61, 33)
    words[2::2] >>= 30
    Bound(_narrow, words, out := np.ones((2, LINE_PAIRS), np.float32))()
    pairs = (words[1:17] + words[17:]).reshape(-1, 2)[[0, 2, 4, 6, 1, 3, 5, 7]] >> [32, 3]
    firsts, seconds = pairs.T.astype(np.float32)
    assert_array_equal(out, [abs(firsts), seconds / 2 + 1])


def _hand_over(task, worker, board):
    for _ in range(100_000):
        ordered_add(board, 0, 1)
    if worker == 0:
        board[1] = 42
        ordered_store(board, 2, 1)
    else:
        while ordered_load(board, 2) == 0:
            pause()
        board[3] = ordered_add(board, 1, 1)


def test_ordered_accesses_between_threads():
    kernel = Bound(_hand_over, board := integers(4))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(kernel, [0, 0], [1, 0]))
    assert_array_equal(board, [200_000, 43, 1, 42])


def _note_task(task, worker, out):
    out[0], out[1] = task, worker


def _call(task, worker, address, words):
    call_kernel(address, 11, 22, words)


def test_call_kernel():
    callee = Bound(_note_task, out := integers(2))
    Bound(_call, callee.kernel.address, callee.words)()
    assert_array_equal(out, [11, 22])


def _position():
    return block_index() * THREADS + thread_index()


def _locate(out):
    row = out[_position()]
    row[0], row[1], row[2] = thread_index(), block_index(), block_count()


def test_thread_and_block_numbers(gpu):
    expected = [[thread, block, BLOCKS] for block in range(BLOCKS) for thread in range(THREADS)]
    assert_array_equal(launch(gpu, _locate, integers(len(WORDS), 3))[0], expected)


def _exchange(words, floats, votes):
    i, source = _position(), (5 * thread_index() + 3) & (WARP - 1)
    votes[i] = ballot(words[i] < 0)
    words[i], floats[i] = shuffle(words[i], source), shuffle(floats[i], source)


def test_shuffle_and_ballot(gpu):
    words, floats, votes = launch(gpu, _exchange, WORDS, WORDS / 3, integers(len(WORDS)))
    warps, lanes = WORDS.reshape(-1, WARP), np.arange(WARP)
    assert_array_equal(words, warps[:, (5 * lanes + 3) % WARP].ravel())
    assert_array_equal(floats, words / 3)
    assert_array_equal(votes, ((warps < 0) @ (1 << lanes)).repeat(WARP))


def _take_apart(words, ones, picked, quarters):
    i = _position()
    ones[i], picked[i] = count_bits(words[i]), pick_byte(words[i], i & 3)
    loaded = load_16_bytes(words, i & -2)
    quarters[i, 0], quarters[i, 1], quarters[i, 2], quarters[i, 3] = loaded


def test_bit_counts_bytes_and_wide_loads(gpu):
    n = len(WORDS)
    _, ones, picked, quarters = launch(
        gpu, _take_apart, WORDS, integers(n), integers(n), integers(n, 4)
    )
    assert_array_equal(ones, np.bitwise_count(WORDS.astype(np.uint32)))
    assert_array_equal(picked, WORDS >> 8 * (np.arange(n) % 4) & 255)
    assert_array_equal(quarters, WORDS.view(np.uint32).reshape(-1, 4).repeat(2, axis=0))


def _reverse_in_shared_memory(words):
    shared = shared_array(np.int64, 8192)
    shared[len(shared) - 1 - thread_index()] = words[_position()]
    barrier()
    words[_position()] = shared[len(shared) - THREADS + thread_index()]


def test_barrier_and_64_kb_of_shared_memory(gpu):
    [words] = launch(gpu, _reverse_in_shared_memory, WORDS, shared=64 << 10)
    assert_array_equal(words, WORDS.reshape(BLOCKS, THREADS)[:, ::-1].ravel())


def _shared_atomics(values, out):
    cells = shared_array(np.int32, 2)
    if thread_index() < 2:
        cells[thread_index()] = 0
    barrier()
    atomic_add(cells, 0, values[_position()])
    atomic_max(cells, 1, values[_position()])
    barrier()
    if thread_index() < 2:
        out[block_index(), thread_index()] = cells[thread_index()]


def test_atomics_in_shared_memory(gpu):
    values = WORDS.astype(np.int32).reshape(BLOCKS, THREADS)
    _, out = launch(gpu, _shared_atomics, values.ravel(), integers(BLOCKS, 2), shared=8)
    assert_array_equal(out.T, [values.sum(axis=1, dtype=np.int32), values.max(axis=1)])


def _library_exp(x):
    if np.exp(x) > 2.0:
        barrier()


def test_the_hosts_maths_library_is_refused_on_a_gpu():
    with pytest.raises(TypeError, match="code that a GPU does not have"):
        kernel_ptx(_library_exp, (float,), 32)


def _find_lowest(_, i, words, found):
    found[i] = lowest_bit(words[i])


def test_lowest_bit(cpu, private_cache):
    words = np.array([1, 6, 5 << 40, -(2**63)])
    assert cpu.each(_find_lowest, 4, words, words)[1].tolist() == [0, 1, 40, 63]
