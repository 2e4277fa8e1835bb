"""Making a finished tree monotone.

The search already keeps to the constraints, but on rounded sums, and leaves may be refitted since.
So the guarantee is made here, on the final values. A child's number is above its parent's.
"""

from typing import NamedTuple

from gpugbm.backends.trees import Trees, leaf_cover
from gpugbm.compiler.arguments import Array


class Span(NamedTuple):
    """Of the leaves below a node."""

    lowest: float
    highest: float
    mean: float
    cover: float


def _within(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


def _gather_spans(output: int, trees: Trees, scales: Array, spans: Array) -> None:
    tree = output // trees.width
    for index in range(trees.sizes[tree] - 1, -1, -1):
        left = trees.nodes[tree, index].left
        if left == index:
            value = trees.amounts[output, index]
            spans[index] = Span(
                value, value, value, leaf_cover(trees, output, index, scales[output])
            )
        else:
            first, second = spans[left], spans[left + 1]
            cover = first.cover + second.cover
            mean = first.mean + (second.mean - first.mean) * (second.cover / max(cover, 1e-300))
            lowest, highest = min(first.lowest, second.lowest), max(first.highest, second.highest)
            spans[index] = Span(lowest, highest, mean, cover)


def make_monotone(
    _: int, output: int, trees: Trees, scales: Array, directions: Array, all_spans: Array
) -> None:
    """Going down, a span's ends become the bounds that its leaves are held within."""
    spans, tree = all_spans[output], output // trees.width
    _gather_spans(output, trees, scales, spans)
    for index in range(trees.sizes[tree]):
        node, own = trees.nodes[tree, index], spans[index]
        if node.left == index:
            trees.amounts[output, index] = _within(own.mean, own.lowest, own.highest)
            continue
        direction = directions[output, node.feature]
        low, high = node.left + int(direction < 0), node.left + int(direction >= 0)
        lower, upper = spans[low], spans[high]
        # The cut is where it disturbs least: nowhere, if the two sides are in order already.
        ends = min(lower.highest, upper.lowest), max(lower.highest, upper.lowest)
        cut = _within(_within(own.mean, ends[0], ends[1]), own.lowest, own.highest)
        spans[low] = _held(lower, own.lowest, cut if direction else own.highest)
        spans[high] = _held(upper, cut if direction else own.lowest, own.highest)


def _held(span: Span, lowest: float, highest: float) -> Span:
    ends = _within(span.lowest, lowest, highest), _within(span.highest, lowest, highest)
    return Span(ends[0], ends[1], span.mean, span.cover)
