"""How well a model fits: learning curves, calibration and residuals."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import training_set
from gpugbm.estimators.judging import backend_for, scored
from gpugbm.metrics import Scored
from gpugbm.metrics.metric import central_predictions, predictions_of
from gpugbm.plots.canvas import BLUE, GREY, Axes, axes, label, legend, position_of, short
from gpugbm.plots.sample import chosen, largest

MOST_CURVES, MOST_BINS, MOST_POINTS = 6, 10, 5000


def recorded_metrics(model: GBMEstimator) -> list[str]:
    by_set = model.evals_result_.values()
    return list(dict.fromkeys(name for curves in by_set for name in curves if len(curves[name])))


def learning_curves(model: GBMEstimator, metric: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """A metric of `evals_result_` after each round, with a line for each set of rows."""
    check_is_fitted(model, "forest_")
    if not (metrics := recorded_metrics(model)):
        raise ValueError("the model has no learning curves: fit it with an eval_set")
    metric, ax, lines = metrics[position_of(metric, metrics, "metric")], axes(ax), []
    for curves in model.evals_result_.values():
        values = curves[metric]
        lines += ax.plot(range(1, len(values) + 1), values, marker="." if len(values) < 30 else "")
    legend(ax, lines, list(model.evals_result_))
    label(ax, "round", short(metric))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return ax


def draw_calibration(
    model: GBMEstimator, rows: Scored, output: str | int | None, ax: Axes | None
) -> Axes:
    names, n_rows = model._output_names(), len(rows.targets)
    chances = predictions_of(backend_for(model, rows), model._objective(), rows.scores)
    happened = rows.targets.reshape(n_rows, -1)
    if model.n_targets_ == 1 and len(names) > 1:
        happened = happened == np.arange(len(names))
    weights = np.ones(n_rows) if rows.weights is None else rows.weights
    outputs = np.sort(largest(happened.sum(axis=0), MOST_CURVES))
    if output is not None:
        outputs = np.array([position_of(output, names, "output")])
    ax, lines = axes(ax), []
    ax.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1)
    for one in outputs:
        chance = chances.reshape(n_rows, -1)[:, one]
        n_bins = int(np.clip(np.sqrt(happened[:, one].sum()) / 2, 3, MOST_BINS))
        bins = np.digitize(chance, np.linspace(0, chance.max(), n_bins + 1)[1:-1])
        sums = np.array([np.bincount(bins, weights * by) for by in (1, chance, happened[:, one])])
        totals, predicted, observed = sums[:, sums[0] > 0]
        points = predicted / totals, observed / totals
        lines += ax.plot(*points, linewidth=1.2)
        ax.scatter(*points, 6 + 120 * np.sqrt(totals / totals.sum()), color=lines[-1].get_color())
    legend(ax, lines, [names[one] for one in outputs])
    label(ax, "predicted probability", "observed share")
    return ax


def calibration(
    model: GBMEstimator,
    X: Any,
    y: Any = None,
    *,
    output: str | int | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a class occurs against its probability: `output`, or else the commonest six."""
    if not is_classifier(model):
        raise ValueError("calibration is for a classifier: for a regressor, use residuals")
    data = training_set(X, y=y, sample_weight=sample_weight, offset=offset)
    return draw_calibration(model, scored(model, data), output, ax)


def has_residuals(model: GBMEstimator) -> bool:
    return not is_classifier(model) and not model._objective().labels


def draw_residuals(model: GBMEstimator, rows: Scored, output: str | int, ax: Axes | None) -> Axes:
    objective, some = model._objective(), chosen(np.arange(len(rows.targets)), MOST_POINTS)
    names = model._output_names()
    if model.n_targets_ == 1:
        names = [names[objective.central_output] if len(names) > 1 else "value"]
    target = position_of(output, names, "output")
    predicted = central_predictions(backend_for(model, rows), objective, rows.scores[:, some])
    x, true = (one.reshape(len(some), -1)[:, target] for one in (predicted, rows.targets[some]))
    ax = axes(ax)
    ax.axhline(0, color=GREY, linestyle="--", linewidth=1)
    ax.scatter(x, true - x, 12, color=BLUE, alpha=0.75 if len(x) < 1000 else 0.35, linewidths=0)
    label(ax, f"predicted {short(names[target])}", "residual (true - predicted)")
    return ax


def residuals(
    model: GBMEstimator,
    X: Any,
    y: Any = None,
    *,
    output: str | int = 0,
    offset: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A regressor's errors against its predictions. `output` is one of several targets."""
    check_is_fitted(model, "forest_")
    if not has_residuals(model):
        raise ValueError("classes, ranks and censored times have no residuals")
    return draw_residuals(model, scored(model, training_set(X, y=y, offset=offset)), output, ax)
