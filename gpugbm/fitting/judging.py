"""How held-out rows are judged. In the default fit, no handful of them may decide.

One outlier, or one huge weight, would otherwise stop every trial at its first round.
"""

from gpugbm.backends.protocol import Backend
from gpugbm.compiler.arguments import Array
from gpugbm.fitting.preparation import Task
from gpugbm.maths.fixed_point import exact_sum
from gpugbm.metrics import Metric, Scored, metrics_named
from gpugbm.metrics.metric import Measure
from gpugbm.metrics.pointwise import row_losses
from gpugbm.objectives import Objective
from gpugbm.params import CUSTOM

HANDFUL = 5
ROWS_PER_EXCEPTION = 20
LARGEST_SHARE = 0.05  # of what all the others add up to


def _tamed(backend: Backend, values: Array) -> Array:
    """The largest few values cut to a share of the rest, but not to below any of those."""
    n_others = len(values) - min(HANDFUL, len(values) // ROWS_PER_EXCEPTION)
    if float(values.max()) * (HANDFUL + 1 / LARGEST_SHARE) <= abs(exact_sum(values)):
        return values
    others = backend.xp.sort(values)[:n_others]
    return backend.xp.minimum(
        values, max(float(others[-1]), LARGEST_SHARE * abs(exact_sum(others)))
    )


def _equal_says(backend: Backend, objective: Objective, rows: Scored) -> list[float]:
    """Each target's loss counts against its best constant's, so that its unit does not matter."""
    alone = objective._replace(n_targets=1)
    scores = backend.xp.empty_like(rows.scores[:1])
    shares = []
    for targets in objective.separate_targets(rows.targets):
        if targets.min() == targets.max():
            shares.append(0.0)
            continue
        scores.fill(objective.start(targets, rows.weights)[0])
        shares.append(
            1 / max(steady_loss(backend, alone, Scored(scores, targets, rows.weights))(), 1e-300)
        )
    return shares


def steady_loss(backend: Backend, objective: Objective, rows: Scored) -> Measure:
    """The objective's total loss. A class's few rows are no outliers, so only weights are cut."""
    if rows.weights is not None:
        rows = rows._replace(weights=_tamed(backend, rows.weights))
    if objective.name == "log_loss":
        unchanged = row_losses(objective.loss, backend, objective, rows)
        return lambda: exact_sum(unchanged())
    shares = _equal_says(backend, objective, rows) if objective.n_targets > 1 else None
    losses = row_losses(objective.loss, backend, objective, rows, shares)
    return lambda: exact_sum(_tamed(backend, losses()))


def chosen_metrics(task: Task, is_judged: bool) -> list[Metric]:
    if is_judged and task.objective.name == CUSTOM and task.parameters.eval_metric is None:
        raise ValueError(
            "a custom objective has no loss to judge rows by: give eval_metric, or else "
            "n_estimators with no eval_set or early stopping"
        )
    return metrics_named(task.parameters.eval_metric, task.objective)
