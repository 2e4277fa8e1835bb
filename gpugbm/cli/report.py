"""What `gpugbm train` says of its model: the columns, the recipe and a held-out score."""

import numpy as np
from sklearn.base import clone

from gpugbm.backends.cpu import CpuBackend
from gpugbm.cli.examples import Examples
from gpugbm.cli.scores import metrics_table, raw_scores
from gpugbm.cli.text import listed, table
from gpugbm.estimators import GBMClassifier, GBMRegressor
from gpugbm.fitting.folds import Rows, assign_folds
from gpugbm.params import holdout_share, seed_of
from gpugbm.tables.columns import NUMBERS, TEXT


def columns_report(model: GBMRegressor | GBMClassifier) -> str:
    by_kind: dict[str, list[str]] = {}
    for index, name in enumerate(model.schema_.names or []):
        encoding = model.schema_.encodings.get(index)
        by_kind.setdefault(encoding.kind if encoding else NUMBERS, []).append(name)
    return "\n".join(
        f"  {'categories' if kind == TEXT else kind}: {listed(names, 8 if kind == NUMBERS else 30)}"
        for kind, names in by_kind.items()
    )


def recipe_report(model: GBMRegressor | GBMClassifier) -> str:
    """A column for each setting that the model blends."""

    def cell(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    recipe = model.recipe_
    names = dict.fromkeys(name for part in recipe for name in part)
    header = ["setting", *(f"part {number + 1}" for number in range(len(recipe)))]
    rows = ([name, *(cell(part.get(name, "")) for part in recipe)] for name in names)
    return table([header if len(recipe) > 1 else ["setting", "value"], *rows])


def _held_out(model: GBMRegressor | GBMClassifier, examples: Examples) -> np.ndarray:
    def numbered(values: np.ndarray) -> np.ndarray:
        return np.unique(values, return_inverse=True)[1]

    rows = Rows(
        len(examples.targets),
        numbered(examples.targets) if isinstance(model, GBMClassifier) else None,
        None if examples.groups is None else numbered(examples.groups),
        model.holdout == "last",
        seed_of(model),
    )
    return assign_folds(CpuBackend(1, 0), rows, holdout_share(model)) == 0


def _score_by_second_fit(model: GBMRegressor | GBMClassifier, examples: Examples) -> str:
    if examples.weights is not None:
        examples = examples.where(examples.weights > 0)
    held_out = _held_out(model, examples)
    if not held_out.any():
        raise ValueError("there are too few rows")
    rest, judged = examples.where(~held_out), examples.where(held_out)
    second = clone(model).fit(
        rest.features, rest.targets, rest.weights, groups=rest.groups, offset=rest.offsets
    )
    targets = judged.targets
    if isinstance(second, GBMClassifier):
        if unseen := sorted(set(targets) - set(second.classes_)):
            raise ValueError(f"every row of class {listed(unseen)} falls in the holdout")
        targets = np.searchsorted(second.classes_, targets)
    scores = raw_scores(second, judged.features, judged.offsets)
    return (
        f"Held-out score, on {len(targets):,} rows, of a second model fitted to the others:\n"
        + metrics_table(second, scores, targets, judged.weights, model.eval_metric)
    )


def score_report(model: GBMRegressor | GBMClassifier, examples: Examples) -> str:
    try:
        if (kept := model.out_of_sample_) is None:
            return _score_by_second_fit(model, examples)
        weights = None if examples.weights is None else examples.weights[kept.rows]
        return (
            f"Held-out score, on {len(kept.rows):,} rows, each predicted by trees that did not "
            "train on it.\nThese rows also chose the settings, so it may flatter a little:\n"
            + metrics_table(model, kept.scores, kept.targets, weights, model.eval_metric)
        )
    except ValueError as error:
        return f"No held-out score: {error}"
