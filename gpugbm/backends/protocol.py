"""What a device must supply."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from gpugbm.backends.gradients import Examples, Gradients
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array
from gpugbm.forest import Routes
from gpugbm.objectives import Objective
from gpugbm.tables.bins import Edges

# Work with its arguments bound. Calling it again does it again, on what the arrays then hold.
Step: TypeAlias = Callable[[], None]


class Bins(NamedTuple):
    """The binned table, twice: histograms read it by rows, and partitions by columns."""

    rows: Array  # uint8, in the backend's own layout
    columns: Array  # uint8, (features, rows)


class BinningPass(NamedTuple):
    edges: Edges
    bins: Bins
    pending: Array  # (features,): 1 for the columns to bin
    unseen: Array  # (features, UNSEEN_SLOTS), or no rows when the sample was the whole table


class Labels(NamedTuple):
    """The rows to train on, on a backend's device."""

    targets: Array  # float64
    weights: Array | None  # float64, positive, with median 1
    kept_rows: Array  # their positions in the table; empty if they are all of it


class Dataset(NamedTuple):
    """Binned training rows, with their `Labels`."""

    bins: Bins
    edges: Edges
    targets: Array
    weights: Array | None
    seed: int


class Backend(Protocol):
    """One device, for the length of a `with` block. `table` arguments may be on the host."""

    name: str
    xp: ModuleType
    sample_batch_keys: int  # how many sampled cells to sort at once

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    def to_device(self, array: Array) -> Array: ...

    def to_host(self, array: Array) -> np.ndarray: ...

    def to_float64(self, vector: Array) -> Array:
        """A 1-D array of numbers on the device, contiguous and with no value changed."""

    def synchronize(self) -> None: ...

    def each(self, function: Callable[..., None], shape: tuple[int, int], *arguments: Any) -> Step:
        """`function(i, j, *arguments)` for every index of `shape`, in no set order."""

    def each_alone(self, function: Callable[..., None], count: int, *arguments: Any) -> Step:
        """`function(0, i, *arguments)` for a few indices that each take long."""

    def chain(self, steps: Sequence[Step]) -> Step:
        """The steps in order, as cheap to repeat as the device allows."""

    def sort_rows(self, keys: Array) -> None: ...

    def gather_keys(self, table: Array, rows: Array, columns: Array) -> Array:
        """The keys of some cells, as (columns, rows)."""

    def empty_bins(self, n_rows: int, n_features: int) -> Bins: ...

    def bin_rows(self, table: Array, kept_rows: Array, work: BinningPass) -> None: ...

    def differentiate(self, objective: Objective, examples: Examples, out: Gradients) -> Step:
        """Fill in the derivatives and raise their peaks."""

    def grow(
        self, data: Dataset, gradients: Gradients, trees: Trees, max_depth: int
    ) -> Sequence[Step]:
        """Grow a tree for each output, from its root and the entries in buffer 0."""

    def sum_leaves(self, bins: Bins, gradients: Gradients, trees: Trees) -> Step:
        """Find each row's leaf, and add its fine units to the leaf's sums."""

    def predict(self, table: Array, routes: Routes, trees: range, record: Any, out: Array) -> None:
        """For each row and tree, `record(out[row], tree % out.shape[1], routes, leaf)`."""


def blocks_for(count: int, size: int) -> int:
    return (count + size - 1) // size


def in_order(steps: Sequence[Step]) -> Step:
    def run() -> None:
        for step in steps:
            step()

    return run
