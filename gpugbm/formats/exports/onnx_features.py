"""The schema in ONNX: from the user's columns to the matrix that the trees read."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpugbm.formats.exports.onnx_graph import ML, Graph, tensor
from gpugbm.formats.exports.portable import level_numbers
from gpugbm.tables.columns import TEXT
from gpugbm.tables.encodings import CALENDAR, DAY, Categories, Moments
from gpugbm.tables.schema import Schema

_NANOSECONDS = 10**9
_NOT_A_TIME = np.iinfo(np.int64).min
_CALENDAR_CYCLE = 146_097  # days: after 400 years, dates and weekdays repeat


def input_names(schema: Schema) -> list[str]:
    if "" in (names := schema.names or [f"x{index}" for index in range(schema.n_columns)]):
        raise ValueError(f"ONNX needs a name for each input, and column {names.index('')} has none")
    return names


def _input_type(encoding: Categories | Moments | None) -> Any:
    if isinstance(encoding, Moments):
        return np.int64
    return object if encoding and encoding.kind == TEXT else np.float64


def _categories(graph: Graph, column: str, name: str, encoding: Categories) -> str:
    is_text = encoding.kind == TEXT
    keys: list[Any] = [*encoding.levels] if is_text else level_numbers(encoding)
    if len(set(keys)) < len(keys):
        raise ValueError(f"column {name!r} has categories that ONNX's doubles cannot tell apart")
    codes = graph.apply(
        "LabelEncoder",
        column,
        domain=ML,
        keys_tensor=tensor(keys or ["" if is_text else 0], _input_type(encoding)),
        values_tensor=tensor(range(1, len(keys) + 1) or [0], np.int64),
        default_tensor=tensor([0], np.int64),
    )
    table = np.array(encoding.features(np.arange(len(keys) + 1)), np.float64)
    return graph.apply("Gather", table.T, codes)


def _calendar(graph: Graph, seconds: str, encoding: Moments) -> Iterator[str]:
    clock = graph.apply("Mod", seconds, DAY)
    days = graph.apply("Div", graph.apply("Sub", seconds, clock), DAY)
    for part in encoding.parts:
        if part == "time of day":
            yield clock
        else:
            table = CALENDAR[part][0](np.arange(_CALENDAR_CYCLE) * DAY).astype(np.int16)
            yield graph.apply("Gather", table, graph.apply("Mod", days, _CALENDAR_CYCLE))


def _moments(graph: Graph, column: str, name: str, encoding: Moments) -> str:
    if encoding.parts and encoding.zone not in (None, "UTC"):
        raise ValueError(
            f"column {name!r} follows the calendar of {encoding.zone}, and ONNX has no time zones: "
            "train on UTC, or on local times without a zone"
        )
    column = graph.apply("Unsqueeze", column, [1])
    missing = graph.apply("Equal", column, _NOT_A_TIME)
    ticks = graph.apply("Where", missing, 0, column)
    rest = graph.apply("Mod", ticks, _NANOSECONDS)
    seconds = graph.apply("Div", graph.apply("Sub", ticks, rest), _NANOSECONDS)
    elapsed = graph.apply(
        "Add",
        graph.cast(graph.apply("Sub", seconds, encoding.origin), np.float64),
        graph.apply("Div", graph.cast(rest, np.float64), float(_NANOSECONDS)),
    )
    parts = [graph.cast(part, np.float64) for part in _calendar(graph, seconds, encoding)]
    return graph.apply("Where", missing, np.nan, graph.apply("Concat", elapsed, *parts, axis=1))


def features(graph: Graph, schema: Schema) -> str:
    """Declares the inputs, and gives (rows, features)."""
    types = [_input_type(schema.encodings.get(index)) for index in range(schema.n_columns)]
    matrix = None
    if schema.names is None and set(types) == {np.float64}:
        matrix = graph.input("X", np.float64, schema.n_columns)
        if not schema.encodings:
            return matrix
    blocks = []
    for index, name in enumerate(input_names(schema)):
        if matrix:
            column = graph.apply("Gather", matrix, index, axis=1)
        else:
            column = graph.input(name, types[index])
        match schema.encodings.get(index):
            case Categories() as categories:
                blocks.append(_categories(graph, column, name, categories))
            case Moments() as moments:
                blocks.append(_moments(graph, column, name, moments))
            case None:
                blocks.append(graph.apply("Unsqueeze", column, [1]))
    return graph.apply("Concat", *blocks, axis=1)
