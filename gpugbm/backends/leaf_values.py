"""What each leaf of a grown tree is worth, before it is shrunk. It is left in `Trees.amounts`."""

import numpy as np

from gpugbm.backends.gradients import Examples, Gradients, Settings
from gpugbm.backends.leaf_ranks import gradient_steps, make_ranking, quantile_steps
from gpugbm.backends.protocol import Backend, Step
from gpugbm.backends.shards import Shard
from gpugbm.backends.trees import Trees, is_leaf, leaf_cover
from gpugbm.compiler.arguments import Array
from gpugbm.compiler.primitives import bits_float, to_float
from gpugbm.maths.elementary import clamp
from gpugbm.maths.fixed_point import Scales
from gpugbm.maths.splits import leaf_value, soft_threshold
from gpugbm.objectives.objective import Objective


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


def _take_quantile(output: int, leaf: int, trees: Trees, residuals: Array) -> None:
    if is_leaf(trees, output, leaf):
        low, high = residuals[output, 2 * leaf], residuals[output, 2 * leaf + 1]
        trees.amounts[output, leaf] = 0.0 + 0.5 * bits_float(low) + 0.5 * bits_float(high)


def _polish(output: int, leaf: int, trees: Trees, scales: Array, gradients: Array) -> None:
    if is_leaf(trees, output, leaf):
        gradient = to_float(gradients[output, leaf]) / scales[output].fine_gradient
        cover = leaf_cover(trees, output, leaf, scales[output])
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


def leaf_value_steps(
    backend: Backend,
    objective: Objective,
    shard: Shard,
    examples: Examples,
    gradients: Gradients,
    trees: Trees,
    settings: Settings,
) -> list[Step]:
    each, nodes, scales = backend.each, trees.amounts.shape, gradients.scales
    if not objective.leaf_quantiles:
        return [each(_take_newton_step, nodes, trees, scales, settings)]
    ranking = make_ranking(backend, shard, examples, gradients, trees)
    levels = backend.to_device(np.resize(objective.leaf_quantiles, nodes[0]))
    residuals, steps = quantile_steps(backend, shard, ranking, levels)
    steps.append(each(_take_quantile, nodes, trees, residuals))
    if objective.polishes:
        limit = 2.0**settings.fine_bits
        sums, summing = gradient_steps(backend, shard, ranking, objective.derivatives, limit)
        steps += [*summing, each(_polish, nodes, trees, scales, sums)]
    return [*steps, each(_penalise, nodes, trees, scales, settings)]
