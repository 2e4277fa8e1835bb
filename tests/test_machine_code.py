"""The PTX of every GPU kernel, and what NVIDIA's assembler makes of it."""

import inspect
import re
import shutil
import subprocess
import sysconfig
import tempfile
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from scipy import sparse

import gpugbm
from gpugbm import Dataset, GBMRanker, scalar_objective
from gpugbm.compiler.arguments import describe
from gpugbm.compiler.ptx import kernel_ptx
from gpugbm.explain import shapley
from gpugbm.params import QUANTITY_OBJECTIVES, RANKING_OBJECTIVES, SURVIVAL_OBJECTIVES
from tests.crews import dealt, on_crew
from tests.data import mixed, targets_for
from tests.devices import cuda_module, emulated_gpu
from tests.fits import fitted, make_fit

REGISTERS_PER_BLOCK = 65_536


def use_every_kernel(gpu):
    for n_classes in (0, 2, 3):
        X, y = mixed(50, 2, n_classes)
        model = (gpu.classifier if n_classes else gpu.regressor)(n_estimators=1, max_depth=2)
        for place in (np.asarray, gpu.array):
            model.fit(place(X), place(y.astype(np.float32)), place(np.arange(50) % 3))
            getattr(model, "predict_proba", model.predict)(place(X))
            model.apply(place(X))
        model.predict(X.astype(np.float32)), model.apply(X.astype(np.float32))
        metrics = ["error", "logloss"] if n_classes else ["mae", "rmse"]
        model.set_params(early_stopping_rounds=1, eval_metric=metrics, subsample=0.5)
        for table in (X, sparse.csr_array(X)):
            model.fit(table, y).predict(table)
            model.fit(table, y, eval_set=[(table, y)]).apply(table)
        codes = np.arange(50)[:, None] % 5
        model.set_params(categorical_features=[0]).fit(codes, y).predict(codes)
    X, y = mixed(400, 4)
    gpu.regressor(n_estimators=1, early_stopping_rounds=1).fit(X, y)
    for name in QUANTITY_OBJECTIVES:
        levels = [0.2, 0.8] if name == "quantile" else None
        model = gpu.regressor(n_estimators=1, max_depth=2, objective=name, quantile=levels)
        model.set_params(monotone_constraints={0: 1})
        model.fit(X[:50], targets_for(name, y[:50]), eval_set=[(X[:2], [0.5, 0.5])]).predict(X[:2])
    gpu.skip_race_checks()
    gpu.regressor(n_estimators=1, max_depth=1).fit(*mixed(33_000, 1))
    use_options(gpu)
    use_workers_and_checkpoints(gpu)


def use_workers_and_checkpoints(gpu):
    for name in ("huber", "sparse"):
        fit = make_fit(name, 60, n_estimators=1, max_depth=2, device=gpu.name)
        on_crew(2, lambda crew, fit=fit: fitted(fit, partial(dealt, crew, [0, 1])), gpu.xp)
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(2):
                fitted(fit, Dataset, checkpoint=Path(folder, "checkpoint"))


def use_options(gpu):
    (X, y), small = mixed(60, 2, 3), {"n_estimators": 1, "max_depth": 3, "early_stopping_rounds": 1}
    model = gpu.classifier(**small, max_leaves=4, min_samples_leaf=2, subsample=0.5)
    model.set_params(sampling_method="gradient_based", multi_strategy="multi_output_tree")
    for table in (X, sparse.csr_array(X)):
        model.fit(table, y, eval_set=[(table, y)]).predict(table)
    for table in (X, sparse.csr_array(X)):
        model.shap_values(table), model.shap_interaction_values(table)
    model.predict(X.astype(np.float32))
    with patch.object(cuda_module("backend").CudaBackend, "shared_bytes", 0):
        model.shap_interaction_values(X)
        with patch.object(shapley, "TABLE_BYTES", 0):
            model.shap_values(X)
    model.set_params(max_bin=300, gamma=0.1).fit(X, y)
    for name in RANKING_OBJECTIVES:
        ranker = GBMRanker(device=gpu.name, objective=name, eval_metric=["map", "ndcg"], **small)
        ranker.fit(X, y, qid=np.arange(60) % 9, sample_weight=1 + y)
    X, y = mixed(600, 1)
    for name in SURVIVAL_OBJECTIVES:
        gpu.regressor(objective=name, **small).fit(X, np.exp(y))
    gpu.regressor(objective=scalar_objective(lambda y, score: (score - y, 1)), n_estimators=1).fit(
        X, y
    )


