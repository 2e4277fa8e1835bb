"""What a fit reports besides its forest."""

from typing import Any, NamedTuple

import numpy as np

from gpugbm.backends.protocol import Binned, Labels
from gpugbm.fitting.runs import History, Problem, Run, held_out_rows
from gpugbm.forest import Forest
from gpugbm.metrics import Scored
from gpugbm.metrics.metric import central_predictions
from gpugbm.objectives.objective import QUERIES
from gpugbm.params import Parameters, tunables

MOST_KEPT_SCORES = 2**15


class Outcome(NamedTuple):
    forest: Forest
    history: History
    recipe: list[dict[str, Any]]
    judged: Scored | None  # the held-out rows, scored by models that did not train on them


class OutOfSample(NamedTuple):
    """Some training rows, as predicted by the models that held them out."""

    rows: np.ndarray  # positions in X
    scores: np.ndarray  # raw, (rows, outputs)
    targets: np.ndarray  # y, a position in `classes_`, (relevance, query) or the bounds of a time
    weights: np.ndarray
    predictions: np.ndarray | None = None  # a regressor's central ones, if not its first scores

    @property
    def residuals(self) -> np.ndarray:
        """A regressor's errors."""
        predictions = self.scores[:, 0] if self.predictions is None else self.predictions
        if predictions.shape != self.targets.shape:
            raise ValueError("ranks and censored times have no residuals")
        return self.targets - predictions


def describe(
    parameters: Parameters, result: Run, share: float, n_models: int = 1
) -> dict[str, Any]:
    """One entry of `recipe_`."""
    settings = {name: np.asarray(value).item() for name, value in tunables(parameters).items()}
    return settings | {"n_estimators": result.forest.n_rounds, "share": share, "models": n_models}


def out_of_sample(
    problem: Problem, data: Binned, labels: Labels, judged: Scored | None
) -> OutOfSample | None:
    if judged is None or data.folds is None:
        return None
    backend = problem.backend
    objective = problem.objective
    n_outputs, n_rows = judged.scores.shape
    count = min(n_rows, max(MOST_KEPT_SCORES // n_outputs, 1))
    some = backend.xp.arange(count) * n_rows // count
    if objective.labels == QUERIES:  # whole ones
        some = backend.xp.argsort(judged.targets[:, 1], kind="stable")[:count]
    rows = held_out_rows(backend, data)[some]
    weights = backend.xp.ones(count, np.float64) if judged.weights is None else judged.weights[some]
    rows = labels.kept_rows[rows].astype(np.int64) if len(labels.kept_rows) else rows
    arrays = [rows, judged.scores.T[some], judged.targets[some], weights]
    if objective.n_targets > 1 or (objective.link is not None and not objective.classifies):
        arrays.append(central_predictions(backend, objective, arrays[1].T))
    return OutOfSample(*(np.ascontiguousarray(backend.to_host(array)) for array in arrays))
