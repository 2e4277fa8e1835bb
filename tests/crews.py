"""Several workers as threads of the test's own process, on any device."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpugbm import Dataset
from gpugbm.devices import on_host
from gpugbm.estimators.inputs import checked_source
from gpugbm.tables.crew import ALONE
from gpugbm.tables.outlines import joined_source, outline_of


class ThreadCrew:
    def __init__(self, rank, board, barrier, xp):
        self.rank, self.size = rank, len(board)
        self._board, self._barrier, self._xp = board, barrier, xp

    def gather(self, value):
        self._board[self.rank] = value
        self._barrier.wait()
        values = copy.deepcopy(self._board)
        self._barrier.wait()
        return values

    def combine(self, array, how="sum"):
        assert array.dtype == np.int64
        result = getattr(np, how)(self.gather(on_host(array).copy()), axis=0)
        array[...] = result if isinstance(array, np.ndarray) else self._xp.asarray(result)

    carry_on, warn = ALONE.carry_on, ALONE.warn


def rows_of(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def dealt(crew, holders, X, y, **labels):
    """A `Dataset` of unequal pieces, with a worker named for each."""
    ends = (np.linspace(0, 1, len(holders) + 1) ** 1.5 * X.shape[0]).astype(int)
    pieces = [checked_source(rows_of(X, slice(*ends[k : k + 2]))) for k in range(len(holders))]
    own = [k for k, holder in enumerate(holders) if holder == crew.rank]
    outlines = [outline_of(f"piece {k}", piece) for k, piece in enumerate(pieces)]
    source = joined_source(outlines, own, lambda: [pieces[k] for k in own], crew, pieces[0].card)
    return Dataset(source, y, **labels)


def on_crew(n_workers, work, xp=np):
    """Each worker's `work(crew)`."""
    board, barrier = [None] * n_workers, threading.Barrier(n_workers, timeout=300)

    def one(rank):
        try:
            return work(ThreadCrew(rank, board, barrier, xp))
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(n_workers) as pool:
        return list(pool.map(one, range(n_workers)))
