"""The kernel cache: a later process compiles nothing, and no state of it breaks a fit."""

import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import gpugbm
from gpugbm import GBMRegressor
from gpugbm.backends.cpu.team import Bound
from gpugbm.compiler import cache
from gpugbm.compiler.host import host_kernel
from tests.checks import posix_only, run_python
from tests.data import mixed

FIT_AND_PREDICT = """
    import sys
    from gpugbm import GBMClassifier
    from gpugbm.compiler.cache import compilations
    from tests.data import mixed

    X, y = mixed(100, 3, n_classes=3)
    GBMClassifier(n_estimators=2).fit(X, y).predict_proba(X)
    print(compilations.count, *sorted({"numba", "cupy", "matplotlib"} & set(sys.modules)))
"""


def _answer(task, worker, out):
    out[0] = 42


def compilations_to_run_a_kernel():
    """Load a kernel as a new process would."""
    before, out = cache.compilations.count, np.zeros(1, np.int64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpugbm.backends.cpu.team.host_kernel", host_kernel.__wrapped__)
        Bound(_answer, out)()
    assert out[0] == 42
    return cache.compilations.count - before


def test_a_later_process_compiles_nothing_and_imports_no_compiler():
    run_python(FIT_AND_PREDICT)
    later = run_python(FIT_AND_PREDICT)
    assert (later.stdout, later.stderr) == ("0\n", "")


@pytest.mark.parametrize(
    "damage",
    [lambda code: b"", lambda code: code[:-9], lambda code: code[:99] + bytes(9) + code[108:]],
    ids=["empty", "cut short", "overwritten"],
)
def test_a_damaged_file_is_compiled_again_and_mended(private_cache, damage):
    assert compilations_to_run_a_kernel() == 1
    [path] = cache.cache_folder().iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compilations_to_run_a_kernel() for _ in range(2)] == [1, 0]


def test_a_cache_that_cannot_be_written(private_cache):
    private_cache.write_text("a file, where a folder should be")
    assert [compilations_to_run_a_kernel() for _ in range(2)] == [1, 1]


def test_a_folder_in_place_of_a_file(private_cache):
    compilations_to_run_a_kernel()
    [path] = cache.cache_folder().iterdir()
    path.unlink()
    path.mkdir()
    assert compilations_to_run_a_kernel() == 1
    assert list(cache.cache_folder().iterdir()) == [path]


def test_a_file_under_the_name_of_another_is_a_miss(private_cache):
    cache.remember("first", b"code")
    cache._path("first").rename(cache._path("second"))
    assert cache.recall("second") is None


# Scripts go on from here. Each number is a kernel of its own.
TINY_KERNELS = """
        import os, signal, sys, threading
        import numpy as np
        from gpugbm.backends.cpu.team import Bound
        from gpugbm.compiler import cache

        def add(task, worker, terms, out):
            for term in terms:
                out[0] += term

        def run_kernel(number):
            Bound(add, (1,) * number, out := np.zeros(1, np.int64))()
            return out[0] == number
"""


@pytest.fixture
def frozen_folder():
    """A home with a warm cache, and an install, which anyone may read and nobody write."""
    GBMRegressor(n_estimators=2, device="cpu").fit(*mixed(100, 3))
    with tempfile.TemporaryDirectory() as name:
        folder, kernels = Path(name), cache.cache_folder()
        shutil.copytree(Path(gpugbm.__file__).parent, folder / "gpugbm")
        half_written = shutil.ignore_patterns("*.*")  # by another process, which renames them
        shutil.copytree(kernels, folder / "cache" / kernels.name, ignore=half_written)
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o555)
        yield folder


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's capabilities")
def test_a_read_only_install_and_home(frozen_folder):
    as_a_user = """
        import ctypes, os, sys

        # With no capabilities, root too must heed a file's mode.
        version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(version_3, none) == 0
        from tests.data import mixed

        os.chdir(os.environ["HOME"])
        sys.path[0] = os.getcwd()
    """
    fit = """
        import gpugbm
        assert gpugbm.__file__.startswith(os.getcwd())
        assert not any(os.access(path, os.W_OK) for path in (".", "gpugbm", cache.cache_folder()))
        n_stored = len(os.listdir(cache.cache_folder()))
        model = gpugbm.GBMRegressor(n_estimators=2, device="cpu").fit(*mixed(100, 3))
        print(model.forest_.n_rounds, cache.compilations.count, run_kernel(1))
        assert len(os.listdir(cache.cache_folder())) == n_stored
    """
    places = {"HOME": frozen_folder, "GPUGBM_CACHE_DIR": frozen_folder / "cache"}
    assert run_python(as_a_user + TINY_KERNELS + fit, **places).stdout == "2 0 True\n"


