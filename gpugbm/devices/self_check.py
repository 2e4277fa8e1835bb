"""A tiny fit on a GPU and on the CPU, which must agree before the GPU is trusted."""

import numpy as np

from gpugbm.backends.binning import bin_table
from gpugbm.backends.prediction import Predictor
from gpugbm.backends.protocol import Backend, Labels
from gpugbm.boosting import boost
from gpugbm.forest import Forest
from gpugbm.maths.fixed_point import SMALL_DATA_ROWS
from gpugbm.objectives import MULTICLASS_LOG_LOSS
from gpugbm.params import Parameters, resolved


def _tiny_fit(backend: Backend) -> tuple[Forest, bytes]:
    """Just large enough for narrow rows. It has wide ones, missing values and two tiles too."""
    random = np.random.default_rng(0)
    table = random.standard_normal((SMALL_DATA_ROWS + 1, 33), np.float32)
    classes = (table[:, 0] > 0.5) * 1.0 + (table[:, 1] * table[:, 32] > 0)
    table[::7, 1] = np.nan
    weights = np.where(random.random(len(table)) < 0.001, 1e4, 1.0)
    with backend:
        labels = Labels(*map(backend.to_device, (classes, weights, np.empty(0, np.int32))))
        data = bin_table(backend, table, labels, 255, 0)
        parameters = resolved(Parameters(n_estimators=2, max_depth=3, subsample=0.9))
        forest = boost(backend, data, MULTICLASS_LOG_LOSS, parameters)
        scores = Predictor(backend, forest, table[:1000]).scores()
        return forest, backend.to_host(scores).tobytes()


def backends_agree(first: Backend, second: Backend) -> bool:
    return _tiny_fit(first) == _tiny_fit(second)
