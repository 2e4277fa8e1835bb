"""The emulator gives PTX's answers, catches each planted fault, and offers only what CuPy has."""

import importlib
import inspect
import re
import sys

import numpy as np
import pytest

from tests.emulator import emulate, errors
from tests.emulator.modules import CONTENTS, MODULES
from tests.emulator.traffic import Traffic

# The body finds its number within the block in %thread and within the grid in %id. %own points
# to word %id of `data`, and %cell to word %thread of shared memory.
TEMPLATE = """
.version 8.0
.target sm_75
.address_size 64
.extern .shared .align 16 .b8 tile[];
.global .align 4 .b8 table[8] = {7, 0, 0, 0, 9};
.visible .entry planted(.param .u64 data) .maxntid 256, 1, 1
{
    .local .align 8 .b8 depot[16];
    .reg .pred %p<2>;
    .reg .b16 %h<2>;
    .reg .b32 %r<4>, %thread, %id;
    .reg .b64 %d<4>, %data, %own, %cell;
    ld.param.u64 %data, [data];
    mov.u32 %thread, %tid.x; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x;
    mad.lo.u32 %id, %r0, %r1, %thread;
    mad.wide.u32 %own, %id, 4, %data;
    mov.u64 %cell, tile; mad.wide.u32 %cell, %thread, 4, %cell;
    BODY
    ret;
}
"""
KEEP = "st.global.u32 [%own], %r0;"
INCREMENT = f"ld.global.u32 %r0, [%own]; add.u32 %r0, %r0, 1; {KEEP}"
NAN32, NAN64 = "0f7FC00000", "0d7FF8000000000000"


def double(value):
    return f"0d{np.float64(value).view(np.uint64):016X}"


@pytest.fixture
def gpu():
    with emulate(devices=2, memory_bytes=1 << 20) as gpu:
        yield gpu


@pytest.fixture
def cupy(gpu):
    return gpu.cupy


@pytest.fixture
def load(tmp_path):
    def load(body):
        path = tmp_path / "planted.ptx"
        path.write_text(TEMPLATE.replace("BODY", body))
        return MODULES["cupy"].RawModule(path=str(path)).get_function("planted")

    return load


