"""The best constant of a loss that has no formula for it."""

import numpy as np

from gpugbm.backends.derivation import derivative_steps, empty_gradients, make_examples
from gpugbm.backends.protocol import Backend, Binned, in_order
from gpugbm.backends.scores import first_scores
from gpugbm.backends.shards import whole_shard
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.objectives.objective import Objective

WIDENINGS = 64  # each four times as far as the last
NARROWINGS = 140
STALLED = 10  # after so many narrowings, every other one is a bisection
TOLERANCE = 1e-7  # of the total gradient, against the total of its sizes


def balanced_start(
    backend: Backend, data: Binned, objective: Objective, guess: list[float]
) -> list[float]:
    """Where each output's gradients add up to 0; its `guess` if there is no such score.

    Newton's method may diverge, so the score is bracketed, and then found by false position.
    """
    shard = whole_shard(backend.xp, len(data.targets))  # only the labels are read
    data = data._replace(folds=None, n_members=1, shard=shard)
    scores = first_scores(backend, objective, guess, data)
    examples = make_examples(backend, data, objective, scores, 1.0)
    examples.rounds.fill(-1)
    out = empty_gradients(backend, len(guess), shard, grown_on=False)
    derive = in_order(derivative_steps(backend, data, objective, examples, out))

    def slopes(constants: np.ndarray) -> np.ndarray:
        scores[...] = first_scores(backend, objective, constants.tolist(), data)
        with np.errstate(over="ignore"):
            derive()
        gradients = out.derivatives.words.view(np.float64)[:, :, 0]
        totals, sizes = np.array([(exact_sum(one), exact_sum(abs(one))) for one in gradients]).T
        return np.where(abs(totals) > TOLERANCE * sizes, totals, 0.0)

    near = far = np.array(guess)
    near_slope = far_slope = slopes(near)
    downhill = -np.sign(near_slope)
    for widening in range(WIDENINGS):
        if not (open_ended := far_slope * downhill < 0).any():
            break
        near, near_slope = np.where(open_ended, (far, far_slope), (near, near_slope))
        far = np.where(open_ended, far + downhill * 4.0**widening, far)
        far_slope = slopes(far)
    found = far_slope * downhill >= 0
    for narrowing in range(NARROWINGS):
        if not (active := found & (far_slope != 0) & (far != near)).any():
            break
        share = np.divide(far_slope, far_slope - near_slope, out=np.zeros(len(far)), where=active)
        share = 0.5 * active if narrowing >= STALLED and narrowing % 2 else share
        middle = far + np.clip(share, 0.01 * active, 0.99) * (near - far)
        slope = slopes(middle)
        crossed = np.sign(slope) != np.sign(far_slope)
        near, near_slope = np.where(crossed, (far, far_slope), (near, near_slope / 2))
        far, far_slope = middle, slope
    return np.where(found, far, guess).tolist()
