"""Workers that gather values and add arrays, by calls over Dask's own connections."""

import asyncio
import pickle
import socket
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, wait
from typing import Any

import distributed
import numpy as np
from distributed import Worker
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

from gpugbm.compiler.arguments import Array
from gpugbm.devices import card_holding
from gpugbm.tables.crew import Reduction

HANDLER = "gpugbm_receive"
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
    dask_worker.handlers[HANDLER] = _receive
    _inboxes[job, dask_worker.address] = {}


def close_inbox(job: str, dask_worker: Worker) -> None:
    _inboxes.pop((job, dask_worker.address), None)


def _narrowed(array: np.ndarray) -> np.ndarray:
    """A flat copy to send. Most sums fit half a word."""
    fits = array.min(initial=0) >= -(2**31) and array.max(initial=0) < 2**31
    return array.astype(np.int32 if fits else np.int64, "C").reshape(-1)


class DaskCrew:
    """For the task `key` of a worker. It stops once the client has cancelled that, or has gone."""

    def __init__(self, worker: Worker, key: Any, job: str, addresses: Sequence[str]) -> None:
        self._worker, self._key, self._job, self._addresses = worker, key, job, addresses
        self.size, self.rank = len(addresses), addresses.index(worker.address)
        self._inbox, self._turn = _inboxes[job, worker.address], 0
        self._loop = worker.loop.asyncio_loop  # type: ignore[attr-defined]
        self._links: dict[str, Comm] = {}  # to each other worker, one way
        # Not a cached property, whose lock in Python 3.11 all workers of a process would share.
        self._has_sought_ring = False
        self._ring: Any = None
        self.bytes_sent = self.n_exchanges = 0

    def carry_on(self) -> None:
        task = self._worker.state.tasks.get(self._key)
        is_closing = self._worker.status.name in ("closing", "closed", "failed")
        if task is None or task.state == "cancelled" or is_closing:
            raise CancelledError

    def warn(self, message: str) -> None:
        distributed.warn(message, RuntimeWarning)

    def _check_links(self) -> None:
        """A link that has broken may have lost a message, which its worker would wait for."""
        for address, link in list(self._links.items()):
            if link.closed():
                raise WorkerLostError(address)

    async def _send(self, address: str, turn: int, subject: str, content: Any) -> None:
        letter = {"turn": turn, "sender": self.rank, "subject": subject}
        letter |= {"inbox": (self._job, address), "content": to_serialize(content)}
        try:
            if address not in self._links:
                self._links[address] = await connect(address, **self._worker.connection_args)
            await self._links[address].write({"op": HANDLER, "reply": False, **letter})
        except OSError as error:
            raise WorkerLostError(address) from error

    def _wait(self, futures: list[Future[Any]]) -> None:
        while True:
            done, waiting = wait(futures, POLL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if not waiting:
                return
            self.carry_on()
            self._check_links()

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
        self._wait(sending + letters)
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

    def _add_up(self, array: np.ndarray, how: Reduction) -> None:
        subject, combine = f"the {how} of {array.size}", np.add if how == "sum" else np.maximum
        own = _narrowed(array)
        if self.size == 2 or array.nbytes <= MOST_DIRECT_BYTES:
            for rank, theirs in enumerate(self._exchange(subject, [own] * self.size)):
                if rank != self.rank:
                    combine(array, theirs.reshape(array.shape), out=array)
            return
        share = combine.reduce(
            self._exchange(subject, np.array_split(own, self.size)), dtype=np.int64
        )
        shares = self._exchange(subject, [_narrowed(share)] * self.size)
        array[...] = np.concatenate(shares).reshape(array.shape)

    def combine(self, array: Array, how: Reduction = "sum") -> None:
        if self.size == 1 or array.size == 0:
            return
        if card_holding(array) is None:
            self._add_up(array, how)
            return
        from gpugbm.backends.cuda.nccl import copy_in, ring_of

        if not self._has_sought_ring:
            self._has_sought_ring, self._ring = True, ring_of(self, socket.gethostname())
        if self._ring is not None:
            self._ring.combine(array, how)
        else:
            self._add_up(values := array.get(), how)
            copy_in(array, values)

    def close(self) -> None:
        close_inbox(self._job, self._worker)
        for link in list(self._links.values()):
            self._worker.loop.add_callback(link.close)  # which first sends what is waiting
        if self._ring is not None:
            self._ring.close()