@pytest.fixture
def run(cupy, load):
    def run(body, blocks=1, threads=64):
        data = cupy.zeros(max(2, blocks * threads), np.int32)
        load(body)((blocks,), (threads,), (data,), shared_mem=256)
        return data.get()

    return run


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shl.b32 %r0, 1, 32", 0),
        ("shr.s32 %r0, -8, 200", -1),
        ("shr.u64 %d0, -1, 64", 0),
        ("shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3),
        ("shf.r.clamp.b32 %r0, 5, 6, 40", 6),
        ("mul.hi.u64 %d0, -1, 16", 15),
        ("mul.hi.s32 %r0, -1, 16", -1),
        ("mad.wide.s32 %d0, -2, 3, 0x100000000", 2**32 - 6),
        ("div.s32 %r0, -7, 2", -3),
        ("rem.s32 %r0, -7, 2", -1),
        ("div.s32 %r0, 0x80000000, -1", -(2**31)),
        ("div.u32 %r0, 1, %thread", -1),
        ("min.u32 %r0, -1, 2", 2),
        ("abs.s16 %h0, -5; cvt.u32.u16 %r0, %h0", 5),
        ("bfe.u32 %r0, 0xABCD, 4, 8", 0xBC),
        ("bfe.s32 %r0, 0xABCD, 4, 8", 0xBC - 256),
        ("bfe.s32 %r0, -1, 4, 0", 0),
        ("bfi.b32 %r0, 0xFF, 0x1001, 4, 4", 0x10F1),
        ("prmt.b32 %r0, 0x44332211, 0x88776655, 0x04F1U", 0x1155FF22),
        ("popc.b64 %r0, -1", 64),
        ("clz.b32 %r0, 0", 32),
        ("brev.b32 %r0, 2", 2**30),
        ("add.cc.u64 %d1, -1, 1; addc.u64 %d0, 2, 3", 6),
        ("mov.b64 %d0, {1, 2}", 2**33 + 1),
        ("{ .reg .b32 t; mov.b64 {t, %r1}, 0x500000001; } mov.b32 %r0, %r1", 5),
        ("mov.b32 %r1, 0x180; cvt.s64.s8 %d0, %r1", -128),
        ("cvt.sat.u8.s32 %r0, 300", 255),
        (f"cvt.rzi.s32.f64 %r0, {double(1e20)}", 2**31 - 1),
        (f"cvt.rzi.u32.f64 %r0, {double(-3)}", 0),
        (f"cvt.rni.s32.f64 %r0, {double(2.5)}", 2),
        (f"cvt.rmi.s64.f64 %d0, {double(-2.5)}", -3),
        (f"cvt.rzi.s32.f32 %r0, {NAN32}", 0),
        (f"cvt.rzi.s64.f64 %d0, {NAN64}", -(2**63)),
        ("cvt.rn.f64.u64 %d0, -1", 2.0**64),
        ("cvt.f64.f32 %d0, 0f00000001", 2.0**-149),
        (f"min.f64 %d0, {double(2)}, {NAN64}", 2.0),
        (f"min.f64 %d0, {double(0.0)}, {double(-0.0)}", -0.0),
        (f"copysign.f64 %d0, {double(-1)}, {double(3)}", -3.0),
        (f"rcp.rn.f64 %d0, {double(3)}", 1 / 3),
        (f"sqrt.rn.f64 %d0, {double(2)}", 2**0.5),
        (f"setp.ne.f64 %p0, {NAN64}, {NAN64}; selp.b32 %r0, 1, 0, %p0", 0),
        (f"setp.ltu.f32 %p0, {NAN32}, {NAN32}; selp.b32 %r0, 1, 0, %p0", 1),
        ("setp.lt.s32 %p0, -1, 0; mov.b32 %r0, 4; @!%p0 mov.b32 %r0, 5", 4),
        ("ld.global.nc.u32 %r0, [table+4]", 9),
        ("st.local.v2.u32 [depot], {1, -2}; cvta.local.u64 %d1, depot; ld.s32 %d0, [%d1+4]", -2),
        ("cvta.shared.u64 %d1, tile; st.u32 [%d1], 3; ld.shared.u32 %r0, [tile]", 3),
        ("red.global.min.s32 [%own], -4; atom.relaxed.gpu.exch.b32 %r0, [%own], 1", -4),
        ("list: .branchtargets a, b; brx.idx 1, list; a: trap; b: mov.b32 %r0, 8", 8),
    ],
)
def test_instruction(run, body, expected):
    wide = "%d0" in body
    words = run(f"{body}; {'st.global.u64 [%own], %d0;' if wide else KEEP}", threads=1)
    dtype = type(expected) if wide else np.int32
    assert words.view(dtype)[0].tobytes() == np.array(expected, dtype).tobytes()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.idx.b32 %r0, %id, 3, 31, -1;", lambda i: i // 32 * 32 + 3),
        ("shfl.sync.idx.b32 %r0, %id, 3, 0x181F, -1;", lambda i: i // 8 * 8 + 3),
        ("shfl.sync.bfly.b32 %r0, %id, 5, 31, -1;", lambda i: i ^ 5),
        ("shfl.sync.up.b32 %r0|%p0, %id, 2, 0, -1;", lambda i: i - 2 * (i % 32 >= 2)),
        ("shfl.sync.down.b32 %r0, %id, 2, 31, -1;", lambda i: i + 2 * (i % 32 < 30)),
        ("setp.lt.u32 %p0, %id, 3; vote.sync.ballot.b32 %r0, %p0, -1;", lambda i: 7 * (i < 32)),
        (
            "setp.lt.u32 %p0, %id, 40; vote.sync.all.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;",
            lambda i: i < 32,
        ),
        (
            "st.shared.u32 [%cell], %id; bar.sync 0; xor.b64 %d0, %cell, 252;"
            "ld.shared.u32 %r0, [%d0];",
            lambda i: i ^ 63,
        ),
        (
            "st.shared.u32 [%cell], %id; bar.warp.sync -1; xor.b64 %d0, %cell, 4;"
            "ld.shared.u32 %r0, [%d0];",
            lambda i: i ^ 1,
        ),
        (
            "cvt.u64.u32 %d0, %thread; st.shared.u8 [%d0], 1; bar.sync 0;"
            "ld.shared.u32 %r0, [tile];",
            lambda i: 0 * i + 0x01010101,
        ),
    ],
)
def test_threads_cooperate(run, body, expected):
    np.testing.assert_array_equal(run(body + KEEP, blocks=2), expected(np.arange(128)))


