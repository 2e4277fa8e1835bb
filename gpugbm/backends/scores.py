"""Rows' raw scores during a fit: where they start, and how binned rows take a round's trees."""

from typing import Any

import numpy as np

from gpugbm.backends.protocol import Backend, Step
from gpugbm.backends.trees import Trees, add_leaf_value
from gpugbm.compiler.arguments import Array
from gpugbm.objectives.objective import Objective
from gpugbm.tables.bins import Bins, Features


def add_offsets(scores: Array, offsets: Array | None, objective: Objective) -> None:
    """`scores` is (..., outputs, rows)."""
    if offsets is not None:
        scores[..., : objective.location_outputs if len(offsets) == 1 else None, :] += offsets


def first_scores(
    backend: Backend, objective: Objective, base_scores: list[float], rows: Any, n_members: int = 1
) -> Array:
    scores = backend.xp.empty((n_members, len(base_scores), len(rows.targets)), np.float64)
    scores[...] = backend.to_device(np.array(base_scores))[:, None]
    add_offsets(scores, rows.offsets, objective)
    return scores.reshape(n_members * len(base_scores), len(rows.targets))


def adding_step(backend: Backend, trees: Trees, scores: Array) -> Step:
    return backend.each(add_leaf_value, (len(trees.amounts), scores.shape[1]), trees, scores)


def scoring_steps(
    backend: Backend, trees: Trees, bins: Bins, features: Features, scores: Array
) -> list[Step]:
    """Add trees to the scores of rows whose leaves are not known. Of members, only the first's."""
    amounts = trees.amounts[: len(scores)]
    leaves = backend.xp.empty((len(amounts) // trees.width, scores.shape[1]), backend.leaf_type)
    trees = trees._replace(amounts=amounts, leaf_of_row=leaves)
    return [
        backend.find_leaves(bins, features, trees),
        adding_step(backend, trees, scores),
    ]
