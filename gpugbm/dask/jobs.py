"""Running one function on all the workers that hold some of the rows, each with its own."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import dask
import distributed
import numpy as np
from dask.delayed import Delayed

from gpugbm.dask.crew import POLL_SECONDS, DaskCrew, WorkerLostError, close_inbox, open_inbox
from gpugbm.dask.partitions import dataset_of

# X and its labels, by the names that `Dataset` has for them.
Rows = dict[str, Any]
Job = Callable[..., Any]  # of a `Dataset` for each set of rows


def _parts(value: Any) -> list[Delayed]:
    """Collections are not optimised apart, or X and y might each get a shuffle of their own."""
    if not hasattr(value, "to_delayed"):
        return [dask.delayed(value, traverse=False)]
    if hasattr(value, "rechunk"):
        value = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
    return list(np.ravel(value.to_delayed(optimize_graph=False)))


def _raise_if_failed(future: Any) -> None:
    """The scheduler cancels a task whose inputs it cannot compute again."""
    if future.status == "cancelled":
        raise WorkerLostError
    if future.status == "error":
        future.result()


def _client() -> distributed.Client:
    try:
        return distributed.get_client()
    except ValueError:
        raise RuntimeError("there is no Dask cluster to use: make a distributed.Client") from None


def _wait_for(futures: list[Any]) -> None:
    """Raises the first error, and fetches no result."""
    for future in distributed.as_completed(futures):
        _raise_if_failed(future)


def _computed(client: distributed.Client, sets: Sequence[Rows]) -> list[dict[str, list[Any]]]:
    parts = [{role: _parts(one) for role, one in rows.items() if one is not None} for rows in sets]
    every = [part for rows in parts for own in rows.values() for part in own]
    futures = client.compute(every, optimize_graph=False)
    _wait_for(futures)
    remaining = iter(futures)
    return [{role: [next(remaining) for _ in own] for role, own in rows.items()} for rows in parts]


def _holders(client: distributed.Client, futures: list[Any]) -> list[str]:
    """A worker for each partition. Of several that have it, the one with the fewest so far."""
    while not all((copies := dict(client.who_has(futures))).values()):
        _wait_for(futures)  # a lost partition is being computed again
    holders, loads = [], Counter[str]()
    for future in futures:
        holders.append(min(sorted(copies[future.key]), key=loads.__getitem__))
        loads[holders[-1]] += 1
    return holders


def _work(name: str, addresses: list[str], job: Job, sets: list[dict[str, Any]]) -> Any:
    """It leaves the worker's pool of threads, or two jobs could each wait for the other's."""
    worker = distributed.get_worker()
    crew = DaskCrew(worker, worker.get_current_task(), name, addresses)
    distributed.secede()
    try:
        result = job(*(dataset_of(crew, index, **rows) for index, rows in enumerate(sets)))
        crew.gather(None)  # no result counts until every worker has one
        return result if crew.rank == 0 else None
    finally:
        crew.close()


def _check_present(client: distributed.Client, addresses: list[str]) -> None:
    if lost := set(addresses) - set(client.nthreads()):
        raise WorkerLostError(min(lost))


def _result(client: distributed.Client, addresses: list[str], tasks: list[Any]) -> Any:
    """A task that is tied to a dead worker would wait for ever, so the workers are counted."""
    waiting = tasks
    while True:
        with suppress(TimeoutError, CancelledError):
            distributed.wait(waiting, POLL_SECONDS, "FIRST_COMPLETED")
        for task in tasks:
            if task.status in ("error", "cancelled"):
                _check_present(client, addresses)
                _raise_if_failed(task)
        waiting = [task for task in tasks if task.status != "finished"]
        if not waiting:
            with suppress(TimeoutError):
                return tasks[0].result(5 * POLL_SECONDS)
            waiting = tasks
        _check_present(client, addresses)


def run_job(job: Job, sets: Sequence[Rows]) -> Any:
    """The first worker's result. X's partitions stay where they are, and all get the labels."""
    client, name = _client(), uuid.uuid4().hex
    futures = _computed(client, sets)
    holders = [_holders(client, rows["X"]) for rows in futures]
    addresses, tasks = list(dict.fromkeys(one for own in holders for one in own)), []

    def share(address: str, rows: dict[str, list[Any]], own: list[str]) -> dict[str, Any]:
        parts = zip(rows["X"], own, strict=True)
        return rows | {"X": [part if holder == address else None for part, holder in parts]}

    try:
        try:
            client.run(open_inbox, name, workers=addresses)
        except OSError as error:
            raise WorkerLostError from error
        for rank, address in enumerate(addresses):
            own = [share(address, *one) for one in zip(futures, holders, strict=True)]
            key = f"gpugbm-{name}-{rank}"
            tasks.append(client.submit(_work, name, addresses, job, own, key=key, workers=address))
        return _result(client, addresses, tasks)
    finally:
        with suppress(OSError):
            client.cancel(tasks)
            if present := [one for one in addresses if one in client.nthreads()]:
                client.run(close_inbox, name, workers=present, on_error="ignore")