def test_order_is_shuffled_by_the_seed(load):
    def tickets(seed):
        with emulate(seed=seed) as gpu:
            data = gpu.cupy.zeros(513, np.int32)
            load("atom.global.add.u32 %r0, [%data+2048], 1;" + KEEP)((4,), (128,), (data,))
            return data.tolist()[:512]

    assert tickets(0) == tickets(0) != tickets(1)
    assert tickets(0) != sorted(tickets(0)) == list(range(512))


FIRST = "setp.eq.u32 %p0, %thread, 0;"
FAULTS = {
    "out-of-bounds 4-byte read at offset 512 of 512": "ld.global.u32 %r0, [%own+4];",
    "out-of-bounds 4-byte write at offset -4": "st.global.u32 [%own+-4], 0;",
    "out-of-bounds .* shared": "st.shared.u32 [%cell+4], 0;",
    "out-of-bounds .* local": "st.local.u32 [depot+16], 0;",
    "out-of-bounds .* invalid address": "ld.shared.u32 %r0, [%own];",
    "out-of-bounds .* offset 512": "a: ld.global.u32 %r0, [%own]; add.u64 %own, %own, 4; bra a;",
    "misaligned 16-byte": "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%data+8];",
    "uninitialized .* shared": "red.shared.add.u32 [%cell], 1;",
    "divergent barrier": f"{FIRST} @%p0 ret; bar.sync 0;",
    "divergent barrier .*block": f"{FIRST} @%p0 bar.sync 0; @!%p0 bar.sync 0;",
    "divergent warp": f"{FIRST} @!%p0 vote.sync.any.pred %p1, %p0, -1;",
    "write .* shared memory races": "st.shared.u32 [tile], %id;",
    "shared memory races": f"st.shared.u32 [%cell], 0; bar.sync 0; {FIRST}"
    "red.shared.add.u32 [tile], 1; @%p0 ld.shared.u32 %r0, [tile];",
    "global .* races": f"{FIRST} @%p0 st.global.u32 [%data], 1; bar.sync 0;",
    "(1-byte write|4-byte read) .* races": "ld.global.u32 %r0, [%data]; bar.sync 0;"
    "setp.eq.u32 %p0, %id, 0; @%p0 st.global.u8 [%data+1], 1;",
    "of shared memory races": "st.shared.u32 [%cell], 0; bar.sync 0; st.shared.u32 [%cell], 1;"
    "bar.warp.sync -1; xor.b64 %d0, %cell, 128; ld.shared.u32 %r0, [%d0];",
    "trap": "trap;",
    "unsupported instruction `sin.approx.f32": "\nsin.approx.f32 %r0, %r0;",
    "unsupported instruction `mul.f64": "\nmul.f64 %d0, %d0, %d0;",
}


@pytest.mark.parametrize("message", FAULTS)
def test_kernel_fault_is_caught(run, message):
    with pytest.raises(errors.EmulatorError, match=f"kernel planted: .*{message}"):
        run(FAULTS[message], blocks=2)
    assert run(INCREMENT).sum() == 64


def test_a_fence_orders_blocks(run):
    last_block_reads = (
        KEEP + "FENCE atom.global.add.u32 %r1, [%data+12], 1; setp.eq.u32 %p0, %r1, 2;"
        "@%p0 ld.global.v2.u32 {%r2, %r3}, [%data];"
    )
    guarded = "setp.eq.u32 %p1, %id, 3; @%p1 ret;" + last_block_reads
    run(guarded.replace("FENCE", "membar.gl;"), blocks=4, threads=1)
    with pytest.raises(errors.RaceError):
        run(guarded.replace("FENCE", ""), blocks=4, threads=1)


def test_a_compare_and_swap_loop_is_no_race(run):
    loop = (
        "ld.global.u32 %r0, [%data]; retry: max.s32 %r1, %r0, %id;"
        "atom.global.cas.b32 %r2, [%data], %r0, %r1;"
        "setp.ne.b32 %p0, %r2, %r0; mov.b32 %r0, %r2; @%p0 bra retry;"
    )
    assert run(loop, blocks=2)[0] == 127


