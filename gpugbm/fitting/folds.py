"""Which rows are held out together. It depends only on the rows' order, classes and groups."""

from typing import NamedTuple

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import to_float
from gpugbm.maths.hashing import shuffled

N_FOLDS = 5
NEVER_HELD_OUT = N_FOLDS


class Rows(NamedTuple):
    """What folds must respect."""

    n_rows: int
    classes: Array | None  # each row's class number
    groups: Array | None  # each row's group number, from 0
    in_time_order: bool
    seed: int

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else int(self.classes.max()) + 1


def _shuffle(_: int, index: int, seed: int, out: Array) -> None:
    out[index] = shuffled(seed, index, len(out))


def _permutation(backend: Backend, count: int, seed: int) -> Array:
    out = backend.xp.empty(count, np.int64)
    backend.each(_shuffle, (1, count), seed, out)()
    return out


def _places(backend: Backend, rows: Rows) -> tuple[Array, int]:
    """Each row's place in the queue to be held out, and the number of places."""
    xp = backend.xp
    if rows.groups is not None:
        n_groups = int(rows.groups.max()) + 1
        if rows.in_time_order:  # a group is as late as its last row
            rows_after = np.unique(backend.to_host(rows.groups)[::-1], return_index=True)[1]
            return backend.to_device(rows_after.argsort().argsort())[rows.groups], n_groups
        return _permutation(backend, n_groups, rows.seed)[rows.groups], n_groups
    if rows.in_time_order:
        return rows.n_rows - 1 - xp.arange(rows.n_rows), rows.n_rows
    return _permutation(backend, rows.n_rows, rows.seed), rows.n_rows


def _keep_lone_classes(backend: Backend, folds: Array, classes: Array) -> Array:
    """A class that lies within one fold cannot be learnt without it, so it is not held out."""
    cells = backend.to_host(backend.xp.unique(classes.astype(np.int64) * N_FOLDS + folds))
    lone = backend.to_device(np.bincount(cells // N_FOLDS) == 1)[classes.astype(np.int64)]
    return backend.xp.where(lone, NEVER_HELD_OUT, folds).astype(np.uint8)


def _queue_up(_: int, row: int, classes: Array, keys: Array, rows: Array) -> None:
    """A row's place becomes its key: by class, and then by that place."""
    rows[keys[row]] = row
    keys[row] += int(classes[row]) * len(keys)


def _deal(_: int, step: int, keys: Array, rows: Array, share: float, folds: Array) -> None:
    """With the classes end to end, every so-manyth row goes to fold 0. A class's first stays in."""
    (own_class, place), n_first = divmod(keys[step], len(keys)), int(to_float(step + 1) * share)
    fold = 0 if n_first > int(to_float(step) * share) else 1 + (step + 1 - n_first) % (N_FOLDS - 1)
    is_first = step == 0 or keys[step - 1] < own_class * len(keys)
    folds[rows[place]] = NEVER_HELD_OUT if is_first else fold


def assign_folds(backend: Backend, rows: Rows, first_share: float) -> Array:
    """A uint8 fold for each row. Fold 0 has `first_share` of them, and the others share the rest.

    Every model knows every class. Without groups or time order, folds have the same mix of them.
    """
    xp = backend.xp
    places, n_places = _places(backend, rows)
    if n_places == 1 and rows.groups is not None:
        return xp.full(rows.n_rows, NEVER_HELD_OUT, np.uint8)
    if rows.classes is not None and rows.groups is None and not rows.in_time_order:
        folds, by_place = xp.empty(n_places, np.uint8), xp.empty(n_places, np.int32)
        backend.each(_queue_up, (1, n_places), rows.classes, places, by_place)()
        backend.sort_rows(places[None])
        backend.each(_deal, (1, n_places), places, by_place, float(first_share), folds)()
        return folds
    n_first = min(max(round(n_places * first_share), 1), n_places - 1)
    later = 1 + (places - n_first) * (N_FOLDS - 1) // (n_places - n_first)
    folds = xp.where(places < n_first, 0, later).astype(np.uint8)
    return folds if rows.classes is None else _keep_lone_classes(backend, folds, rows.classes)
