"""Assertions and helpers that several test files share."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

ROOT = Path(__file__).parents[1]
EMULATED_ROUNDS = 2

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX forks, signals and ptys")


def assert_same_forest(first, second):
    """Bit for bit. The loop only says where two models differ."""
    for name, value in first.forest_.__getstate__().items():
        np.testing.assert_array_equal(getattr(second.forest_, name), value, err_msg=name)
    assert first.forest_ == second.forest_


def variant(model, **parameters):
    return clone(model).set_params(**parameters)


def fit_like_cpu(model, *data, **keywords):
    """Fit `model`, and check that it equals what one CPU thread makes."""
    expected = variant(model, device="cpu", n_jobs=1).fit(*data, **keywords)
    assert_same_forest(expected, model.fit(*data, **keywords))
    assert model.evals_result_ == expected.evals_result_
    return model


def fit_at_full_size(device, model, *data):
    """A fit too long to emulate: there the first rounds must equal the CPU's, which does it all."""
    if device.kind == "cpu":
        return model.fit(*data)
    if device.kind == "cuda":
        return fit_like_cpu(model, *data)
    device.skip_race_checks()
    fit_like_cpu(variant(model, n_estimators=EMULATED_ROUNDS), *data)
    return model.set_params(device="cpu").fit(*data)


def peak_bytes(action, *arguments):
    tracemalloc.start()
    try:
        action(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def python_command(script):
    return [sys.executable, "-c", textwrap.dedent(script)]


def run_python(script, **environment):
    """Run a script in a new process, which must succeed."""
    result = subprocess.run(
        python_command(script),
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result
