"""What `gpugbm train` says of its model: the columns, the recipe and a held-out score."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpugbm.backends.cpu import CpuBackend
from gpugbm.cli.conforming import model_kinds
from gpugbm.cli.examples import Examples
from gpugbm.cli.scores import metrics_table
from gpugbm.cli.tasks import has_classes
from gpugbm.cli.text import listed, table
from gpugbm.estimators.inputs import numbered
from gpugbm.estimators.judging import raw_scores
from gpugbm.estimators.persistence import Estimator
from gpugbm.fitting.folds import Rows, assign_folds
from gpugbm.params import holdout_share, seed_of
from gpugbm.tables.columns import NUMBERS, TEXT


def _columns_report(model: Estimator, names: list[str]) -> str:
    by_kind: dict[str, list[str]] = {}
    for name, kind, _ in model_kinds(model, names):
        by_kind.setdefault(kind, []).append(name)
    return "\n".join(
        f"  {'categories' if kind == TEXT else kind}: {listed(names, 8 if kind == NUMBERS else 30)}"
        for kind, names in by_kind.items()
    )


def recipe_report(model: Estimator) -> str:
    """A column for each setting that the model blends."""

    def cell(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    recipe = model.recipe_
    names = dict.fromkeys(name for part in recipe for name in part)
    header = ["setting", *(f"part {number + 1}" for number in range(len(recipe)))]
    rows = ([name, *(cell(part.get(name, "")) for part in recipe)] for name in names)
    return table([header if len(recipe) > 1 else ["setting", "value"], *rows])


def fit_report(model: Estimator, examples: Examples, earlier: str | None) -> str:
    """`earlier` describes the rounds that the fit added to."""
    lines = [f"Classes: {listed(model.classes_.tolist())}"] if has_classes(model) else []
    lines += [
        f"Fitted to {len(examples.rows):,} rows on {model.device_}, with these columns:",
        _columns_report(model, examples.features.names),
        f"\nAdded to {earlier}:" if earlier else "",
        recipe_report(model),
    ]
    return "\n".join(lines)


def _held_out(model: Estimator, examples: Examples) -> np.ndarray:
    backend, every_row = CpuBackend(1, 0), np.empty(0, np.int32)
    groups = examples.qid if examples.groups is None else examples.groups
    rows = Rows(
        len(examples.targets),
        numbered(backend, examples.targets, every_row, "y") if has_classes(model) else None,
        None if groups is None else numbered(backend, groups, every_row, "groups"),
        model.holdout == "last",
        seed_of(model),
    )
    return assign_folds(backend, rows, holdout_share(model)) == 0


def _score_by_second_fit(model: Estimator, examples: Examples, checkpoint: Path | None) -> str:
    if examples.weights is not None:
        examples = examples.where(examples.weights > 0)
    held_out = _held_out(model, examples)
    if not held_out.any():
        raise ValueError("there are too few rows")
    rest, judged = examples.where(~held_out), examples.where(held_out)
    second: Any = replace(model).fit(rest.dataset(), checkpoint=checkpoint)
    if has_classes(model) and (unseen := sorted(set(judged.targets) - set(second.classes_))):
        raise ValueError(f"every row of class {listed(unseen)} falls in the holdout")
    scores = [raw_scores(second, features) for features, *_ in judged.batches()]
    judged = judged._replace(features=np.concatenate(scores))
    return (
        f"Held-out score, on {len(judged.rows):,} rows, of a second model fitted to the others:\n"
        + metrics_table(second, judged, model.eval_metric)
    )


def score_report(
    model: Estimator, examples: Examples, is_continued: bool, checkpoint: Path | None
) -> str:
    if is_continued:
        return "No held-out score: --init-model may have trained on these rows. Use `evaluate`."
    try:
        if (kept := model.out_of_sample_) is None:
            return _score_by_second_fit(model, examples, checkpoint)
        # Those scores include the offsets.
        judged = examples.take(kept.rows)._replace(features=kept.scores, offsets=None)
        return (
            f"Held-out score, on {len(kept.rows):,} rows, each predicted by trees that did not "
            "train on it.\nThese rows also chose the settings, so it may flatter a little:\n"
            + metrics_table(model, judged, model.eval_metric)
        )
    except ValueError as error:
        return f"No held-out score: {error}"
