"""From a fit's parameters to the steps that grow a round's trees."""

import math

import numpy as np

from gpugbm.backends.best_first import keep_best, make_selection
from gpugbm.backends.gradients import Gradients
from gpugbm.backends.protocol import Backend, Binned, Growth, Step
from gpugbm.backends.shards import Shard
from gpugbm.backends.trees import Trees, plant_root
from gpugbm.compiler.arguments import Array, Records
from gpugbm.maths.candidates import Candidates
from gpugbm.maths.rules import NO_COLUMN, BoundRules, FreeRules, Rules
from gpugbm.maths.splits import Node
from gpugbm.objectives import Objective
from gpugbm.params import VECTOR_LEAVES, Parameters, is_auto
from gpugbm.tables.bins import Features

LEAST_TARGETS_FOR_VECTORS = 5


def leaf_width(parameters: Parameters, objective: Objective, n_outputs: int) -> int:
    """How many outputs a tree serves. The search on a sketch cannot heed monotone constraints."""
    if is_auto(parameters.multi_strategy):
        is_free = parameters.monotone_constraints is None
        return n_outputs if is_free and objective.n_targets >= LEAST_TARGETS_FOR_VECTORS else 1
    return n_outputs if parameters.multi_strategy == VECTOR_LEAVES else 1


def turn_size(backend: Backend, data: Binned, objective: Objective, n_outputs: int) -> int:
    """How many trees to grow at once: the fewest that keep the device busy and divide a member's.

    Only their rows need derivatives and entries, which are four fifths of an output's memory.
    """
    needs_all = objective.together or objective.survey or objective.leaf_quantiles
    watches_one_member = data.watched and data.n_members > 1
    is_free = data.constraints.directions is None
    if is_free and data.shard.is_whole and not (needs_all or watches_one_member):
        for size in range(1, n_outputs + 1):
            if n_outputs % size == 0 and size * data.shard.n_rows >= backend.turn_rows:
                return size
    return n_outputs * data.n_members


def counts_rows(parameters: Parameters, objective: Objective, data: Binned) -> bool:
    """Whether `min_samples_leaf` needs more than the hessians, which may be the counts."""
    unweighted = data.weights is None and parameters.sampling_method == "uniform"
    return parameters.min_samples_leaf > 1 and not (objective.unit_hessian and unweighted)


def output_directions(
    backend: Backend, data: Binned, objective: Objective, n_outputs: int
) -> Array:
    """(members * outputs, features): +1 or -1 where an output is monotone in a feature."""
    directions, columns = data.constraints.directions, data.features.columns
    signs = np.zeros((n_outputs, len(columns)), np.int8)
    if directions is not None:
        by_member = signs.reshape(data.n_members, -1, len(columns))
        by_member[:, : objective.location_outputs] = directions[columns]
    return backend.to_device(signs)


def _empty_trees(backend: Backend, gradients: Gradients, n_leaves: int) -> Trees:
    xp, (n_trees, n_rows), capacity = backend.xp, gradients.derivatives.shape, 2 * n_leaves - 1
    # The entries are spent by the time that rows are assigned to leaves.
    spent = gradients.entries.reshape(-1).view(backend.leaf_type)
    return Trees(
        sizes=xp.empty(n_trees, np.int64),
        nodes=Records.empty(xp, Node, n_trees, capacity),
        amounts=xp.empty((n_trees, capacity), np.float64),
        sums=xp.empty((n_trees, 2 * capacity), np.int64),
        salts=xp.empty((n_trees, capacity), np.int64),
        leaf_of_row=spent[: n_trees * n_rows].reshape(n_trees, n_rows),
        width=1,
        first_output=gradients.first_output,
    )


def _candidates(backend: Backend, features: Features, parameters: Parameters) -> Candidates:
    n_features = len(features.columns)
    for_tree = max(round(n_features * float(parameters.colsample_bytree)), 1)
    for_node = max(round(for_tree * float(parameters.colsample_bynode)), 1)
    return Candidates(
        backend.to_device(features.n_bins),
        backend.to_device(features.categorical.astype(np.uint8)),
        for_tree,
        for_node,
        int(parameters.thresholds == "random"),
    )


def _rules(
    backend: Backend, data: Binned, objective: Objective, parameters: Parameters, trees: Trees
) -> Rules:
    (directions, memberships), columns = data.constraints, data.features.columns
    penalties = float(parameters.reg_alpha), float(parameters.gamma)
    if not (any(penalties) or parameters.max_delta_step) and directions is memberships is None:
        return FreeRules(0)
    n_outputs, capacity = trees.nodes.shape
    words = np.empty((len(columns), 0), np.int64) if memberships is None else memberships[columns]
    # A refitted leaf is not in the gradients' units, so there the limit waits for the refit.
    longest = 0 if objective.leaf_quantiles else parameters.max_delta_step
    return BoundRules(
        *penalties,
        float(longest or math.inf),
        output_directions(backend, data, objective, n_outputs),
        backend.to_device(np.ascontiguousarray(words)),
        backend.xp.empty((n_outputs, capacity, 2), np.float64),
        backend.xp.full((n_outputs, capacity, words.shape[1]), NO_COLUMN, np.int64),  # every bit
    )


def growth_steps(
    backend: Backend,
    data: Binned,
    objective: Objective,
    parameters: Parameters,
    gradients: Gradients,
) -> tuple[Trees, list[Step]]:
    """The trees, and the steps that grow them, find each row's leaf and sum the leaves."""
    n_trees = len(gradients.peaks)
    n_rows = data.shard.n_rows
    max_leaves = int(parameters.max_leaves)
    depth = int(parameters.max_depth) or n_rows
    n_leaves = min(2 ** min(depth, 31), max(n_rows // int(parameters.min_samples_leaf), 1))
    if 0 < max_leaves < n_leaves:
        depth = min(depth, max_leaves - 1)
        # Each level may have that many splits. Grown in order, each taken one has two below it.
        n_leaves = min(n_leaves, max_leaves * (depth if backend.grows_by_levels else 2) + 1)
    else:
        max_leaves = 0
    trees = draft = _empty_trees(backend, gradients, n_leaves)
    growth = Growth(
        gradients,
        draft,
        _candidates(backend, data.features, parameters),
        _rules(backend, data, objective, parameters, draft),
        depth,
        max_leaves,
        int(parameters.min_samples_leaf) if counts_rows(parameters, objective, data) else 1,
    )
    steps = [backend.each(plant_root, (1, n_trees), draft, gradients.scales)]
    steps += backend.grow(data, growth)
    if max_leaves:
        trees = _empty_trees(backend, gradients, max_leaves)
        selection = make_selection(backend.xp, draft, max_leaves)
        steps.append(backend.each_alone(keep_best, n_trees, draft, selection, trees))
    return trees, steps + leaf_sum_steps(backend, data, gradients, trees)


def combining_nodes(shard: Shard, trees: Trees, array: Array) -> list[Step]:
    """Add up the workers' (outputs, words for each node), as far as the trees have nodes."""
    words = array.shape[1] // trees.nodes.shape[1]

    def combine() -> None:
        shard.crew.combine(array[:, : words * int(trees.sizes.max())])

    return [] if shard.is_whole else [combine]


def leaf_sum_steps(
    backend: Backend, data: Binned, gradients: Gradients, trees: Trees
) -> list[Step]:
    summing = backend.sum_leaves(data, gradients, trees)
    return [summing, *combining_nodes(data.shard, trees, trees.sums)]
