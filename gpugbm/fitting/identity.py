"""What a model depends on, as a few texts, by which a checkpoint knows its own fit.

They do not depend on the device, the threads, the container or how the rows are divided.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.fitting.preparation import Labelled, Task, encode
from gpugbm.forest import Forest
from gpugbm.maths.hashing import random_bits
from gpugbm.maths.keys import MISSING_KEY, key_of
from gpugbm.params import Parameters, is_auto
from gpugbm.tables.encodings import Categories
from gpugbm.tables.matrix import Table
from gpugbm.tables.pieces import pieces_of
from gpugbm.tables.schema import Schema

WITHOUT_EFFECT = "device", "n_jobs", "callbacks", "random_state"  # the seed stands for the last


def _plain(value: Any) -> Any:
    if callable(value):
        return getattr(getattr(value, "func", value), "__name__", type(value).__name__)
    if isinstance(value, dict | set):
        return sorted(map(_plain, value.items() if isinstance(value, dict) else value), key=str)
    if np.iterable(value) and not isinstance(value, str):
        return list(map(_plain, value))
    value = np.asarray(value).tolist()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def chosen_values(parameters: Parameters) -> dict[str, str]:
    """Defaults are left out, so that a parameter of a later release changes nothing."""
    values = {}
    for one in fields(parameters):
        value = getattr(parameters, one.name)
        text, default = (json.dumps(_plain(x), default=str) for x in (value, one.default))
        is_default = text == default or (is_auto(value) and is_auto(one.default))
        if not (is_default or one.name in WITHOUT_EFFECT):
            values[one.name] = text
    return values


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
            part = part.shape
        digest.update(repr(part).encode())
    return digest.hexdigest()


def _hash_values(_: int, row: int, matrix: Any, first: int, out: Array) -> None:
    state, (start, stop) = first + row, matrix.places_in(row)
    for place in range(start, stop):
        column, value = matrix.cell_at(row, place)
        state = random_bits(random_bits(state, column), key_of(value, MISSING_KEY))
    out[row] = state


def _hash_cells(backend: Backend, table: Table) -> int:
    pieces, total = pieces_of(table), 0
    for span, piece in pieces:
        for first, matrix in backend.chunks(piece):
            hashes = backend.xp.empty(matrix.n_rows, np.int64)
            backend.each(_hash_values, (1, len(hashes)), matrix, span.start + first, hashes)()
            total += int(hashes.sum())
    return sum(pieces.crew.gather(total)) % 2**64


def _rows_digest(backend: Backend, schema: Schema, rows: Labelled) -> str:
    """Target statistics follow from the rest, so codes stand in for them."""
    plain = {
        index: one.without_statistics() if isinstance(one, Categories) else one
        for index, one in schema.encodings.items()
    }
    meanings = [(index, getattr(one, "levels", None)) for index, one in plain.items()]
    cells = _hash_cells(backend, encode(backend, replace(schema, encodings=plain), rows.source))
    labels = (None if one is None else backend.to_host(one) for one in (*rows.labels, rows.groups))
    return _digest([schema.n_columns, schema.names, meanings, cells, *labels])


def identity_of(
    task: Task, seed: int, schema: Schema, watched: list[Labelled], earlier: Forest | None
) -> dict[str, str]:
    digests = [_rows_digest(task.backend, schema, one) for one in (task.training, *watched)]
    return chosen_values(task.parameters) | {
        "objective": task.objective.name,
        "random_state": str(seed),
        "training data": digests[0],
        "eval_set": _digest(digests[1:]),
        "init_model": _digest(earlier.__getstate__().values() if earlier else []),
    }