def test_checks_can_be_switched_off(load):
    with emulate(check_races=False, check_uninitialized=False) as gpu:
        data = gpu.cupy.empty(1, np.float32)
        load("ld.global.u32 %r0, [%data]; st.global.u32 [%data], %r0;")((2,), (8,), (data,))
        assert np.isnan(data.item())


def test_bad_memory_is_caught(cupy, load):
    kernel = load(INCREMENT)
    with pytest.raises(errors.UninitializedError, match="argument 0"):
        kernel((1,), (1,), (cupy.empty(1, np.int32),))
    with pytest.raises(errors.AccessError, match="freed"):
        kernel((1,), (1,), (np.uint64(cupy.zeros(1).data.ptr),))
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(1 << 20)
    data = cupy.zeros(2, np.int32)
    kernel((1,), (1,), (np.int64(data[1:].data.ptr),))
    assert data.tolist() == [0, 1]
    with cupy.cuda.Device(1):
        for use in (data.get, data.max, lambda: kernel((1,), (1,), (data.data.ptr,))):
            with pytest.raises(errors.WrongDeviceError):
                use()


def test_bad_launches_are_caught(cupy, load):
    kernel, null = load(""), np.uint64(0)
    for message, (blocks, threads, arguments, shared) in {
        "grid size 0": (0, 1, (null,), 0),
        "block size 257": (1, 257, (null,), 0),
        "takes 1 arguments": (1, 1, (null, null), 0),
        "has 4 bytes": (1, 1, (np.int32(0),), 0),
        "host ndarray": (1, 1, (np.zeros(1),), 0),
        "max_dynamic_shared_size_bytes": (1, 1, (null,), 49153),
    }.items():
        with pytest.raises(errors.LaunchError, match=f"kernel planted: .*{message}"):
            kernel((blocks,), (threads,), arguments, shared_mem=shared)
    with pytest.raises(errors.LaunchError, match="card's limit"):
        kernel.max_dynamic_shared_size_bytes = 65537
    kernel.max_dynamic_shared_size_bytes = 65536
    kernel((1,), (1,), (null,), shared_mem=65536)
    with cupy.cuda.Device(1), pytest.raises(errors.LaunchError):
        kernel((1,), (1,), (null,), shared_mem=65536)


def test_arrays_follow_numpy(cupy):
    host = np.arange(12, dtype=np.int32).reshape(3, 4) * 7 % 5

    def work(xp):
        a = xp.asarray(host.copy())
        a[a == 3] = 9
        a[1:, 0] += a[0, 1]
        order = xp.sort(a.T.ravel())
        return [
            a[xp.arange(2), 1:], 2 * a - a.max(axis=0), np.float64(1) / (a + 1), a.sum(), order,
            a.view(np.uint8), xp.searchsorted(order, a, side="right"), xp.cumsum(a, axis=1),
            *xp.unique(a, return_counts=True), xp.where(a > 1, a, -1), xp.stack([a, ~a], axis=1),
            xp.flatnonzero(a), a[[2, 0]], a.astype(np.float32).T.reshape(2, 6), xp.full(2, 1.5),
        ]  # fmt: skip

    for found, expected in zip(work(cupy), work(np), strict=True):
        np.testing.assert_array_equal(found.get(), expected, strict=True)


def test_arrays_are_strict(cupy):
    device, host = cupy.ones(3), np.ones(3)
    for misuse in (
        lambda: np.asarray(device),
        lambda: device + host,
        lambda: host + device,
        lambda: host[device.argmax()],
        lambda: cupy.isnan(host),
        lambda: cupy.concatenate([device, host]),
        lambda: device.__setitem__(..., host),
        lambda: device.set(host.astype(np.float32)),
        lambda: cupy.asarray(["text"]),
    ):
        with pytest.raises(TypeError):
            misuse()
    with pytest.raises(errors.UnsupportedError):
        device.sum()
    denormal = cupy.asarray(np.float32([1e-40]))
    assert denormal.copy().item() > 0 == denormal.astype(float).item()
    assert denormal == 0


