"""The derivatives of a loss that does not take rows one at a time.

A worker works them out for every *circle* that has one of its rows: a query in ranking, and else
the whole table. Only the scores of circles that are parted between workers are exchanged.
"""

import numpy as np

from gpugbm.backends.gradients import Examples
from gpugbm.backends.protocol import Backend, Binned, Step
from gpugbm.compiler.arguments import Array, Records
from gpugbm.maths.fixed_point import Derivatives
from gpugbm.objectives.objective import Objective, Together


def _circles(backend: Backend, data: Binned, objective: Objective) -> tuple[Array, Array, Array]:
    """The rows of this worker's circles; those of any parted circle; and which are in both."""
    circles = np.zeros(data.shard.n_rows, np.int64)
    if objective.within_queries:
        circles[:] = backend.to_host(data.targets)[:, 1]
    sizes = np.bincount(circles)
    here = np.bincount(circles[backend.to_host(data.shard.numbers)], minlength=len(sizes))
    is_parted = ((here > 0) & (here < sizes)).astype(np.int64)
    data.shard.crew.combine(is_parted, "max")
    needed, parted = (np.flatnonzero(one[circles]) for one in (here, is_parted))
    both = np.flatnonzero(here[circles[parted]])
    return backend.to_device(needed), backend.to_device(parted), backend.to_device(both)


def together_steps(
    backend: Backend, data: Binned, objective: Objective, examples: Examples, out: Array
) -> list[Step]:
    assert objective.together is not None
    xp, shard, own_scores = backend.xp, data.shard, examples.scores
    labels, counts = (data.targets, data.weights, data.folds), (data.n_members, examples.rounds)
    if shard.is_whole:
        return objective.together(backend, Together(own_scores, *labels, *counts, out))
    needed, parted, both = _circles(backend, data, objective)
    exchanged, steps = shard.picking(backend, own_scores, parted)
    if not len(needed):
        return steps if len(parted) else []
    own_places = xp.searchsorted(needed, shard.numbers.astype(np.int64))
    parted_places = xp.searchsorted(needed, parted[both])
    scores = xp.empty((len(own_scores), len(needed)), np.float64)
    derivatives = Records.empty(xp, Derivatives, *scores.shape)
    targets, weights, folds = (None if one is None else one[needed] for one in labels)

    def spread_scores() -> None:
        scores[:, own_places] = own_scores
        scores[:, parted_places] = exchanged[:, both]

    def keep_own() -> None:
        out.words[...] = xp.take(derivatives.words, own_places, axis=1)

    rows = Together(scores, targets, weights, folds, *counts, derivatives, (needed, shard.n_rows))
    steps = [*(steps if len(parted) else []), spread_scores]
    return [*steps, *objective.together(backend, rows), keep_own]
