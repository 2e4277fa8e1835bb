"""What kernels ask of a card's memory, under `emulate(count_traffic=True)`."""

from dataclasses import astuple, dataclass

SECTOR_BYTES = 32
BANKS = 32


@dataclass(frozen=True)
class Traffic:
    """A *request* is one instruction of one warp. A bank serves one 4-byte word in a *pass*."""

    launches: int = 0

    requested_bytes: int = 0  # of global memory, by each lane
    request_sectors: int = 0  # distinct in each request: what L1 is asked for
    # Reads distinct in each block, and all other request sectors: what a boundless L1 asks of L2.
    block_sectors: int = 0
    # Distinct in each launch, once if read and once if written: what a boundless L2 that starts
    # empty asks of DRAM. An atomic does both.
    launch_sectors: int = 0
    atomic_sectors: int = 0  # those of the launch's that are due to atomics
    stored_sectors: int = 0  # those of the requests' that are due to plain stores
    global_atomics: int = 0  # by each lane

    shared_passes: int = 0  # of loads, stores and atomics
    shared_atomics: int = 0  # by each lane
    atomic_requests: int = 0  # to shared memory; their passes are these and the next two
    bank_conflicts: int = 0  # for other words of a bank
    address_replays: int = 0  # for lanes that meet in a word
    shuffles: int = 0  # by each warp

    def __add__(self, other):
        return Traffic(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other):
        return self + other * -1

    def __mul__(self, factor):
        return Traffic(*(count * factor for count in astuple(self)))
