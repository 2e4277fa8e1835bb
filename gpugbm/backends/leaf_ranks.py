"""Each leaf's rows in order of their residual, for the losses whose leaves take a quantile."""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.gradients import Examples, Gradients, derivatives_at, target_column
from gpugbm.backends.growth import combining_nodes
from gpugbm.backends.protocol import Backend, Step
from gpugbm.backends.shards import Shard
from gpugbm.backends.trees import Trees, is_leaf
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import float_bits, to_float
from gpugbm.maths.elementary import clamp, nearest_integer
from gpugbm.maths.fixed_point import fine_units
from gpugbm.maths.keys import HIGHEST_KEY, key_of
from gpugbm.objectives.objective import empty_summary
from gpugbm.tables.matrix import first_not_below

LEAST_RESIDUAL_BITS = 18  # a sign, an exponent and six more
DIGIT_BITS = 4
DIGITS = 1 << DIGIT_BITS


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


def _mark(ranking: Ranking, levels: Array, output: int, goal: int) -> int:
    """The weight that the rows up to a wanted one reach; 0 if there is none to find.

    A leaf has two *goals*. Their rows differ where the level falls between two.
    """
    if not is_leaf(ranking.trees, output, goal >> 1):
        return 0
    weight = ranking.trees.sums[output, goal | 1]
    return min(max(int(levels[output] * to_float(weight)) + (goal & 1), 1), weight)


def _residual_bits(ranking: Ranking, output: int, position: int) -> int:
    return float_bits(_residual(ranking.examples, output, _row_at(ranking, output, position)))


