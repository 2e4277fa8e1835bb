"""What a device must supply."""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from gpugbm.backends.gradients import Examples, Gradients
from gpugbm.backends.shards import Shard
from gpugbm.backends.trees import Trees
from gpugbm.compiler.arguments import Array
from gpugbm.forest import Forest, Routes
from gpugbm.maths.candidates import Candidates
from gpugbm.maths.rules import Rules
from gpugbm.objectives import Objective
from gpugbm.tables.bins import Bins, DenseBins, Edges, Features
from gpugbm.tables.constraints import Constraints
from gpugbm.tables.matrix import Table

# Work with its arguments bound. Calling it again does it again, on what the arrays then hold.
Step: TypeAlias = Callable[[], None]


TILE_ROWS = 128


class BinningPass(NamedTuple):
    edges: Edges
    bins: DenseBins
    pending: Array  # (features,): 1 for the columns to bin
    unseen: Array  # (features, UNSEEN_SLOTS), or no rows when no value can be new


class Labels(NamedTuple):
    """Some rows of a table, on a backend's device."""

    targets: Array  # float64, (rows,) or (rows, columns)
    weights: Array | None  # float64, positive, with median 1
    kept_rows: Array  # int32: their positions in the table; empty if they are all of it
    offsets: Array | None = None  # float64, (1 or outputs, rows): added to the raw scores


def own_labels(shard: Shard, rows: "Labels | Binned") -> Labels:
    offsets = None if rows.offsets is None else shard.own(rows.offsets.T).T
    return Labels(shard.own(rows.targets), shard.own(rows.weights), shard.numbers, offsets)


class Watched(NamedTuple):
    """Another table to keep scores for."""

    bins: Bins
    labels: Labels
    shard: Shard


class Progress(NamedTuple):
    """Where a model that is to be continued has got to."""

    n_rounds: int
    scores: Array  # (outputs, own rows)
    watched_scores: list[Array]


class Binned(NamedTuple):
    """The bins of a shard of the training rows, with the `Labels` and folds of them all.

    With folds, `n_members` models train side by side, and member m holds out the rows of fold m.
    """

    bins: Bins
    features: Features
    targets: Array
    weights: Array | None
    seed: int
    shard: Shard
    folds: Array | None = None  # uint8
    n_members: int = 1
    watched: tuple[Watched, ...] = ()
    offsets: Array | None = None
    constraints: Constraints = Constraints()
    progress: Progress | None = None


class Growth(NamedTuple):
    """What growing a round's trees reads and writes."""

    gradients: Gradients
    trees: Trees
    candidates: Candidates
    rules: Rules
    max_depth: int
    max_leaves: int  # 0 for no limit. With one, `trees` are drafts: see `best_first`.
    least_rows: int  # in a leaf


class Backend(Protocol):
    """One device, for the length of a `with` block. `table` arguments may be on the host."""

    name: str
    xp: ModuleType
    grows_by_levels: bool
    leaf_type: type  # of `Trees.leaf_of_row`
    turn_rows: float  # rows times trees that are enough to grow at once
    batch_rows: int  # enough for `each_stretch` to keep the device busy
    shared_bytes: int  # the most shared memory that `each_stretch` can give a tile

    @property
    def sample_batch_keys(self) -> int:
        """How many sampled cells to sort at once."""

    @property
    def host(self) -> "Backend":
        """The CPU, for work on tables that stay there."""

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

    def each_stretch(
        self, function: Callable[..., None], n_rows: int, *arguments: Any, shared: int = 0
    ) -> Step:
        """`function(first, stop, *arguments)` for stretches of rows, each within one tile."""

    def chunks(self, table: Table) -> Iterator[tuple[int, Any]]:
        """A table's rows on the device, as (first row, matrix). A chunk lasts until the next."""

    def chain(self, steps: Sequence[Step]) -> Step:
        """The steps in order, as cheap to repeat as the device allows."""

    def sort_rows(self, keys: Array) -> None: ...

    def sort_sample(self, keys: Array) -> None:
        """`sort_rows` for what `gather_keys` gives."""

    def gather_keys(self, table: Table, rows: Array, columns: Array) -> Array:
        """The keys of some cells, as (columns, rows)."""

    def empty_bins(
        self, n_rows: int, n_features: int, dtype: type, folder: str | None
    ) -> DenseBins:
        """Large ones on the host are memory-mapped in `folder`, if there is one."""

    def bin_rows(self, table: Table, kept_rows: Array, first_row: int, work: BinningPass) -> None:
        """Fill in the bins from `first_row` on."""

    def differentiate(self, objective: Objective, examples: Examples, out: Gradients) -> Step:
        """Fill in the derivatives and raise their peaks."""

    def drop_idle(self, gradients: Gradients) -> Step:
        """Partition the entries from buffer 1 to buffer 0, idle ones last, moving `cursors`."""

    def grow(self, data: Binned, growth: Growth) -> Sequence[Step]:
        """Grow a tree for each output from its root."""

    def find_leaves(self, bins: Bins, features: Features, trees: Trees) -> Step:
        """Fill in `trees.leaf_of_row` for any binned rows."""

    def sum_leaves(self, data: Binned, gradients: Gradients, trees: Trees) -> Step:
        """Find each row's leaf, which for vector leaves is known already, and the leaves' sums."""

    def predict(
        self, table: Table, forest: Forest, routes: Routes, trees: range, record: Any, out: Array
    ) -> None:
        """For each row and tree, `record(out[row], tree % out.shape[1], routes, leaf)`."""


def blocks_for(count: int, size: int) -> int:
    return (count + size - 1) // size


def in_order(steps: Sequence[Step]) -> Step:
    def run() -> None:
        for step in steps:
            step()

    return run
