"""What CPU workers tell each other in a step.

Every node is opened by a step, and the same ones at every worker: nothing that orders the nodes
depends on a worker's own rows.
"""

import numpy as np

from gpugbm.backends.cpu.schedule import LEAD, N_OPENING, Schedule
from gpugbm.tables.crew import Crew


def share_leads(crew: Crew, schedule: Schedule) -> None:
    """So that all sum the same child of each node."""
    count = schedule.counts[N_OPENING]
    parents, cursors = schedule.opening[:count].fields(), schedule.cursors[:count]
    if (parents["node"] >= 0).any():
        own = 2 * cursors[:, 0] - parents["begin"] - parents["end"]
        cursors[:, LEAD] = own
        crew.combine(cursors[:, LEAD])
        cursors[:, LEAD] -= own


def share_histograms(crew: Crew, schedule: Schedule, pool: np.ndarray) -> None:
    """Leave the sums over all workers in each node's first part, and 0 in its others."""
    starts = schedule.first_parts[: schedule.counts[N_OPENING] + 1]
    slots = schedule.parts[: starts[-1], 1]
    sums = pool[slots[starts[:-1]]]
    for position in np.flatnonzero(np.diff(starts) > 1):
        for slot in slots[starts[position] + 1 : starts[position + 1]]:
            sums[position] += pool[slot]
            pool[slot] = 0
    crew.combine(sums)
    pool[slots[starts[:-1]]] = sums