def _look_up(output: int, goal: int, ranking: Ranking, levels: Array, out: Array) -> None:
    mark, bits = _mark(ranking, levels, output, goal), 0
    if mark:
        start, stop = _stretch_of(ranking, output, goal >> 1)
        mark += _total_before(ranking, output, start)
        position = first_not_below(ranking.totals[output], mark, start, stop - 1)
        bits = _residual_bits(ranking, output, position)
    if goal >> 1 < ranking.trees.sizes[output // ranking.trees.width]:
        out[output, goal] = bits


# With several workers, a goal's key is found a digit at a time, from the weight below each guess.


def _position_of(ranking: Ranking, output: int, leaf: int, key: int) -> int:
    """Of the leaf's first row here that is not below a key, whose row is one of any worker's."""
    (start, stop), numbers = _stretch_of(ranking, output, leaf), ranking.gradients.numbers
    row = key & ((1 << ranking.row_bits) - 1)
    own = key - row + first_not_below(numbers, row, 0, len(numbers))
    return first_not_below(ranking.keys[output], own, start, stop)


def _key_so_far(ranking: Ranking, found: Array, output: int, goal: int, shift: int) -> int:
    is_first = shift + DIGIT_BITS == ranking.leaf_shift
    return goal >> 1 << ranking.leaf_shift if is_first else found[output, goal]


def _weigh_guess(
    output: int, guess: int, ranking: Ranking, found: Array, shift: int, below: Array
) -> None:
    goal, weight = guess >> DIGIT_BITS, 0
    if is_leaf(ranking.trees, output, goal >> 1):
        key = _key_so_far(ranking, found, output, goal, shift)
        key += guess % DIGITS << max(shift, 0)
        start = _stretch_of(ranking, output, goal >> 1)[0]
        stop = _position_of(ranking, output, goal >> 1, key)
        weight = _total_before(ranking, output, stop) - _total_before(ranking, output, start)
    if goal >> 1 < ranking.trees.sizes[output // ranking.trees.width]:
        below[output, guess] = weight


def _choose_digit(
    output: int, goal: int, ranking: Ranking, levels: Array, found: Array, shift: int, below: Array
) -> None:
    mark, digit = _mark(ranking, levels, output, goal), 0
    if mark:
        for guess in range(goal * DIGITS + 1, (goal + 1) * DIGITS):
            digit += int(below[output, guess] < mark)
        key = _key_so_far(ranking, found, output, goal, shift)
        found[output, goal] = key + (digit << max(shift, 0))


def _look_up_own(output: int, goal: int, ranking: Ranking, levels: Array, found: Array) -> None:
    """Replace a key by its row's residual, or by 0 if the row is another worker's."""
    bits = 0
    if _mark(ranking, levels, output, goal):
        position = _position_of(ranking, output, goal >> 1, found[output, goal])
        if position < _position_of(ranking, output, goal >> 1, found[output, goal] + 1):
            bits = _residual_bits(ranking, output, position)
    if goal >> 1 < ranking.trees.sizes[output // ranking.trees.width]:
        found[output, goal] = bits


def _search_steps(
    backend: Backend, shard: Shard, ranking: Ranking, levels: Array, found: Array
) -> list[Step]:
    below, steps = backend.xp.zeros((len(found), found.shape[1] * DIGITS), np.int64), []
    for shift in range(ranking.leaf_shift - DIGIT_BITS, -DIGIT_BITS, -DIGIT_BITS):
        steps += [
            backend.each(_weigh_guess, below.shape, ranking, found, shift, below),
            *combining_nodes(shard, ranking.trees, below),
            backend.each(_choose_digit, found.shape, ranking, levels, found, shift, below),
        ]
    look_up = backend.each(_look_up_own, found.shape, ranking, levels, found)
    return [*steps, look_up, *combining_nodes(shard, ranking.trees, found)]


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


def _sum_stretch(output: int, leaf: int, ranking: Ranking, out: Array) -> None:
    if leaf < ranking.trees.sizes[output // ranking.trees.width]:
        start, stop = _stretch_of(ranking, output, leaf)
        before = _total_before(ranking, output, start)
        out[output, leaf] = _total_before(ranking, output, stop) - before


def make_ranking(
    backend: Backend, shard: Shard, examples: Examples, gradients: Gradients, trees: Trees
) -> Ranking:
    row_bits, leaf_shift = shard.n_rows.bit_length(), 63 - trees.nodes.shape[1].bit_length()
    if leaf_shift - row_bits < LEAST_RESIDUAL_BITS:
        deepest = 62 - LEAST_RESIDUAL_BITS - row_bits
        raise ValueError(
            f"with {shard.n_rows:,} rows, this objective takes max_depth from 1 to {deepest}, "
            f"or max_leaves up to {2**deepest:,}"
        )
    keys, totals = (backend.xp.empty(examples.scores.shape, np.int64) for _ in range(2))
    return Ranking(keys, totals, row_bits, leaf_shift, examples, gradients, trees)


def _accumulating(ranking: Ranking) -> Step:
    def accumulate() -> None:
        ranking.totals[...] = ranking.totals.cumsum(axis=1)

    return accumulate


def quantile_steps(
    backend: Backend, shard: Shard, ranking: Ranking, levels: Array
) -> tuple[Array, list[Step]]:
    """(outputs, 2 * capacity): the bits of the two residuals around each leaf's quantile."""
    n_outputs, capacity = ranking.trees.amounts.shape
    found = backend.xp.zeros((n_outputs, 2 * capacity), np.int64)
    steps = [
        backend.each(_write_key, ranking.keys.shape, ranking),
        lambda: backend.sort_rows(ranking.keys),
        backend.each(_write_weight, ranking.keys.shape, ranking),
        _accumulating(ranking),
    ]
    if shard.is_whole:
        return found, [*steps, backend.each(_look_up, found.shape, ranking, levels, found)]
    return found, steps + _search_steps(backend, shard, ranking, levels, found)


def gradient_steps(
    backend: Backend, shard: Shard, ranking: Ranking, derivatives: Any, limit: float
) -> tuple[Array, list[Step]]:
    """(outputs, capacity): each leaf's gradient at its value so far, in fine units."""
    sums = backend.xp.zeros(ranking.trees.amounts.shape, np.int64)
    return sums, [
        backend.each(_write_gradient, ranking.keys.shape, derivatives, ranking, limit),
        _accumulating(ranking),
        backend.each(_sum_stretch, sums.shape, ranking, sums),
        *combining_nodes(shard, ranking.trees, sums),
    ]
