"""Checks of X, y and the weights. They run wherever the arrays are, so CuPy's stay on the GPU."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_array

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.devices import card_holding, on_host
from gpugbm.params import MAX_ROWS
from gpugbm.tables.matrix import readable

# Keeps gains, which are squares, within float64.
LARGEST_MAGNITUDE = 1e100


def refuse_first(bad: Array, values: Array, name: str, reason: str) -> None:
    """Raise for the first row where the mask `bad` holds, if any."""
    if bad.any():
        row = int(bad.argmax())
        value = on_host(values[row : row + 1]).tolist()[0]
        shown = "NaN" if isinstance(value, float) and np.isnan(value) else value
        raise ValueError(f"{name} contains {shown} at row {row}: {reason}")


def _unmasked(values: Any) -> Any:
    return values.astype(np.float64).filled(np.nan) if np.ma.is_masked(values) else values


def checked_table(X: Any) -> Array:
    if card_holding(X) is None:
        X = check_array(_unmasked(X), ensure_all_finite=False, ensure_min_samples=0, input_name="X")
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(f"X must have the shape (rows, features), not {X.shape}")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    if not 0 < len(X) <= MAX_ROWS:
        raise ValueError(f"X has {len(X) or 'no'} rows: it must have from 1 to {MAX_ROWS:,}")
    return readable(X)


def checked_vector(values: Any, name: str, n_rows: int) -> Array:
    """One value for each row, as a NumPy or CuPy array."""
    if card_holding(values) is None:
        values = np.asarray(_unmasked(values))
    if name == "y" and values.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it was flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, but its shape is {values.shape}")
    if len(values) != n_rows:
        raise ValueError(f"the lengths differ: X has {n_rows} rows and {name} has {len(values)}")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    return values


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def finite_numbers(backend: Backend, values: Array, name: str) -> Array:
    """`values` as float64 on the backend's device."""
    if values.dtype.kind in "OSUT":
        numeric = np.fromiter(map(_is_number, values), bool)
        refuse_first(~numeric, values, name, "it must hold numbers")
    elif values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not {values.dtype}")
    numbers = backend.to_float64(values)
    refuse_first(~backend.xp.isfinite(numbers), numbers, name, "every value must be finite")
    return numbers


def relative_weights(backend: Backend, weights: Array | None) -> tuple[Array | None, Array]:
    """The positive weights over their median (None if all equal), and their rows (none if all)."""
    xp = backend.xp
    kept_rows = xp.empty(0, np.int64)
    if weights is None:
        return None, kept_rows
    weights = finite_numbers(backend, weights, "sample_weight")
    refuse_first(weights < 0, weights, "sample_weight", "a weight cannot be negative")
    ordered = xp.sort(weights[weights > 0])
    count = len(ordered)
    if count == 0:
        raise ValueError("every sample_weight is zero: at least one must be a non-zero number")
    low, high = float(ordered[(count - 1) // 2]), float(ordered[count // 2])
    median = low + (high - low) / 2
    reason = f"no weight may be over {LARGEST_MAGNITUDE:g} times the median"
    refuse_first(weights > LARGEST_MAGNITUDE * median, weights, "sample_weight", reason)
    if count < len(weights):
        kept_rows = xp.flatnonzero(weights)
        weights = weights[kept_rows]
    return (None if ordered[0] == ordered[-1] else weights / median), kept_rows