def test_counts(gpu, cupy, load):
    data = cupy.asarray(np.zeros(200, np.int32))
    load(INCREMENT)((1,), (200,), (data,))
    assert int(data.sum()) == 200
    assert vars(gpu.counts) == {
        "launches": 1, "launches_by_kernel": {"planted": 1}, "graph_launches": 0, "syncs": 1,
        "uploads": 1, "upload_bytes": 800, "downloads": 1, "download_bytes": 8,
        "live_bytes": 1024, "peak_bytes": 1536,
    }  # fmt: skip
    gpu.reset_counts()
    assert (gpu.counts.launches, gpu.counts.peak_bytes) == (0, 1024)
    assert cupy.get_default_memory_pool().used_bytes() == 1024


def test_graphs(gpu, cupy, load):
    kernel, data = load(INCREMENT), cupy.zeros(2, np.int32)
    with pytest.raises(errors.CaptureError):
        cupy.cuda.get_current_stream().begin_capture()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        data[1:].fill(7)
        kernel((1,), (2,), (data,))
        for refused in (
            lambda: cupy.empty(1),
            lambda: data.set(np.zeros(2, np.int32)),
            data.get,
            data.copy,
            stream.synchronize,
        ):
            with pytest.raises(errors.CaptureError):
                refused()
        graph = stream.end_capture()
        assert data.tolist() == [0, 0]
        graph.launch()
        graph.launch(stream)
        assert data.tolist() == [2, 8]
        assert (gpu.counts.launches, gpu.counts.graph_launches) == (2, 2)
        data = None
        with pytest.raises(errors.AccessError, match="freed"):
            graph.launch()


def test_stream_order(gpu, cupy, load):
    kernel, data = load(INCREMENT), cupy.empty(8, np.int32)
    copies, work = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    pinned = gpu.cupyx.empty_pinned(4, np.int32)
    pinned[:] = 1
    data[:4].set(pinned, stream=copies)
    work.wait_event(copies.record())
    data[4:].set(pinned, stream=copies)
    with work:
        kernel((1,), (4,), (data,))
        with pytest.raises(errors.StreamOrderError, match="an upload"):
            kernel((1,), (8,), (data,))
    with pytest.raises(errors.StreamOrderError, match="kernel planted"):
        data[:4].set(pinned, stream=copies)
    pinned[0] = 2
    with pytest.raises(errors.StreamOrderError, match="pinned"):
        copies.synchronize()

    work.synchronize()
    data.fill(5)
    data[:4].get(out=pinned, blocking=False)
    assert 5 not in pinned
    cupy.cuda.Device().synchronize()
    assert pinned.tolist() == [5] * 4


def test_modules_and_streams_outlive_an_emulation(load):
    before = sys.modules.get("cupy")
    with emulate():
        cupy = importlib.import_module("cupy")
        kernel, stream = load(INCREMENT), cupy.cuda.Stream(non_blocking=True)
    assert sys.modules.get("cupy") is before
    with emulate(multiprocessors=5) as gpu, stream:
        assert gpu.cupy is cupy
        assert cupy.cuda.Device().attributes["MultiProcessorCount"] == 5
        kernel((1,), (1,), (cupy.zeros(1, np.int32),))
    with emulate(devices=0), pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.runtime.getDeviceCount()


def real_parameters(function):
    """Compiled CuPy functions give their signature only as the first line of the docstring."""
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        names = ["args"]
    if names[:1] == ["args"] or "kwargs" in names:
        header = re.findall(r"^\s*[\w.]+\((.*)\)", function.__doc__, re.MULTILINE)
        names = [re.findall(r"\w+(?==|,)", f"{line},") for line in header]
        names = [name for name in max(names, key=len) if name not in ("None", "False", "True")]
    return [name for name in names if name != "self"]


def offered_names():
    for module, contents in CONTENTS.items():
        for name, ours in contents.items():
            real = getattr(importlib.import_module(module), name)
            if ours is not real:
                yield name, ours, real
                for member in vars(ours) if isinstance(ours, type) else ():
                    if member == "__call__" or not member.startswith("_"):
                        yield f"{name}.{member}", getattr(ours, member), getattr(real, member)


