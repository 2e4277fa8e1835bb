"""Row weights, which are relative."""

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.estimators.inputs import LARGEST_MAGNITUDE, finite_numbers, refuse_first


def checked_weights(backend: Backend, weights: Array) -> Array:
    weights = finite_numbers(backend, weights, "sample_weight")
    refuse_first(weights < 0, weights, "sample_weight", "a weight cannot be negative")
    return weights


def relative_weights(backend: Backend, weights: Array | None) -> tuple[Array | None, Array]:
    """The positive weights over their median (None if all equal), and their rows (none if all)."""
    xp = backend.xp
    kept_rows = xp.empty(0, np.int32)
    if weights is None:
        return None, kept_rows
    weights = checked_weights(backend, weights)
    ordered = xp.sort(weights[weights > 0])
    count = len(ordered)
    if count == 0:
        raise ValueError("every sample_weight is zero: at least one must be a non-zero number")
    low, high = float(ordered[(count - 1) // 2]), float(ordered[count // 2])
    median = low + (high - low) / 2
    reason = f"no weight may be over {LARGEST_MAGNITUDE:g} times the median"
    refuse_first(weights > LARGEST_MAGNITUDE * median, weights, "sample_weight", reason)
    if count < len(weights):
        kept_rows = xp.flatnonzero(weights).astype(np.int32)
        weights = weights[kept_rows]
    return (None if ordered[0] == ordered[-1] else weights / median), kept_rows
