"""A table's values by the model's columns, for showing beside their explanations."""

import numpy as np

from gpugbm.tables.encodings import Categories
from gpugbm.tables.matrix import is_sparse
from gpugbm.tables.places import on_host
from gpugbm.tables.schema import Schema
from gpugbm.tables.sources import Source


def column_values(schema: Schema, source: Source) -> tuple[np.ndarray, np.ndarray]:
    """(rows, columns), twice: as numbers, and as they are shown.

    A category's number is its code, and a date's its seconds since 1970.
    """
    if source.numbers is not None and not schema.encodings:
        table = source.numbers.toarray() if is_sparse(source.numbers) else on_host(source.numbers)
        return (table.astype(np.float64),) * 2
    from gpugbm.tables import columns, conversion

    numbers = np.empty((source.n_rows, schema.n_columns))
    shown = np.empty(numbers.shape, object)
    for index, position in enumerate(schema.positions_in(source, "the model")):
        column, encoding = on_host(source.column(position)), schema.encodings.get(index)
        if isinstance(encoding, Categories):
            encoding = encoding.without_statistics()
        numbers[:, index] = shown[:, index] = conversion.encode_column(encoding, column)[0]
        if encoding is not None:
            numbers[:, index] += getattr(encoding, "origin", 0)
            values = columns.as_column(column, isinstance(encoding, Categories))
            cells = values.tolist()
            shown[:, index] = [columns.level_text(cell) or "missing" for cell in cells]
    return numbers, shown