def function_names(kind):
    if isinstance(kind, tuple):
        return [name for member in kind for name in function_names(member)]
    if inspect.isfunction(kind):
        is_shared = kind.__name__ in ("_derivatives", "_loss")  # by several objectives
        return [
            f"{kind.__module__.rpartition('.')[2]}{kind.__name__}" if is_shared else kind.__name__
        ]
    if kind in (None, "H"):
        return ["uint16" if kind else "None"]
    is_variant = inspect.isclass(kind) and kind.__name__.startswith(
        ("Sparse", "Bound", "NarrowForks", "Global")
    )
    return [kind.__name__] if is_variant else []


@cache
def kernels():
    """{name: (PTX, threads in a block)}. A name lists the functions and storage compiled in."""
    with emulated_gpu() as gpu:
        launch = cuda_module("launch")
        with patch.object(launch, "_load", wraps=launch._load) as load:
            use_every_kernel(gpu)
        found = {}
        for function, kinds, threads in {call.args[:3] for call in load.call_args_list}:
            name = "/".join(function_names((function, kinds)))
            assert name not in found, f"compiled twice: {describe((function, kinds))}"
            found[name] = kernel_ptx(function, kinds, threads).decode(), threads
    return dict(sorted(found.items()))


def tool(name):
    wheels = find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else []
    folders = [folder for root in roots for folder in Path(root).glob("cu*/bin")]
    for folder in (*folders, sysconfig.get_path("scripts"), None):
        if path := shutil.which(name, path=folder):
            return path
    return pytest.skip(f"{name} is not installed; on Linux it comes with the `test` extra")


def output_of(name, *arguments):
    result = subprocess.run([tool(name), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@pytest.fixture(params=["sm_75", "sm_90", "newest"])
def target(request):
    if request.param != "newest":
        return request.param
    numbers = re.findall(r"'sm_(\d+)'", output_of("ptxas", "--help"))
    return f"sm_{max(map(int, numbers))}"


def assemble(name, target, folder):
    """The assembler's report, and the file of machine code."""
    source, binary = folder / "kernel.ptx", folder / "kernel.cubin"
    source.write_text(kernels()[name][0])
    return output_of("ptxas", "-v", f"-arch={target}", source, "-o", binary), binary


def test_every_kernel_in_the_source_is_collected():
    source = "".join(path.read_text() for path in Path(gpugbm.__file__).parent.rglob("*.py"))
    launch = r"(?<!def )(?<!host\.)\b(?:Launch|each|each_alone)\(\s*(?:\w+\.)?(\w+),"
    launched = re.findall(launch, source)
    collected = {part for name in kernels() for part in name.split("/")}
    assert len(launched) > 15
    assert set(launched) - {"self"} | {"_set_kink_width"} <= collected


def test_kernels_are_collected_for_both_kinds_of_storage():
    for name in ("partition", "sum_leaves", "_each_thread/note_leaf"):
        assert {name, f"{name}/SparseBins"} <= kernels().keys()
    assert {"predict/_add_value/None", "predict/_add_value/SparseMatrix/None"} <= kernels().keys()


def test_ptx_suits_the_oldest_card_and_driver():
    for name, (ptx, threads) in kernels().items():
        assert re.search(r"^\.version 8\.0$", ptx, re.M), name
        assert re.search(r"^\.target sm_75$", ptx, re.M), name
        assert re.search(rf"^\.maxntid {threads}\b", ptx, re.M), name


def test_ptx_rounds_as_the_cpu_does():
    for name, (ptx, _) in kernels().items():
        assert not re.findall(r"\bfma\.|\bmad\S*\.f\d\d|\.approx|\.ftz", ptx), name
        # Without a rounding mode, the assembler is free to fuse them.
        assert not re.findall(r"\b(?:add|sub|mul)\.f\d\d", ptx), name


def test_ptx_has_no_calls_or_local_memory():
    for name, (ptx, _) in kernels().items():
        assert not re.findall(r"\.local\b|\bcall\b", ptx), name


def test_kernels_fit_their_registers(target, tmp_path):
    faults = {}
    for name, (_, threads) in kernels().items():
        report, _ = assemble(name, target, tmp_path)
        registers = int(re.search(r"Used (\d+) registers", report)[1])
        print(f"{target} {name}: {registers} registers x {threads} threads")
        local = re.findall(r"(\d+) bytes (?:stack frame|spill)", report)
        if set(local) != {"0"} or -(-registers // 8) * 8 * threads > REGISTERS_PER_BLOCK:
            faults[name] = report
    assert not faults


def test_the_histogram_has_wide_loads_and_native_atomics(target, tmp_path):
    code = output_of("nvdisasm", assemble("sum_histograms", target, tmp_path)[1])
    assert re.search(r"\bLDG\S*\.128", code)
    assert "ATOMS.ADD" in code
    assert not re.findall(r"ATOM\S*\.CAS\S*", code)


def test_leaf_sums_have_native_atomics(target, tmp_path):
    code = output_of("nvdisasm", assemble("sum_leaves", target, tmp_path)[1])
    assert not re.findall(r"ATOM\S*\.CAS\S*", code)
