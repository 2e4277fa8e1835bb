"""What happens between boosting rounds."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gpugbm.tables.crew import Crew

PROGRESS_DELAY_SECONDS = 2.0


class Round(NamedTuple):
    """What a callback is given after each round. It returns True to stop."""

    iteration: int  # from 0
    metrics: dict[str, dict[str, float]]  # by the name of the rows, then of the metric
    phase: str = "plain"  # or, in the default fit, "trial" or "refit"


def is_stopped(callbacks: Sequence[Callable[[Round], object]], this: Round, crew: Crew) -> bool:
    """The first worker calls them all, and tells the others."""
    crew.carry_on()
    stops = [callback(this) for callback in callbacks if crew.rank == 0]
    return bool(callbacks) and crew.gather(any(stops))[0]


def _is_watched() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(n_rounds: int | None, is_hidden: bool = False) -> Iterator[Callable[[], object]]:
    """Yields the function to call after each round. Only long fits that someone sees get a bar."""
    if is_hidden or not _is_watched():
        yield lambda: None
        return
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets, a text bar will do
        from tqdm.auto import tqdm

    with tqdm(
        total=n_rounds, desc="Boosting", unit="round", delay=PROGRESS_DELAY_SECONDS, leave=False
    ) as bar:
        yield bar.update
