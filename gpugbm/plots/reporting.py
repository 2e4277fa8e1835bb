"""Which pictures a model's report has, and the words beside them."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpugbm.estimators.base import GBMEstimator
from gpugbm.estimators.dataset import training_set
from gpugbm.estimators.judging import metric_values, scored
from gpugbm.metrics import Scored
from gpugbm.plots import accuracy, effects, trees
from gpugbm.plots.canvas import WIDTH, height_for
from gpugbm.plots.page import Report, picture, section
from gpugbm.plots.sample import Sample, explained, largest

MOST_PICTURES = 4  # in a section


def _part(shown: int, count: int, things: str) -> str:
    return f" Shown: {shown:,} of {count:,} {things}." * (count > shown)


def _width(n_pictures: int) -> float:
    return WIDTH * (1.5 if n_pictures == 1 else 1)


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _errors(model: GBMEstimator, rows: Scored) -> Iterator[str]:
    if is_classifier(model):
        note = "On the dashed line, probabilities match what happened. Larger dots hold more rows."
        note += _part(accuracy.MOST_CURVES, model.forest_.n_outputs, "classes, the commonest")
        draw = partial(accuracy.draw_calibration, model, rows, None)
        yield section("Calibration", note, [picture("Calibration", draw, _width(1))])
    elif accuracy.has_residuals(model):
        note = "Above the dashed line, the prediction was too low."
        note += _part(accuracy.MOST_POINTS, len(rows.targets), "rows")
        note += _part(MOST_PICTURES, model.n_targets_, "targets")
        draw = partial(accuracy.draw_residuals, model, rows)
        pictures = [
            picture("Residuals", partial(draw, target), _width(model.n_targets_))
            for target in range(min(model.n_targets_, MOST_PICTURES))
        ]
        yield section("Residuals", note, pictures)


def _curves(model: GBMEstimator) -> str:
    metrics, draw = accuracy.recorded_metrics(model), partial(accuracy.learning_curves, model)
    pictures = [
        picture(f"{metric} by round", partial(draw, metric), _width(len(metrics)))
        for metric in metrics
    ]
    note = "Recorded in training. A default fit records its leading trial, not the final model."
    return section(
        "Learning curves", note if pictures else "None: the fit had no eval_set.", pictures
    )


def _effects(model: GBMEstimator, sample: Sample) -> Iterator[str]:
    names = model.schema_.column_names()
    outputs = model._output_names()
    strengths = sample.strengths()
    height = height_for(min(len(names), effects.TOP))
    note = "How much each column's splits lowered the loss (gain), and how many it has (count)."
    pictures = [
        picture(f"Importance by {by}", partial(effects.importance, model, by), WIDTH, height)
        for by in ("gain", "count")
    ]
    yield section("Importance", note + _part(effects.TOP, len(names), "columns"), pictures)

    note = (
        f"How far each column moves the raw score, with a dot for each of {len(sample.shap):,} "
        "rows. Categories and missing values are grey."
    ) + _part(MOST_PICTURES, len(outputs), "outputs, those that move most")
    pictures = []
    for output in np.sort(largest(strengths.sum(axis=0), MOST_PICTURES)):
        draw = partial(effects.draw_summary, model, sample, output, effects.TOP)
        pictures.append(
            picture(f"SHAP values for {outputs[output]}", draw, _width(len(outputs)), height)
        )
    yield section("SHAP summary", note, pictures)

    pictures = [
        picture(
            f"SHAP values against {names[column]}",
            partial(effects.draw_dependence, model, sample, column, strengths[column].argmax()),
        )
        for column in largest(strengths.sum(axis=1), MOST_PICTURES)
        if strengths[column].any()
    ]
    note = "The strongest columns' effects by value. Vertical spread comes from interactions."
    yield section("SHAP dependence", note, pictures)


def _first_tree(model: GBMEstimator) -> str:
    forest = model.forest_
    score = f" of {model._output_names()[0]}" * (forest.round_trees > 1)
    note = f"Up to {trees.DEPTH} levels of it. A leaf shows what it adds to the raw score{score}."
    size = trees.tree_size(model, 0, trees.DEPTH)
    return section("First tree", note, [picture("Tree 0", partial(trees.tree, model), *size)])


def assemble(
    model: GBMEstimator, rows: Scored, X: Any, metrics: Sequence[str] | None, title: str | None
) -> Report:
    """X is only explained, so it may be a sample already."""
    values, forest = metric_values(model, rows, metrics), model.forest_
    row = "row" if rows.weights is None else "weighted row"
    about = (
        f"{type(model).__name__}, objective {model.objective_}: "
        f"{_counted(forest.n_trees, 'tree')} on {_counted(model.schema_.n_columns, 'column')}. "
        f"Metrics are of {_counted(len(rows.targets), row)}."
    )
    sections = [*_errors(model, rows), _curves(model)]
    if len(forest.left) > forest.n_trees:
        sections += [*_effects(model, explained(model, X)), _first_tree(model)]
    else:
        sections.append(section("Importance", "No tree has a split, so no column has an effect."))
    return Report(title or "Model report", about, values, sections)


def report(
    model: GBMEstimator,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    qid: Any = None,
    metrics: Sequence[str] | None = None,
    title: str | None = None,
) -> Report:
    """Metrics and pictures of a model on rows with true values, best ones it did not train on."""
    data = training_set(X, y=y, sample_weight=sample_weight, offset=offset, qid=qid)
    return assemble(model, scored(model, data), data, metrics, title)
