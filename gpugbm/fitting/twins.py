"""Finding copies of a row, which would give its target away if they were in another fold.

Rows of a few categories or small integers repeat by chance, and will again in new data. Copies
are looked for only where a table has measurements fine enough to tell its rows apart.
"""

import numpy as np

from gpugbm.backends.protocol import Backend, Binned
from gpugbm.compiler.arguments import Array
from gpugbm.maths.hashing import random_bits
from gpugbm.tables.bins import Bins, DenseBins
from gpugbm.tables.schema import Schema

FINE_BINS, LEAST_FINE_FEATURES = 100, 2
LEAST_SHARE_OF_COPIES = 0.1


def _hash_row(_: int, row: int, bins: Bins, features: Array, hashes: Array) -> None:
    state = 0
    for index in range(len(features)):
        state = random_bits(state, bins.bin_at(features[index], row))
    hashes[row] = state


def twin_groups(backend: Backend, data: Binned, schema: Schema) -> Array | None:
    """A group number for each row, shared by its copies; None if there are few copies."""
    if not isinstance(data.bins, DenseBins):
        return None
    features = np.setdiff1d(data.features.columns, schema.target_features())
    if (data.features.n_bins[features] > FINE_BINS).sum() < LEAST_FINE_FEATURES:
        return None
    xp, n_rows = backend.xp, data.shard.n_rows
    hashes = xp.empty(data.shard.n_own, np.int64)
    backend.each(_hash_row, (1, len(hashes)), data.bins, backend.to_device(features), hashes)()
    hashes = data.shard.gathered(backend, hashes)
    ordered = xp.sort(hashes)
    repeats = ordered[1:] == ordered[:-1]
    if int(repeats.sum()) < LEAST_SHARE_OF_COPIES * n_rows:
        return None
    return xp.searchsorted(ordered[1:][~repeats], hashes, side="right")
