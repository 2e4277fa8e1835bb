"""What the 32 threads of a warp work out together. All of them must call these."""

from gpugbm.compiler.primitives import WARP, select, shuffle, thread_index
from gpugbm.maths.splits import beats


def lane_index() -> int:
    return thread_index() & (WARP - 1)


def warp_best(merit: float, rank: int) -> tuple[float, int]:
    for step in range(5):
        other = lane_index() ^ (1 << step)
        other_merit, other_rank = shuffle(merit, other), shuffle(rank, other)
        wins = beats(other_merit, other_rank, merit, rank)
        merit, rank = select(wins, other_merit, merit), select(wins, other_rank, rank)
    return merit, rank
