"""What a mutant is put through. A ValueError is a refusal; any other ending is a fault."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.fuzz.originals import N_ROWS, Original, continuer
from gpugbm import load
from gpugbm.cli.roles import Roles, file_settings
from gpugbm.cli.summary import recipe_report
from gpugbm.forest import LEAF

MOST_COLUMNS = 10**5  # beyond it, a row or a list of importances is itself a huge allocation


class Trial(NamedTuple):
    model: Any
    X: Any
    original: Original


def _predict(trial: Trial) -> None:
    """The three ways of predicting must agree: a stray read seldom crashes."""
    model, X = trial[:2]
    model.predict(X[:2]).tolist()
    predict = getattr(model, "predict_proba", model.predict)
    whole = predict(X)
    for count in (1, 20):
        assert np.array_equal(predict(X[:count]), whole[:count], equal_nan=True), "ways differ"


def _apply(trial: Trial) -> None:
    forest = trial.model.forest_
    nodes = trial.model.apply(trial.X).reshape(N_ROWS, -1) + forest.tree_starts[:-1]
    assert (nodes < forest.tree_starts[1:]).all() and (forest.left[nodes] == LEAF).all()


def _describe(trial: Trial) -> None:
    model = trial.model
    model.importances(), model.trees_to_dataframe(), recipe_report(model), model._output_names()
    Roles().or_remembered(model).names, [*file_settings(model).get("missing", [])]
    [min(values, default=0) for one in model.evals_result_.values() for values in one.values()]
    if model.out_of_sample_ is not None:
        model.out_of_sample_.residuals[:1]


def _explain(trial: Trial) -> None:
    trial.model.shap_values(trial.X[:2])
    if trial.model.n_features_in_ < 100:
        trial.model.shap_interaction_values(trial.X[:1])


def _intervals(trial: Trial) -> None:
    if hasattr(trial.model, "predict_interval"):
        trial.model.predict_interval(trial.X, 0.5)


USES: list[Callable[[Trial], Any]] = [
    _predict,
    _apply,
    lambda trial: list(islice(trial.model.staged_predict(trial.X), 3)),
    _describe,
    _explain,
    _intervals,
    lambda trial: continuer(trial.original).fit(
        trial.X, **trial.original.labels, init_model=trial.model
    ),
]


def _rows_for(model: Any, X: Any) -> Any:
    """With zeros for the columns that a mutant has gained."""
    gained = model.n_features_in_ - X.shape[1]
    return np.pad(X, ((0, 0), (0, gained))) if isinstance(X, np.ndarray) and gained > 0 else X


def loads(path: Path, original: Original) -> bool:
    """Whether it does. If so, it is also saved again and used."""
    try:
        model = load(path)
    except ValueError as error:
        assert str(path) in str(error), "the error does not name the file"
        return False
    model.save(path)
    assert load(path).forest_ == model.forest_
    if model.n_features_in_ <= MOST_COLUMNS:
        trial = Trial(model, _rows_for(model, original.X), original)
        for use in USES:
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                use(trial)
    return True
