"""What each leaf of a grown tree is worth, before it is shrunk. It is left in `Trees.amounts`."""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.gradients import Examples, Gradients, Settings, derivatives_at, target_column
from gpugbm.backends.protocol import Backend, Step
from gpugbm.backends.trees import Trees, is_leaf, leaf_cover
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import to_float
from gpugbm.maths.elementary import clamp, nearest_integer
from gpugbm.maths.fixed_point import Scales, fine_units
from gpugbm.maths.keys import HIGHEST_KEY, key_of
from gpugbm.maths.splits import leaf_value, soft_threshold
from gpugbm.objectives.objective import Objective, empty_summary
from gpugbm.tables.matrix import first_not_below

LEAST_RESIDUAL_BITS = 18  # a sign, an exponent and six more


def _leaf_gradient(trees: Trees, output: int, leaf: int, scales: Scales) -> float:
    return to_float(trees.sums[output, 2 * leaf]) / scales.fine_gradient


def _take_newton_step(
    output: int, leaf: int, trees: Trees, scales: Array, settings: Settings
) -> None:
    if is_leaf(trees, output, leaf):
        gradient = _leaf_gradient(trees, output, leaf, scales[output])
        cover = leaf_cover(trees, output, leaf, scales[output])
        value = leaf_value(gradient, cover, settings.reg_lambda, settings.reg_alpha)
        trees.amounts[output, leaf] = clamp(value, settings.longest_step)


class Ranking(NamedTuple):
    """The rows in order of their leaf, and within it of their residual."""

    keys: Array  # (outputs, rows): the leaf, the residual's leading bits and the row
    totals: Array  # (outputs, rows): a running sum in that order
    row_bits: int
    leaf_shift: int
    examples: Examples
    gradients: Gradients
    trees: Trees


def _row_at(ranking: Ranking, output: int, position: int) -> int:
    """Idle rows come last, with every bit set."""
    row = ranking.keys[output, position] & ((1 << ranking.row_bits) - 1)
    return min(row, ranking.keys.shape[1] - 1)


def _residual(examples: Examples, output: int, row: int) -> float:
    return (
        examples.targets[target_column(examples, output % examples.n_outputs), row]
        - examples.scores[output, row]
    )


