"""What GPU workers tell each other in a level. Their nodes have the same numbers and slots."""

import cupy
import numpy as np

from gpugbm.backends.cuda.launch import each
from gpugbm.backends.cuda.levels import ABSENT, Frontier, Level, child_in_slot
from gpugbm.backends.protocol import Step
from gpugbm.backends.shards import Shard
from gpugbm.compiler.arguments import Array


def _note_lead(_: int, unit: int, frontier: Frontier, level: Level) -> None:
    left, right = (
        child_in_slot(frontier, level, 2 * unit),
        child_in_slot(frontier, level, 2 * unit + 1),
    )
    frontier.leads[level.first_unit + unit] = left.end - left.begin - (right.end - right.begin)


def lead_steps(shard: Shard, frontier: Frontier, level: Level, n_slots: int) -> list[Step]:
    """So that all sum the same child of each node."""
    if shard.is_whole or not level.parent_width:
        return []
    leads = frontier.leads[level.first_unit : level.first_unit + n_slots // 2]
    return [each(_note_lead, (1, len(leads)), frontier, level), *shard.combining(leads)]


def _built_slot(frontier: Frontier, level: Level, index: int) -> int:
    """Of the index-th histogram that is sent, or ABSENT if that is not in use."""
    slot = index
    if level.parent_width or level.depth == 0:
        slot = 2 * index + int(not child_in_slot(frontier, level, 2 * index).is_built())
    return slot if child_in_slot(frontier, level, slot).is_built() else ABSENT


def _pack(
    index: int, word: int, frontier: Frontier, level: Level, pool: Array, sent: Array
) -> None:
    slot = _built_slot(frontier, level, index)
    sent[index, word] = 0 if slot == ABSENT else pool[slot, word]


def _unpack(
    index: int, word: int, frontier: Frontier, level: Level, pool: Array, sent: Array
) -> None:
    slot = _built_slot(frontier, level, index)
    if slot != ABSENT:
        pool[slot, word] = sent[index, word]


def empty_parcel(shard: Shard, n_slots: int, pool: Array) -> Array:
    return cupy.empty(0 if shard.is_whole else n_slots * pool.shape[1], np.int64)


def sum_steps(
    shard: Shard, frontier: Frontier, level: Level, n_slots: int, pool: Array, parcel: Array
) -> list[Step]:
    """Add up the workers' histograms, or counts, of the nodes that are summed from their rows."""
    if shard.is_whole:
        return []
    count = n_slots // 2 if level.parent_width or level.depth == 0 else n_slots
    sent = parcel[: count * pool.shape[1]].reshape(count, -1)
    arguments = sent.shape, frontier, level, pool, sent
    return [each(_pack, *arguments), *shard.combining(sent), each(_unpack, *arguments)]
