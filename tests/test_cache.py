"""The kernel cache: a later process compiles nothing, and no state of it breaks a fit."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import gpugbm
from gpugbm.backends.cpu.team import Bound
from gpugbm.compiler import cache
from gpugbm.compiler.host import host_kernel
from tests.checks import run_python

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
