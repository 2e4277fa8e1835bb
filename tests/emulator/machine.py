"""The emulated cards and their counters: one mutable object for the whole process."""

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from .traffic import Traffic


@dataclass(frozen=True)
class Settings:
    devices: int = 1
    multiprocessors: int = 2
    shared_bytes: int = 65536  # the most that a block may opt in to
    memory_bytes: int = 16 << 30  # of each device
    compute_capability: str = "75"
    check_races: bool = True
    check_uninitialized: bool = True
    count_traffic: bool = False
    seed: int = 0  # of the order in which blocks, warps and lanes run


@dataclass
class Counts:
    launches: int = 0  # PTX kernels run, those in replayed graphs included
    launches_by_kernel: Counter = field(default_factory=Counter)
    graph_launches: int = 0
    syncs: int = 0
    uploads: int = 0
    upload_bytes: int = 0
    downloads: int = 0
    download_bytes: int = 0
    live_bytes: int = 0  # over all devices, rounded as CuPy's pool rounds
    peak_bytes: int = 0


@dataclass
class Pool:
    """One device's memory pool, without fragmentation."""

    used: int = 0
    cached: int = 0


class Current(threading.local):
    """As in CUDA, each host thread has its own current device and streams."""

    def __init__(self):
        self.device = 0
        self.streams = {}  # by device
        self.outer_devices = []
        self.outer_streams = []


class Machine:
    def __init__(self):
        self.lock = threading.RLock()  # native code has one set of globals
        self.reset(Settings())

    def reset(self, settings):
        self.settings = settings
        self.counts = Counts()
        self.traffic = defaultdict(Traffic)  # by kernel's label
        self.pools = defaultdict(Pool)
        self.current = Current()
        self.random = np.random.default_rng(settings.seed)

    def reset_counts(self):
        self.traffic.clear()
        live = self.counts.live_bytes
        vars(self.counts).update(vars(Counts(live_bytes=live, peak_bytes=live)))


machine = Machine()
