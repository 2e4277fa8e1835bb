"""Workers that gather values and add arrays, by calls over Dask's own connections."""

import asyncio
import pickle
import socket
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, wait
from functools import cached_property, reduce
from typing import Any

import distributed
import numpy as np
from distributed import Worker
from distributed.protocol import to_serialize

from gpugbm.compiler.arguments import Array
from gpugbm.devices import card_holding
from gpugbm.tables.crew import Reduction

POLL_SECONDS = 0.2
# A larger array is added in shares, which takes two exchanges but sends each byte only twice.
MOST_DIRECT_BYTES = 1 << 14

# By job and receiving worker, and then by turn and sender: what has arrived or is waited for.
_inboxes: dict[tuple[str, str], dict[tuple[int, int], Future[Any]]] = {}


class WorkerLostError(RuntimeError):
    """A worker that held some of the rows has died, or cannot be reached."""

    def __init__(self, address: str | None = None) -> None:
        super().__init__(address)

    def __str__(self) -> str:
        worker = f"the worker {self.args[0]}" if self.args[0] else "a worker"
        return (
            f"{worker} was lost, with some of "
            "the rows: call again, after loading anew any that were scattered. A fit with a "
            "checkpoint goes on from there"
        )


def _receive(inbox: tuple[str, str], turn: int, sender: int, subject: str, content: Any) -> None:
    if (letters := _inboxes.get((inbox[0], inbox[1]))) is not None:
        letters.setdefault((turn, sender), Future()).set_result((subject, content))


def open_inbox(job: str, dask_worker: Worker) -> None:
    dask_worker.handlers["gpugbm_receive"] = _receive
    _inboxes[job, dask_worker.address] = {}


def close_inbox(job: str, dask_worker: Worker) -> None:
    _inboxes.pop((job, dask_worker.address), None)


class DaskCrew:
    """For the task `key` of a worker. It stops once the client has cancelled that, or has gone."""

    def __init__(self, worker: Worker, key: Any, job: str, addresses: Sequence[str]) -> None:
        self._worker, self._key, self._job, self._addresses = worker, key, job, addresses
        self.size, self.rank = len(addresses), addresses.index(worker.address)
        self._inbox, self._turn = _inboxes[job, worker.address], 0
        self._loop = worker.loop.asyncio_loop  # type: ignore[attr-defined]
        self._sending: list[Future[None]] = []
        self.bytes_sent = self.n_exchanges = 0

    def carry_on(self) -> None:
        task = self._worker.state.tasks.get(self._key)
        is_closing = self._worker.status.name in ("closing", "closed", "failed")
        if task is None or task.state == "cancelled" or is_closing:
            raise CancelledError

    def warn(self, message: str) -> None:
        distributed.warn(message, RuntimeWarning)

    async def _send(self, address: str, turn: int, subject: str, content: Any) -> None:
        """It waits for the reply, or a message that a broken connection lost would hang the job."""
        try:
            await self._worker.rpc(address).gpugbm_receive(
                inbox=(self._job, address),
                turn=turn,
                sender=self.rank,
                subject=subject,
                content=to_serialize(content),
            )
        except OSError as error:
            raise WorkerLostError(address) from error

    def _exchange(self, subject: str, contents: Sequence[Any]) -> list[Any]:
        """Give each worker its content, which must not change afterwards, and get one from each."""
        turn = self._turn = self._turn + 1
        others = [rank for rank in range(self.size) if rank != self.rank]
        sending = [
            asyncio.run_coroutine_threadsafe(
                self._send(self._addresses[rank], turn, subject, contents[rank]), self._loop
            )
            for rank in others
        ]
        self.bytes_sent += sum(memoryview(contents[rank]).nbytes for rank in others)
        self.n_exchanges += 1
        letters = [self._inbox.setdefault((turn, rank), Future()) for rank in others]
        self._sending += sending
        while True:  # the replies may come later
            is_waiting = wait(letters, POLL_SECONDS).not_done
            for one in list(filter(Future.done, self._sending)):
                self._sending.remove(one)
                one.result()
            if not is_waiting:
                break
            self.carry_on()
        received = list(contents)
        for rank in others:
            theirs, received[rank] = self._inbox.pop((turn, rank)).result()
            if theirs != subject:
                raise RuntimeError(
                    "the workers are out of step: a custom objective or metric must give the same "
                    "results on each, and each needs the same release of gpugbm"
                )
        return received

    def gather(self, value: Any) -> list[Any]:
        if self.size == 1:
            return [value]
        return list(map(pickle.loads, self._exchange("a value", [pickle.dumps(value)] * self.size)))

    def _combined(self, own: np.ndarray, how: Reduction) -> np.ndarray:
        subject, combine = f"the {how} of {len(own)}", np.add if how == "sum" else np.maximum
        if self.size == 2 or own.nbytes <= MOST_DIRECT_BYTES:
            return reduce(combine, self._exchange(subject, [own] * self.size))
        share = reduce(combine, self._exchange(subject, np.array_split(own, self.size)))
        return np.concatenate(self._exchange(subject, [share] * self.size))

    @cached_property
    def _ring(self) -> Any:
        """NCCL, if all the workers have it and a GPU of their own."""
        from gpugbm.backends.cuda.nccl import ring_of

        return ring_of(self, socket.gethostname())

    def combine(self, array: Array, how: Reduction = "sum") -> None:
        if self.size == 1 or array.size == 0:
            return
        if card_holding(array) is None:
            array[...] = self._combined(array.flatten(), how).reshape(array.shape)
        elif self._ring is not None:
            self._ring.combine(array, how)
        else:
            from gpugbm.backends.cuda.nccl import copy_in

            copy_in(array, self._combined(array.get().flatten(), how).reshape(array.shape))

    def finish(self) -> None:
        """No result counts until every worker has one."""
        self.gather(None)
        while wait(self._sending, POLL_SECONDS).not_done:
            self.carry_on()
        for one in self._sending:
            one.result()

    def close(self) -> None:
        close_inbox(self._job, self._worker)
        if (ring := vars(self).get("_ring")) is not None:
            ring.close()
