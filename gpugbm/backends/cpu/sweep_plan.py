"""A forest, laid out for sweeping a block of rows through it a byte to a row.

A *plane* holds each row's rank among up to 254 of a feature's thresholds, or its category's code.
Missing values have the rank 0, which a test's bias wraps round to the highest if they go right.
A plane of codes is followed by planes with a bit for each code. Before a pass, those of a set are
merged into one of the first three planes, and that is tested for being above 0.
"""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from gpugbm.backends.cpu.ranks import Guides, make_guides
from gpugbm.backends.cpu.team import Bound, Team
from gpugbm.compiler.arguments import Array, Byte, Int32, Records, SignedByte
from gpugbm.forest import LEAF, Forest
from gpugbm.maths.keys import HIGHEST_KEY, MISSING_KEY, keys_of

PLANE_THRESHOLDS = 254
PLACES = 256
MERGED_PLANES, BIT_PLANES = 3, 8
NEVER = 127  # the limit that no signed byte is above


class Plane(NamedTuple):
    column: Int32
    number: Int32


class Test(NamedTuple):
    """A row goes right if its byte plus the bias, as a signed byte, is above the limit."""

    right_codes: int  # or if this has the byte's bit
    left: Int32  # a leaf's is itself
    height: Int32  # the most levels below it
    plane: Int32
    bias: Byte
    limit: SignedByte


class Pass(NamedTuple):
    """Two levels of tests for the rows at one *place*: a byte that stands for a node."""

    plane: Int32
    left_plane: Int32
    right_plane: Int32
    bias: Byte
    left_bias: Byte
    right_bias: Byte
    limit: SignedByte
    left_limit: SignedByte
    right_limit: SignedByte
    place: Byte  # which the leftmost of the four outcomes keeps
    second: Byte
    third: Byte
    fourth: Byte
    node: Int32  # the top test's if any of the three is a set, and else -1
    unused: Int32


class SweepPlan(NamedTuple):
    planes: Array  # those of ranks, and then those of codes
    n_planes: int
    guides: Guides  # of the planes of ranks
    tests: Array  # by node
    passes: Array  # a tree's start at half of its root's number
    nodes: Array  # int32: the node at each place. A tree's start at its root's number.
    counts: Array  # (trees, 2): the passes, and the most levels that are left after them


def _swept(test: Test, merged: int) -> Test:
    return Test(1, test.left, test.height, merged, 128, -128) if test.right_codes else test


def _outcomes(tests: Array, child: int, place: int, nodes: Array, count: int) -> tuple[Test, int]:
    """A child's test, and the place of its right outcome, which is `count` if it has two."""
    test = tests[child]
    if test.left == child:
        nodes[place] = child
        return Test(0, 0, 0, 0, 0, NEVER), place
    nodes[place], nodes[count] = test.left, test.left + 1
    return test, count


def _plan_tree(tests: Array, root: int, passes: Array, nodes: Array, counts: Array) -> None:
    """Each sweep over the places takes their nodes two levels down."""
    nodes[0], n_places, n_passes, n_before = root, 1, 0, -1
    while n_passes > n_before:
        n_before = n_passes
        for place in range(n_places):
            node = nodes[place]
            if tests[node].left == node or n_places + 3 > PLACES:
                continue
            top, third = _swept(tests[node], 0), n_places
            left, second = _outcomes(tests, top.left, place, nodes, third + 1)
            n_places = max(second, third) + 1
            right, fourth = _outcomes(tests, top.left + 1, third, nodes, n_places)
            n_places = max(fourth + 1, n_places)
            left, right = _swept(left, 1), _swept(right, 2)
            has_set = top.right_codes | left.right_codes | right.right_codes
            passes[n_passes] = Pass(
                top.plane, left.plane, right.plane, top.bias, left.bias, right.bias,
                top.limit, left.limit, right.limit, place, second, third, fourth,
                node if has_set else -1, 0,
            )  # fmt: skip
            n_passes += 1
    counts[0], counts[1] = n_passes, 0
    for place in range(n_places):
        counts[1] = max(counts[1], tests[nodes[place]].height)


def _plan_trees(_: int, __: int, roots: Array, plan: SweepPlan) -> None:
    for node in range(len(plan.tests) - 1, -1, -1):
        right_codes, left, _, plane, bias, limit = plan.tests[node]
        if left != node:
            height = 1 + max(plan.tests[left].height, plan.tests[left + 1].height)
            plan.tests[node] = Test(right_codes, left, height, plane, bias, limit)
    for tree in range(len(roots)):
        root = roots[tree]
        passes = plan.passes[root // 2 : len(plan.passes)]
        nodes = plan.nodes[root : len(plan.nodes)]
        _plan_tree(plan.tests, root, passes, nodes, plan.counts[tree])


def _rank_thresholds(forest: Forest, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the thresholds' tests; return their planes' columns and bounds."""
    chosen = np.flatnonzero((forest.left != LEAF) & (forest.right_categories == 0))
    keys, numbers = np.unique(keys_of(forest.threshold[chosen]), return_inverse=True)
    pairs, uses = np.unique(
        forest.feature[chosen].astype(np.int64) * len(keys) + numbers, return_inverse=True
    )
    columns, numbers = np.divmod(pairs, max(len(keys), 1))
    ranks = np.arange(len(pairs)) - np.searchsorted(columns, columns)
    is_endless = (keys[numbers] == keys_of(np.array([np.inf]))) & (ranks > 0)  # needs no bound
    ranks = (ranks - is_endless) % PLANE_THRESHOLDS + is_endless
    planes = np.cumsum(ranks == 0) - 1
    bounds = np.full((np.sum(ranks == 0), PLACES), HIGHEST_KEY)
    bounds[:, 0] = MISSING_KEY
    bounds[planes[~is_endless], 1 + ranks[~is_endless]] = keys[numbers[~is_endless]]
    goes_left = forest.missing_left[chosen]
    tests["plane"][chosen], tests["bias"][chosen] = MERGED_PLANES + planes[uses], 127 + goes_left
    tests["limit"][chosen] = ranks[uses] + goes_left - 128
    return columns[ranks == 0], bounds


def sweep_plan(forest: Forest) -> SweepPlan:
    n_nodes, sets = len(forest.left), forest.right_categories != 0
    tests = Records.empty(np, Test, n_nodes)
    tests.words.fill(0)
    test = tests.fields()
    test["right_codes"], test["limit"] = forest.right_categories, NEVER
    test["left"] = forest.routes.forks.fields()["left"]
    ranked, bounds = _rank_thresholds(forest, test)
    coded, uses = np.unique(forest.feature[sets], return_inverse=True)
    sizes = np.repeat([MERGED_PLANES, 1, 1 + BIT_PLANES], [1, len(ranked), len(coded)])
    numbers = np.cumsum(sizes)
    test["plane"][sets] = numbers[len(ranked) + uses]

    planes = Records.empty(np, Plane, len(ranked) + len(coded))
    plane = planes.fields()
    plane["column"], plane["number"] = np.concatenate([ranked, coded]), numbers[:-1]
    with closing(Team(1)) as team:
        guides = make_guides(team, bounds)
    plan = SweepPlan(
        planes,
        int(numbers[-1]),
        guides,
        tests,
        Records.empty(np, Pass, n_nodes // 2 + 1),
        np.empty(n_nodes, np.int32),
        np.empty((forest.n_trees, 2), np.int64),
    )
    Bound(_plan_trees, forest.routes.roots, plan)()
    return plan