def _leaf_of(trees: Trees, output: int, row: int) -> int:
    return trees.leaf_of_row[output // trees.width, row]


def _write_key(output: int, row: int, ranking: Ranking) -> None:
    bits = ranking.leaf_shift - ranking.row_bits
    leading = (key_of(_residual(ranking.examples, output, row), 0) >> (64 - bits)) + (1 << bits - 1)
    key = _leaf_of(ranking.trees, output, row) << ranking.leaf_shift | leading << ranking.row_bits
    idle = ranking.gradients.derivatives[output, row].hessian == 0.0
    ranking.keys[output, row] = HIGHEST_KEY if idle else key | row


def _write_weight(output: int, position: int, ranking: Ranking) -> None:
    derivatives = ranking.gradients.derivatives[output, _row_at(ranking, output, position)]
    units = fine_units(derivatives, ranking.gradients.scales[output]).hessian
    ranking.totals[output, position] = units * int(ranking.keys[output, position] != HIGHEST_KEY)


def _stretch_of(ranking: Ranking, output: int, leaf: int) -> tuple[int, int]:
    keys = ranking.keys[output]
    start = first_not_below(keys, leaf << ranking.leaf_shift, 0, len(keys))
    return start, first_not_below(keys, (leaf + 1) << ranking.leaf_shift, start, len(keys))


def _total_before(ranking: Ranking, output: int, position: int) -> int:
    return ranking.totals[output, position - 1] if position else 0


def _take_quantile(output: int, leaf: int, ranking: Ranking, levels: Array) -> None:
    trees, totals = ranking.trees, ranking.totals[output]
    if not is_leaf(trees, output, leaf):
        return
    (start, stop), value = _stretch_of(ranking, output, leaf), 0.0
    weight = trees.sums[output, 2 * leaf + 1]
    if weight:
        mark = _total_before(ranking, output, start) + int(levels[output] * to_float(weight))
        for past in range(2):  # the two differ where the level falls between two rows
            position = first_not_below(totals, mark + past, start, stop - 1)
            value += 0.5 * _residual(ranking.examples, output, _row_at(ranking, output, position))
    trees.amounts[output, leaf] = value


def _write_gradient(
    output: int, position: int, derivatives: Any, ranking: Ranking, limit: float
) -> None:
    """At the leaf's value so far."""
    examples, trees, row = ranking.examples, ranking.trees, _row_at(ranking, output, position)
    score = examples.scores[output, row] + trees.amounts[output, _leaf_of(trees, output, row)]
    own, given = output % examples.n_outputs, ranking.gradients.derivatives[output, row]
    gradient = derivatives_at(
        derivatives, examples, own, row, score, empty_summary(), given
    ).gradient
    units = gradient * given.hessian * ranking.gradients.scales[output].fine_gradient
    is_active = ranking.keys[output, position] != HIGHEST_KEY
    ranking.totals[output, position] = nearest_integer(clamp(units, limit)) * int(is_active)


def _polish(output: int, leaf: int, ranking: Ranking) -> None:
    trees, scales = ranking.trees, ranking.gradients.scales[output]
    if is_leaf(trees, output, leaf):
        start, stop = _stretch_of(ranking, output, leaf)
        units = _total_before(ranking, output, stop) - _total_before(ranking, output, start)
        gradient, cover = (
            to_float(units) / scales.fine_gradient,
            leaf_cover(trees, output, leaf, scales),
        )
        trees.amounts[output, leaf] += leaf_value(gradient, cover, 0.0, 0.0)


def _penalise(output: int, leaf: int, trees: Trees, scales: Array, settings: Settings) -> None:
    """A refitted value shrinks by as much as its Newton step would."""
    if is_leaf(trees, output, leaf):
        gradient = _leaf_gradient(trees, output, leaf, scales[output])
        cover = leaf_cover(trees, output, leaf, scales[output])
        kept = soft_threshold(gradient, settings.reg_alpha) / gradient if gradient != 0.0 else 1.0
        kept *= cover / (cover + settings.reg_lambda) if cover > 0.0 else 0.0
        trees.amounts[output, leaf] = clamp(
            trees.amounts[output, leaf] * kept, settings.longest_step
        )


def _make_ranking(
    backend: Backend, examples: Examples, gradients: Gradients, trees: Trees
) -> Ranking:
    shape, capacity = examples.scores.shape, trees.nodes.shape[1]
    row_bits, leaf_shift = shape[1].bit_length(), 63 - capacity.bit_length()
    if leaf_shift - row_bits < LEAST_RESIDUAL_BITS:
        deepest = 62 - LEAST_RESIDUAL_BITS - row_bits
        raise ValueError(
            f"with {shape[1]:,} rows, this objective takes max_depth from 1 to {deepest}, "
            f"or max_leaves up to {2**deepest:,}"
        )
    keys, totals = (backend.xp.empty(shape, np.int64) for _ in range(2))
    return Ranking(keys, totals, row_bits, leaf_shift, examples, gradients, trees)


def leaf_value_steps(
    backend: Backend,
    objective: Objective,
    examples: Examples,
    gradients: Gradients,
    trees: Trees,
    settings: Settings,
) -> list[Step]:
    each, rows, nodes = backend.each, examples.scores.shape, trees.amounts.shape
    if not objective.leaf_quantiles:
        return [each(_take_newton_step, (nodes[0], nodes[1]), trees, gradients.scales, settings)]
    ranking, nodes = _make_ranking(backend, examples, gradients, trees), (nodes[0], nodes[1])
    levels = backend.to_device(np.resize(objective.leaf_quantiles, rows[0]))

    def accumulate() -> None:
        ranking.totals[...] = ranking.totals.cumsum(axis=1)

    steps = [
        each(_write_key, rows, ranking),
        lambda: backend.sort_rows(ranking.keys),
        each(_write_weight, rows, ranking),
        accumulate,
        each(_take_quantile, nodes, ranking, levels),
    ]
    if objective.polishes:
        write = each(_write_gradient, rows, objective.derivatives, ranking, 2.0**settings.fine_bits)
        steps += [write, accumulate, each(_polish, nodes, ranking)]
    return [*steps, each(_penalise, nodes, trees, gradients.scales, settings)]
