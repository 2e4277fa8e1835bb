"""From neutral trees to a forest and its schema."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from gpugbm.forest import LEAF, NODE_ARRAYS, Forest
from gpugbm.formats.imports.trees import Foreign, Tree, unsupported
from gpugbm.formats.records import forest_from, schema_from, schema_record
from gpugbm.maths.categories import MAX_SET_LEVELS
from gpugbm.tables.columns import CODES, TEXT, level_text
from gpugbm.tables.encodings import Categories
from gpugbm.tables.schema import Schema, column_finder

_MOST_COPIED_NODES = 2**23
_LEAST_COVER = 1e-30


def given_levels(
    categories: Mapping[Any, Sequence[Any]], names: list[str] | None, n_columns: int
) -> dict[int, Sequence[Any]]:
    position = column_finder(names, n_columns, "categories")
    return {position(column): list(levels) for column, levels in categories.items()}


def _unrolled(tree: Tree, most_copies: int) -> Tree:
    """Breadth first, with siblings together. The copies of a shared node divide its weight."""
    depths, n_nodes = [np.zeros(1, np.int64)], 1
    while len(splits := depths[-1][tree.left[depths[-1]] != LEAF]):
        depths.append(np.column_stack([tree.left[splits], tree.right[splits]]).ravel())
        if (n_nodes := n_nodes + len(depths[-1])) > len(tree.left) + most_copies:
            raise unsupported(
                "trees this deep that take a number as missing (zero_as_missing, or missing=): "
                f"they would need over {_MOST_COPIED_NODES:,} more nodes"
            )
    nodes = np.concatenate(depths)
    tree, copies = Tree(*(array[nodes] for array in tree)), np.bincount(nodes)[nodes]
    is_split = tree.left != LEAF
    return tree._replace(
        left=np.where(is_split, 2 * np.cumsum(is_split) - 1, LEAF),
        gain=tree.gain * is_split / copies,
        cover=np.maximum(tree.cover, _LEAST_COVER) / copies,
    )


def _packed(sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(blocks, codes), and each split's block. A block numbers the groups of codes that none of
    its splits parts, and takes splits for as long as those groups fit in a set.
    """
    distinct, uses = np.unique(sides, axis=0, return_inverse=True)
    blocks, owners = [np.zeros(sides.shape[1], np.int64)], []
    for right in distinct:
        groups = np.unique(2 * blocks[-1] + right, return_inverse=True)[1]
        if groups.max() > MAX_SET_LEVELS:
            blocks.append(right.astype(np.int64))
        else:
            blocks[-1] = groups
        owners.append(len(blocks) - 1)
    return np.array(blocks), np.array(owners, np.int64)[uses.ravel()]


def _categories(
    levels: Sequence[Any], nodes: Tree, splits: np.ndarray, sets_go_left: bool
) -> tuple[Categories, np.ndarray, np.ndarray]:
    """A column's encoding, and for each of its splits a feature of it and `right_categories`."""
    texts = [level_text(level) or "" for level in levels]
    kind = CODES if all(isinstance(level, Real | Decimal | np.bool_) for level in levels) else TEXT
    their_codes = np.array(sorted(range(len(texts)), key=texts.__getitem__), np.int64)
    sides = np.empty((len(splits), len(texts) + 1), bool)  # whether each of our codes goes right
    sides[:, 0] = ~nodes.missing_left[splits]
    for side, node in zip(sides, splits, strict=True):
        if nodes.sets[node] is None:  # ordered categories
            side[1:] = their_codes > nodes.threshold[node]
        else:
            side[1:] = np.isin(their_codes, nodes.sets[node]) != sets_go_left
    if len(texts) <= MAX_SET_LEVELS:
        encoding, features = Categories(kind, sorted(texts)), np.zeros(len(splits), np.int64)
    else:
        blocks, owners = _packed(sides)
        table = np.vstack([np.zeros(len(texts) + 1), blocks])  # blocks must follow a statistic
        encoding, features = Categories(kind, sorted(texts), table, len(blocks)), owners + 1
    bits = 1 << np.array(encoding.features(np.arange(len(texts) + 1)), np.int64)
    masks = [
        np.bitwise_or.reduce(bits[row, side]) for row, side in zip(features, sides, strict=True)
    ]
    return encoding, features, np.array(masks, np.int64)


def _check_levels(model: Foreign, nodes: Tree) -> None:
    for column, levels in model.levels.items():
        name = model.names[column] if model.names else column
        if any(
            isinstance(one, date | timedelta | np.datetime64 | np.timedelta64) for one in levels
        ):
            raise unsupported(f"dates or durations as the categories of column {name!r}")
        if len(set(map(level_text, levels))) < len(levels):
            raise unsupported(f"categories that read alike, such as 1 and '1', in column {name!r}")
    for column, codes in zip(nodes.column.tolist(), nodes.sets, strict=True):
        if codes is not None and max(codes, default=0) >= len(model.levels.get(column, ())):
            name = model.names[column] if model.names else column
            raise ValueError(
                f"the model does not record all the categories of column {name!r}: give "
                f"categories={{{name!r}: [...]}}, in the order of their codes"
            )


def assembled(model: Foreign) -> tuple[Schema, Forest]:
    if not model.trees:
        raise unsupported("a model with no trees")
    trees, spare = [], _MOST_COPIED_NODES
    for tree in model.trees:
        trees.append(_unrolled(tree, spare))
        spare -= len(trees[-1].left) - len(tree.left)
    nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
    _check_levels(model, nodes)
    is_split, encodings = nodes.left != LEAF, {}
    offsets, masks = np.zeros((2, len(is_split)), np.int64)
    thresholds = np.where(is_split, nodes.threshold, 0)
    for column, levels in sorted(model.levels.items()):
        splits = np.flatnonzero(is_split & (nodes.column == column))
        encodings[column], offsets[splits], masks[splits] = _categories(
            levels, nodes, splits, model.sets_go_left
        )
        thresholds[splits] = np.where(masks[splits], 0, np.inf)  # with no set, all go left
    schema = Schema(model.n_columns, model.names, dict(encodings))
    columns = schema.feature_columns()
    nodes.value[is_split] = 0
    arrays = nodes._asdict() | {
        "feature": np.where(is_split, np.searchsorted(columns, nodes.column) + offsets, LEAF),
        "threshold": thresholds,
        "right_categories": masks,
    }
    record = {name: np.asarray(arrays[name], kind) for name, kind in NODE_ARRAYS.items()} | {
        "n_features": len(columns),
        "base_scores": np.array(model.base_scores, np.float64),
        "tree_starts": np.cumsum([0, *(len(tree.left) for tree in trees)]),
    }
    # Kernels check no bounds, so the result passes the checks that a file does.
    return schema_from(schema_record(schema)), forest_from(record, schema)