def test_stand_in_offers_only_what_cupy_has():
    assert pytest.importorskip("cupy").cuda.Stream.null.ptr == 0  # an instance attribute
    for name, ours, real in offered_names():
        if not callable(ours) or name == "Graph":
            continue
        parameters = [p for p in inspect.signature(ours).parameters.values() if p.name != "self"]
        if inspect.isfunction(ours) and "." in name and parameters[:1] != []:
            parameters = parameters[parameters[0].kind is parameters[0].POSITIONAL_ONLY :]
        known = real_parameters(real) if parameters else []
        for position, parameter in enumerate(parameters):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                assert known[position : position + 1] == [parameter.name], name
            elif parameter.kind is parameter.KEYWORD_ONLY:
                assert parameter.name in known, name


@pytest.fixture
def traffic_of(load):
    def traffic_of(body, blocks=1, threads=32):
        with emulate(count_traffic=True, check_races=False, check_uninitialized=False) as gpu:
            data = gpu.cupy.zeros(1024, np.int32)
            load(body)((blocks,), (threads,), (data,), shared_mem=4096)
            data.get()
            return gpu.traffic["planted"]

    return traffic_of


def strided(base, stride):
    return f"mov.u64 %d0, {base}; mad.wide.u32 %d0, %thread, {stride}, %d0;"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ld.global.u32 %r0, [%own];", (512, 16, 16, 16)),
        ("ld.global.u32 %r0, [%own+4];", (512, 20, 18, 17)),
        ("ld.global.u8 %h0, [%data];", (128, 4, 2, 1)),
        ("st.global.u8 [%data], 1;", (128, 4, 4, 1, 0, 4)),
        (f"{strided('%data', 64)} ld.global.v2.u64 {{%d1, %d2}}, [%d0];", (2048, 128, 128, 64)),
        (INCREMENT, (1024, 32, 32, 32, 0, 16)),
        ("red.global.add.u32 [%data], 1;", (512, 4, 4, 2, 2, 0, 128)),
        ("st.local.u32 [depot], 1;", ()),
    ],
)
def test_global_traffic_of_two_blocks_of_two_warps(traffic_of, body, expected):
    assert traffic_of(body, blocks=2, threads=64) == Traffic(1, *expected)


@pytest.mark.parametrize(
    ("stride", "conflicts", "replays"), [(4, 0, 0), (8, 1, 0), (12, 0, 0), (128, 31, 0), (0, 0, 31)]
)
def test_shared_traffic(traffic_of, stride, conflicts, replays):
    address = strided("tile", stride)
    assert traffic_of(f"{address} ld.shared.u32 %r0, [%d0];").shared_passes == 1 + conflicts
    assert traffic_of(f"{address} red.shared.add.u32 [%d0], 1;") == Traffic(
        launches=1,
        shared_passes=1 + conflicts + replays,
        shared_atomics=32,
        atomic_requests=1,
        bank_conflicts=conflicts,
        address_replays=replays,
    )


def test_wide_shared_loads_and_shuffles(traffic_of):
    body = "ld.shared.u64 %d1, [%d0]; shfl.sync.bfly.b32 %r0, %thread, 1, 31, -1;"
    assert traffic_of(strided("tile", 8) + body) == Traffic(1, shared_passes=2, shuffles=1)


def test_lanes_join_after_a_branch_and_at_each_turn_of_a_loop(traffic_of):
    """Lane k adds in turn k alone, in code that lies after the exit. All of them read each turn."""
    traffic = traffic_of("""
        mov.u32 %r0, 0;
        TURN: setp.eq.u32 %p0, %r0, %thread; @%p0 bra ADD;
        NEXT: ld.global.u32 %r1, [%data];
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 8; @%p0 bra TURN;
        ret;
        ADD: red.shared.add.u32 [%cell], 1; bra NEXT;
    """)
    assert (traffic.request_sectors, traffic.atomic_requests) == (8, 8)


def test_lanes_that_leave_a_loop_early_wait_for_the_rest(traffic_of):
    traffic = traffic_of("""
        mov.u32 %r0, 0;
        OUTER: mov.u32 %r1, 0;
        INNER: ld.global.u32 %r2, [%data];
        add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %thread; @%p0 bra INNER;
        red.shared.add.u32 [%cell], 1;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 3; @%p0 bra OUTER;
    """)
    assert (traffic.request_sectors, traffic.atomic_requests) == (3 * 32, 3)


def test_traffic_is_not_counted_unless_asked_for(gpu, run):
    run(INCREMENT)
    assert not gpu.traffic
