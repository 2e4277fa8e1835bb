"""Checks of X, y and the weights. They run wherever the arrays are, so CuPy's stay on the GPU."""

import warnings
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.devices import card_holding, imported, on_host
from gpugbm.objectives import Objective
from gpugbm.tables.sources import Source, host_array, is_scipy_sparse, open_source

# Keeps gains, which are squares, within float64.
LARGEST_MAGNITUDE = 1e100


def refuse_first(bad: Array, values: Array, name: str, reason: str) -> None:
    """Raise for the first row where the mask `bad` holds, if any."""
    if bad.any():
        row = int(bad.argmax())
        value = on_host(values[row : row + 1]).tolist()[0]
        shown = "NaN" if isinstance(value, float) and np.isnan(value) else value
        raise ValueError(f"{name} contains {shown} at row {row}: {reason}")


def checked_source(X: Any) -> Source:
    X = imported(X)
    return X if isinstance(X, Source) else open_source(X, card_holding(X))


def _source_on_host(source: Source) -> Source:
    if source.pieces is None:
        return open_source(on_host(source.numbers), None)
    return source._replace(card=None, pieces=source.pieces.map(lambda _, one: _source_on_host(one)))


class Given(NamedTuple):
    """Rows as the user passed them, with their shapes checked."""

    source: Source
    y: Array
    weights: Array | None
    offsets: Array | None
    groups: Array | None
    qid: Array | None
    y_columns: dict[str, bool]  # their names, if they have any, and whether each is boolean

    def suited_to(self, backend: Backend) -> "Given":
        """Arrays that are on another device than the backend's come to the host."""

        def is_elsewhere(card: int | None) -> bool:
            return card is not None and backend.name != f"cuda:{card}"

        source = self.source
        if is_elsewhere(source.card):
            source = _source_on_host(source)
        y, weights, offsets, groups, qid = (
            on_host(one) if is_elsewhere(card_holding(one)) else one for one in self[1:-1]
        )
        return Given(source, y, weights, offsets, groups, qid, self.y_columns)


def checked_offsets(
    backend: Backend, offset: Any, n_rows: int, n_outputs: int, objective: Objective
) -> Array | None:
    """As float64 on the device, (1 or outputs, rows)."""
    if offset is None:
        return None
    offset = np.full(n_rows, offset) if np.isscalar(offset) else imported(offset)
    if backend.name != f"cuda:{card_holding(offset)}":
        offset = host_array(on_host(offset))
    shapes = [(n_rows,)] * (objective.location_outputs != 0) + [(n_rows, n_outputs)]
    if offset.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise ValueError(f"offset must have the shape {wanted}, not {offset.shape}")
    columns = [offset] if offset.ndim == 1 else [offset[:, k] for k in range(n_outputs)]
    return backend.xp.stack([bounded_numbers(backend, column, "offset") for column in columns])


def checked_vector(values: Any, name: str, n_rows: int) -> Array:
    """One value for each row, as a NumPy or CuPy array; for y and offset, perhaps several."""
    if values is None:
        return None
    values = imported(values.toarray() if is_scipy_sparse(values) else values)
    if card_holding(values) is None:
        values = host_array(values)
    if name == "y" and values.dtype.names:
        values = np.column_stack([values[field] for field in values.dtype.names])
    if name == "y" and values.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; it was flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        values = values[:, 0]
    if values.ndim != 1 and not (name in ("y", "offset") and values.ndim == 2 and values.shape[1]):
        raise ValueError(f"{name} should be a 1d array, but its shape is {values.shape}")
    if len(values) != n_rows:
        raise ValueError(f"the lengths differ: X has {n_rows} rows and {name} has {len(values)}")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    return values


def named_columns(y: Any) -> dict[str, bool]:
    frame = nw.from_native(y, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return {str(name): kind == nw.Boolean for name, kind in frame.schema.items()}
    names = y.dtype.names if isinstance(y, np.ndarray) else None
    return {name: y.dtype[name].kind == "b" for name in names or ()}


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def as_numbers(backend: Backend, values: Array, name: str) -> Array:
    """`values` as float64 on the backend's device."""
    if values.dtype.kind in "OSUT":
        numeric = np.fromiter(map(_is_number, values), bool)
        refuse_first(~numeric, values, name, "it must hold numbers")
    elif values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not {values.dtype}")
    return backend.to_float64(values)


def finite_numbers(backend: Backend, values: Array, name: str) -> Array:
    numbers = as_numbers(backend, values, name)
    refuse_first(~backend.xp.isfinite(numbers), numbers, name, "every value must be finite")
    return numbers


def bounded_numbers(backend: Backend, values: Array, name: str) -> Array:
    numbers = finite_numbers(backend, values, name)
    reason = f"every value must lie within ±{LARGEST_MAGNITUDE:g}"
    refuse_first(backend.xp.abs(numbers) > LARGEST_MAGNITUDE, numbers, name, reason)
    return numbers


def _is_missing(label: Any) -> bool:
    """None, or a marker that is not equal to itself: NaN, NaT or pandas' NA."""
    equal = label == label
    return label is None or not (isinstance(equal, bool | np.bool_) and equal)


def distinct_labels(
    backend: Backend, values: Array, kept_rows: Array, name: str
) -> tuple[np.ndarray, Array]:
    """The sorted labels among the kept rows, and each such row's position among them.

    The positions are on the device if the labels are numbers, and else on the host.
    """
    if values.dtype.kind in "biuf" and values.dtype.isnative:
        xp, values = backend.xp, backend.to_device(values)
    else:
        xp, kept_rows = np, backend.to_host(kept_rows)
    reason = "every row needs a label"
    if values.dtype.kind in "fmM":
        refuse_first(~xp.isfinite(values), values, name, reason)
    kept = values[kept_rows] if len(kept_rows) else values
    if values.dtype.kind != "O":
        labels = xp.unique(kept)
        return on_host(labels), xp.searchsorted(labels, kept)
    try:
        if any(map(_is_missing, set(values))):
            refuse_first(np.fromiter(map(_is_missing, values), bool), values, name, reason)
        positions = {label: position for position, label in enumerate(sorted(set(kept)))}
    except TypeError as error:
        raise ValueError(f"the labels in {name} must be of one sortable type: {error}") from None
    return np.fromiter(positions, object), np.fromiter(map(positions.__getitem__, kept), np.int64)


def numbered(backend: Backend, values: Array, kept_rows: Array, name: str) -> Array:
    """The position of each kept row's value among the distinct ones, on the device."""
    return backend.to_device(distinct_labels(backend, values, kept_rows, name)[1])


def checked_targets(backend: Backend, y: Array, objective: Objective) -> Array:
    """Numbers in the objective's domain: (rows,), or (rows, targets) stored by columns."""

    def checked(column: Array, name: str) -> Array:
        numbers, domain = bounded_numbers(backend, column, name), objective.domain
        if domain is not None:
            reason = f'under objective="{objective.name}" every value must be {domain.description}'
            refuse_first(~domain.contains(numbers), numbers, name, reason)
        return numbers

    if y.ndim == 1:
        return checked(y, "y")
    return backend.xp.stack([checked(y[:, k], f"y[:, {k}]") for k in range(y.shape[1])]).T
