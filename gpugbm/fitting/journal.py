"""A fit's checkpoint: the trees of each run so far. All else follows from replaying them."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, NoReturn, Protocol

import numpy as np

from gpugbm.backends.growth import leaf_width
from gpugbm.backends.protocol import Binned
from gpugbm.forest import Forest
from gpugbm.objectives import Objective
from gpugbm.params import Parameters, tunables
from gpugbm.tables.crew import Crew

LEAST_PAUSE_SECONDS = 1.0
PAUSE_IN_SAVES = 30  # so saving takes about 3% of the time at most


class Entry(NamedTuple):
    settings: dict[str, object]
    forest: Forest


class Checkpoint(NamedTuple):
    identity: dict[str, str]
    runs: list[Entry]


class Store(Protocol):
    path: str

    def read(self) -> Checkpoint | None: ...

    def write(self, checkpoint: Checkpoint) -> None: ...


class Journal:
    """Of several workers, the first reads and writes. Code has no identity but its results, so with
    `is_custom` the last stored round is grown again, and compared.
    """

    def __init__(self, store: Store, identity: dict[str, str], crew: Crew, is_custom: bool) -> None:
        self._store, self._identity, self._is_custom = store, identity, is_custom
        self._writes, self._warn, self._due = crew.rank == 0, crew.warn, 0.0
        self._finished: list[Entry] = []
        self._settings: dict[str, object] = {}
        self._expected: Forest | None = None  # the stored trees of the run in progress
        self._has_news = False
        stored = crew.gather(store.read() if self._writes else None)[0]
        self._waiting = [] if stored is None else list(stored.runs)
        if stored is None:
            self._save([], is_needed=True)
        elif unlike := {name for name, _ in identity.items() ^ stored.identity.items()}:
            self._refuse(" and ".join(sorted(unlike)))

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"the checkpoint {self._store.path} is of a fit with other {what}: "
            "to start afresh, delete it or give another path"
        )

    def _save(self, runs: list[Entry], is_needed: bool = False) -> None:
        """A later failure, such as a full disk, is not worth the fit."""
        try:
            if self._writes:
                self._store.write(Checkpoint(self._identity, runs))
        except OSError as error:
            if is_needed:
                raise
            self._warn(f"the checkpoint was not updated, and the fit goes on: {error}")
        self._has_news = False

    def begin_run(
        self, data: Binned, objective: Objective, parameters: Parameters, start: list[float] | None
    ) -> Forest | None:
        """The rounds to replay."""
        assert start is not None
        settings = tunables(parameters)
        self._settings = {name: np.asarray(value).item() for name, value in settings.items()}
        self._expected = None
        if not self._waiting:
            return None
        settings, forest = self._waiting.pop(0)
        forest = replace(forest, base_scores=np.array(start * data.n_members))
        if (
            settings != self._settings
            or forest.width != leaf_width(parameters, objective, len(start))
            or forest.n_trees % forest.round_trees
            or forest.n_rounds > parameters.n_estimators
        ):
            self._refuse("settings, from its eval_metric or callbacks")
        self._expected, n_rounds = forest, forest.n_rounds - self._is_custom
        return forest.first_rounds(n_rounds) if n_rounds else None

    def after_round(self, n_rounds: int, so_far: Callable[[], Forest]) -> None:
        n_stored = self._expected.n_rounds if self._expected else 0
        if n_rounds == n_stored and self._is_custom and so_far() != self._expected:
            self._refuse("code for its objective")
        if n_rounds <= n_stored:
            return
        self._waiting, self._has_news = [], True
        if self._writes and time.monotonic() >= self._due:
            forest = so_far()
            fetched = time.monotonic()  # a GPU first finishes the rounds that it was given
            self._save([*self._finished, Entry(self._settings, forest)])
            now = time.monotonic()
            self._due = now + max(LEAST_PAUSE_SECONDS, PAUSE_IN_SAVES * (now - fetched))

    def end_run(self, forest: Forest) -> None:
        self._finished.append(Entry(self._settings, forest))

    def close(self) -> None:
        if self._has_news:
            self._save(self._finished)
