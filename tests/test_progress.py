"""Who is shown a progress bar."""

import io
import os
import sys
from contextlib import redirect_stderr

import pytest

from gpugbm import GBMRegressor, callbacks
from tests.checks import posix_only
from tests.data import mixed


def fit_writing_to(stream):
    model, data = GBMRegressor(n_estimators=7), mixed(100, 2)
    with redirect_stderr(io.StringIO()):
        model.fit(*data)  # any notice of compiling goes here
    with redirect_stderr(stream):
        model.fit(*data)


def shown_on_a_terminal():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with open(screen, "rb", buffering=0) as reader, open(terminal, "w") as writer:
        fit_writing_to(writer)
        print("END", file=writer, flush=True)
        shown = b""
        while b"END" not in shown:
            shown += reader.read(4096)
    return shown.decode().partition("END")[0]


@posix_only
def test_a_long_fit_shows_progress_on_a_terminal(monkeypatch):
    monkeypatch.setattr(callbacks, "PROGRESS_DELAY_SECONDS", 0)
    assert "Boosting" in (shown := shown_on_a_terminal())
    assert "/7" in shown


@posix_only
def test_a_short_fit_is_silent_on_a_terminal(monkeypatch):
    monkeypatch.setattr(callbacks, "PROGRESS_DELAY_SECONDS", 1e6)
    assert shown_on_a_terminal() == ""


@pytest.mark.parametrize("in_notebook", [False, True])
def test_without_a_terminal_only_a_notebook_shows_progress(monkeypatch, capsys, in_notebook):
    monkeypatch.setattr(callbacks, "PROGRESS_DELAY_SECONDS", 0)
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", object())
    fit_writing_to(stream := io.StringIO())
    assert bool(stream.getvalue()) == in_notebook
    assert capsys.readouterr().out == ""
