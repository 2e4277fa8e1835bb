"""What the formats share: a model without its estimator, and what its splits mean."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from gpugbm.forest import Forest
from gpugbm.objectives import BINARY_LOG_LOSS, MULTICLASS_LOG_LOSS, Objective
from gpugbm.objectives.log_loss import CROSS_ENTROPY
from gpugbm.objectives.normal import NORMAL
from gpugbm.objectives.quantile import quantile
from gpugbm.objectives.tweedie import exponential_link
from gpugbm.tables.encodings import Categories
from gpugbm.tables.schema import Schema


class Link(Enum):
    IDENTITY = auto()
    EXP = auto()
    SIGMOID = auto()
    SOFTMAX = auto()
    SORT = auto()
    MEAN_AND_SPREAD = auto()


_LINKS = {
    None: Link.IDENTITY,
    exponential_link: Link.EXP,
    BINARY_LOG_LOSS.link: Link.SIGMOID,
    CROSS_ENTROPY.link: Link.SIGMOID,
    MULTICLASS_LOG_LOSS.link: Link.SOFTMAX,
    quantile([0.25, 0.75]).link: Link.SORT,
    NORMAL.link: Link.MEAN_AND_SPREAD,
}


class Portable(NamedTuple):
    forest: Forest
    schema: Schema
    objective: Objective
    classes: np.ndarray | None

    @property
    def link(self) -> Link:
        return _LINKS[self.objective.link]


def goes_right(forest: Forest, node: int, values: np.ndarray) -> np.ndarray:
    """For values of the node's feature, none of them NaN."""
    if mask := forest.right_categories[node]:
        return (mask >> values.astype(np.int64) & 1).astype(bool)
    return values > forest.threshold[node]


def level_numbers(encoding: Categories) -> list[float]:
    """The levels of a column of numbered categories, which may be booleans."""
    return [float({"False": 0, "True": 1}.get(level, level)) for level in encoding.levels]
