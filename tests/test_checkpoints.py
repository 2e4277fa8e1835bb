"""A fit that is stopped, and then resumed from its checkpoint, gives the uninterrupted model."""

import os
import random
import shutil
import signal
import subprocess
import time
from functools import partial

import numpy as np
import pytest

from gpugbm import Dataset, load
from gpugbm.backends.trainer import Trainer
from gpugbm.fitting import journal
from gpugbm.formats.checkpoint import CheckpointFile
from tests.checks import ROOT, python_command, run_python, variant
from tests.crews import dealt, on_crew
from tests.fits import DEFAULT_FITS, FITS, assert_same_fit, fitted, make_fit
from tests.test_batches import in_batches

SAVED = ROOT / "tests" / "saved" / "version-1" / "frame.checkpoint"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


class Stop(BaseException):
    pass


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Of a checkpoint that is saved after every round."""
    monkeypatch.setattr(journal, "LEAST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(journal, "PAUSE_IN_SAVES", 0)
    return tmp_path / "fit.checkpoint"


def with_parameters(fit, **parameters):
    return fit._replace(model=variant(fit.model, **parameters))


def stop_at(iteration, fit, path, dataset=Dataset, **keywords):
    def stop(this):
        if this.iteration == iteration:
            raise Stop

    with pytest.raises(Stop):
        fitted(with_parameters(fit, callbacks=[stop]), dataset, checkpoint=path, **keywords)


def stored_rounds(path):
    stored = CheckpointFile(path).read()
    return [run.forest.n_rounds for run in stored.runs] if stored else []


@pytest.mark.parametrize("name", FITS)
def test_each_kind_of_fit(path, name):
    fit = make_fit(name, 500, n_estimators=5)
    stop_at(2, fit, path)
    assert_same_fit(fitted(fit, Dataset), fitted(fit, Dataset, checkpoint=path))


def test_large_data_and_more_rounds_than_one_fetch(path):
    fit = make_fit("weights", 40_000, n_estimators=80, subsample=0.5)
    for iteration in (3, 41):
        stop_at(iteration, fit, path)
        assert stored_rounds(path) == [iteration]
    assert_same_fit(fitted(fit, Dataset), fitted(fit, Dataset, checkpoint=path))


@pytest.mark.parametrize("name", DEFAULT_FITS)
def test_every_stage_of_a_default_fit(short_recipe, path, name):
    seen = []
    fit = make_fit(name, 400)
    expected = fitted(with_parameters(fit, callbacks=[seen.append]), Dataset)
    for iteration in (0, 5, 8, 20, len(seen) - 1):
        stop_at(iteration, fit, path)
    assert_same_fit(expected, fitted(fit, Dataset, checkpoint=path))


@pytest.mark.parametrize("name", ["classes", "vectors", "sparse", "frame"])
def test_from_one_device_to_the_other(gpu, path, name):
    gpu.skip_race_checks()
    fit = make_fit(name, 200, n_estimators=4, max_depth=3)
    stop_at(1, fit, path)
    stop_at(3, with_parameters(fit, device=gpu.name), path)
    assert_same_fit(fitted(fit, Dataset), fitted(fit, Dataset, checkpoint=path))


def test_from_batches_to_workers(path):
    fit = make_fit("frame", 500, n_estimators=5)
    stop_at(2, fit, path, in_batches)
    for model in on_crew(
        2, lambda crew: fitted(fit, partial(dealt, crew, [1, 0]), checkpoint=path)
    ):
        assert_same_fit(fitted(fit, Dataset), model)


def test_with_an_init_model(path):
    fit = make_fit("classes", 300)
    earlier = fitted(fit, Dataset)
    stop_at(5, fit, path, init_model=earlier)
    resumed = fitted(fit, Dataset, init_model=earlier, checkpoint=path)
    assert_same_fit(fitted(fit, Dataset, init_model=earlier), resumed)
    for other in (None, fitted(fit._replace(X=2 * fit.X), Dataset)):  # with the same leaves
        with pytest.raises(ValueError, match="other init_model"):
            fitted(fit, Dataset, init_model=other, checkpoint=path)


def test_stored_rounds_are_not_grown_again(path, monkeypatch):
    fit = make_fit("holdout", 300, n_estimators=200, learning_rate=1.0)
    expected, written = fitted(fit, Dataset, checkpoint=path), path.stat().st_mtime_ns
    monkeypatch.setattr(
        Trainer, "_growing", lambda *a, grow=Trainer._growing: (*grow(*a)[:2], [None])
    )
    assert_same_fit(expected, fitted(fit, Dataset, checkpoint=path))
    assert path.stat().st_mtime_ns == written


def changed(table, row, column, value):
    table = table.copy()
    table.loc[row, column] = value
    return table


OTHER_FITS = {
    "a cell": (
        "training data",
        lambda fit: fit._replace(X=changed(fit.X, 499, "adults [n]", 0.001)),
    ),
    "a category": (
        "training data",
        lambda fit: fit._replace(X=changed(fit.X, 499, "city", "Rome")),
    ),
    "names": ("training data", lambda fit: fit._replace(X=fit.X.add_prefix("_"))),
    "order": ("training data", lambda fit: fit._replace(X=fit.X[::-1])),
    "y": ("training data", lambda fit: fit._replace(y=fit.y + 1e-9)),
    "weights": ("training data", lambda fit: fit._replace(labels={})),
    "watched": ("eval_set", lambda fit: fit._replace(watches=False)),
    "rate": ("learning_rate", partial(with_parameters, learning_rate=0.2)),
    "rounds": ("n_estimators", partial(with_parameters, n_estimators=4)),
    "seed": ("random_state", partial(with_parameters, random_state=6)),
    "loss": ("objective", partial(with_parameters, objective="huber")),
}


@pytest.mark.parametrize("change", OTHER_FITS)
def test_another_fits_checkpoint_is_refused_and_kept(path, change):
    (cause, other), fit = OTHER_FITS[change], make_fit("frame", 500)
    stop_at(2, fit, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"is of a fit with other .*{cause}"):
        fitted(other(fit), Dataset, checkpoint=path)
    assert path.read_bytes() == before


def test_another_objective_of_the_same_name_is_refused(path):
    fit = make_fit("plain", 200, objective=lambda y, score: (score - y, 1.0))
    stop_at(2, fit, path)
    other = with_parameters(fit, objective=lambda y, score: (np.tanh(score - y), 1.0))
    with pytest.raises(ValueError, match="other code for its objective"):
        fitted(other, Dataset, checkpoint=path)


def test_other_files_are_neither_read_nor_replaced(path):
    fit = make_fit("plain", 100)
    fitted(fit, Dataset, checkpoint=path).save(model := path.with_name("model.gbm"))
    with pytest.raises(ValueError, match="it is a checkpoint"):
        load(path)
    for content, message in [
        (model.read_bytes(), "it is a model"),
        (b"a,b\n1,2\n", "not a gpugbm"),
        (path.read_bytes()[:-9], "cut short or damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            fitted(fit, Dataset, checkpoint=path)
        assert path.read_bytes() == content


def test_a_path_that_cannot_be_written_fails_before_the_first_round(path):
    fit = make_fit("plain", 100, callbacks=[pytest.fail])
    with pytest.raises(FileNotFoundError):
        fitted(fit, Dataset, checkpoint=path / "in no folder")


def test_a_released_checkpoint_goes_on(path):
    shutil.copy(SAVED, path)
    assert stored_rounds(path) == [3]
    fit = make_fit("frame", 500, n_estimators=5)
    assert_same_fit(fitted(fit, Dataset), fitted(fit, Dataset, checkpoint=path))


SCRIPT = """
    from gpugbm import Dataset
    from gpugbm.fitting import journal
    from tests.fits import fitted, make_fit

    journal.LEAST_PAUSE_SECONDS = journal.PAUSE_IN_SAVES = 0
    fit = make_fit("classes", 2000, n_estimators={rounds})
    {first}
    fitted(fit, Dataset, checkpoint={path!r}).save({path!r} + ".gbm")