@posix_only
def test_compiling_at_once_across_a_fork_and_through_ctrl_c(tmp_path):
    script = """
        from multiprocessing import get_context
        from gpugbm.compiler import frontend

        def start_child(action):
            if os.fork() == 0:
                signal.alarm(120)
                os._exit(0 if action() else 1)

        def in_the_next_build(action):
            def lower(*arguments, real=frontend.lower):
                frontend.lower = real
                action()
                return real(*arguments)

            frontend.lower = lower

        assert run_kernel(1)
        together = get_context("fork").Barrier(2)
        for _ in range(2):
            start_child(lambda: in_the_next_build(together.wait) or run_kernel(2))
        print("at once", os.wait()[1], os.wait()[1], run_kernel(2), cache.compilations.count)

        building = threading.Event()
        in_the_next_build(building.set)
        (thread := threading.Thread(target=run_kernel, args=[3])).start()
        building.wait()
        start_child(lambda: run_kernel(4))
        print("fork", os.wait()[1], thread.join() or run_kernel(3))

        signal.signal(signal.SIGINT, signal.default_int_handler)
        stopped = threading.Event()
        in_the_next_build(lambda: os.kill(os.getpid(), signal.SIGINT) or stopped.wait(120))
        try:
            run_kernel(5)
        except KeyboardInterrupt:
            print("interrupted after", cache.compilations.count)
            stopped.set()
        print(run_kernel(5), cache.compilations.count, len(os.listdir(cache.cache_folder())))
    """
    printed = run_python(TINY_KERNELS + script, GPUGBM_CACHE_DIR=tmp_path).stdout.splitlines()
    assert printed == ["at once 0 0 True 1", "fork 0 True", "interrupted after 2", "True 3 5"]


def test_compiling_is_announced_in_one_line(private_cache, monkeypatch, capsys):
    monkeypatch.setattr(cache, "compilations", cache.Compilations())
    build = Mock(return_value=b"code")
    assert [cache.compiled(key, build) for key in "aba"] == [b"code"] * 3
    assert build.call_count == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.count("\n") == output.err.count("compiling") == 1


def test_a_change_to_shared_maths_changes_every_key(tmp_path, monkeypatch):
    copy = shutil.copytree(Path(gpugbm.__file__).parent, tmp_path / "gpugbm")
    monkeypatch.setattr(cache, "__file__", str(copy / "compiler" / "cache.py"))
    before = cache._source_digest.__wrapped__()
    with (copy / "maths" / "splits.py").open("a") as source:
        source.write("\n")
    assert cache._source_digest.__wrapped__() != before


def test_a_method_hides_no_field_whichever_kernel_compiles_first(tmp_path):
    script = """
        from typing import NamedTuple
        import numpy as np
        from gpugbm.backends.cpu.team import Bound

        class WithMethod(NamedTuple):
            unused: int

            def size(self):
                return 2

        class WithField(NamedTuple):
            size: int

        def kernel(task, worker, out):
            out[0] = WithMethod(0).size() + WithField(40).size

        Bound(kernel, out := np.zeros(1, np.int64))()
        print(out[0])
    """
    assert run_python(script, GPUGBM_CACHE_DIR=tmp_path).stdout == "42\n"