"""


@posix_only
def test_kill_9_at_any_moment(path):
    """Most of the time goes to saving, so some kills land within a save."""
    fit, pauses, reached = make_fit("classes", 2000, n_estimators=150), random.Random(0), [0]
    expected = fitted(fit, Dataset)
    for _ in range(3):
        script = SCRIPT.format(rounds=150, first="", path=str(path))
        process = subprocess.Popen(python_command(script), cwd=ROOT)
        while sum(stored_rounds(path)) <= reached[-1] and process.poll() is None:
            time.sleep(0.002)
        time.sleep(pauses.uniform(0, 0.02))
        process.kill()
        assert process.wait() in (-signal.SIGKILL, 0)
        reached.append(sum(stored_rounds(path)))
    assert 0 < reached[1] < 150
    assert_same_fit(expected, fitted(fit, Dataset, checkpoint=path))


@posix_only
def test_a_full_disk_leaves_the_old_file_whole_and_the_fit_going(path):
    fit = make_fit("classes", 2000, n_estimators=30)
    expected = fitted(fit, Dataset)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    script = SCRIPT.format(rounds=30, first=limit, path=str(path)).rpartition(".save")[0]
    # Under that limit, Python 3.11 would leave bytecode that is cut short.
    assert "the checkpoint was not updated" in run_python(script, PYTHONDONTWRITEBYTECODE=1).stderr
    assert 0 < sum(stored_rounds(path)) < 30
    assert list(path.parent.iterdir()) == [path]
    assert_same_fit(expected, fitted(fit, Dataset, checkpoint=path))
