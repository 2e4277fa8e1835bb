"""Saving and loading fitted estimators. docs/model-files.md says what a file holds."""

from dataclasses import fields
from os import PathLike
from typing import Any

import numpy as np

from gpugbm.estimators.classifier import GBMClassifier
from gpugbm.estimators.model import FittedModel
from gpugbm.estimators.ranker import GBMRanker
from gpugbm.estimators.regressor import GBMRegressor
from gpugbm.fitting.outcome import OutOfSample
from gpugbm.formats.calibration import calibration_from, calibration_record
from gpugbm.formats.container import ModelFileError, read_entries, reading, write_entries
from gpugbm.formats.records import forest_from, forest_record, require, schema_from, schema_record
from gpugbm.params import CUSTOM, check_parameters

Estimator = GBMRegressor | GBMClassifier | GBMRanker

_ESTIMATORS: dict[str, type[Estimator]] = {
    "GBMRegressor": GBMRegressor,
    "GBMClassifier": GBMClassifier,
    "GBMRanker": GBMRanker,
}

# Fitted attributes that are stored as they are. Not every model has the optional ones.
_REQUIRED = ("objective_", "device_", "recipe_", "evals_result_", "best_iteration_")
_OPTIONAL = (
    "classes_",
    "feature_names_in_",
    "file_settings_",
    "objective_settings_",
    "n_targets_",
    "target_names_",
)


def _storable(value: Any) -> Any:
    """A parameter without its code and random generators, which only matter during a fit."""
    if callable(value) or isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple):
        if any(isinstance(item, set) for item in value):
            return [sorted(group, key=str) for group in value]
        names = [item for item in value if not callable(item)]
        return value if len(names) == len(value) else names or None
    return value if isinstance(value, np.ndarray) or np.ndim(value) == 0 else list(value)


def save(estimator: FittedModel, path: str | PathLike[str]) -> None:
    check_parameters(estimator)
    kind = next(name for name, kind in _ESTIMATORS.items() if isinstance(estimator, kind))
    held_out = estimator.out_of_sample_
    entries = {
        "estimator": kind,
        "parameters": {
            parameter.name: _storable(getattr(estimator, parameter.name))
            for parameter in fields(_ESTIMATORS[kind])
        }
        | ({"objective": CUSTOM} if callable(estimator.objective) else {}),
        "schema_": schema_record(estimator.schema_),
        "forest_": forest_record(estimator.forest_),
        "out_of_sample_": None if held_out is None else held_out._asdict(),
    }
    if (calibration := vars(estimator).get("calibration_")) is not None:
        entries["calibration_"] = calibration_record(calibration)
    present = (name for name in _REQUIRED + _OPTIONAL if hasattr(estimator, name))
    write_entries(path, entries | {name: getattr(estimator, name) for name in present})


def _unfitted(entries: dict[str, Any], path: str | PathLike[str]) -> Estimator:
    """A parameter that the file lacks takes its default. An unknown one might change results."""
    kind = _ESTIMATORS.get(entries["estimator"])
    if kind is None:
        unknown = [entries["estimator"]]
    elif not (unknown := sorted(entries["parameters"].keys() - {one.name for one in fields(kind)})):
        return kind(**entries["parameters"])
    raise ModelFileError(
        f"{path} uses {unknown[0]}, which this release lacks: upgrade to a newer gpugbm"
    )


def _check_outputs(estimator: Estimator) -> None:
    n_targets = estimator.n_targets_
    require(type(n_targets) is int and n_targets > 0, "its number of targets is not a count")
    check_parameters(
        type(estimator)(objective=estimator.objective_, **estimator.objective_settings_)
    )
    if isinstance(estimator, GBMClassifier):
        classes = estimator.classes_
        require(classes.ndim == 1 and len(classes) > 1, "it has fewer than two classes")
    n_outputs = estimator.forest_.n_outputs
    require(
        n_outputs == estimator._n_outputs() and n_targets in (1, n_outputs),
        "the forest has the wrong number of outputs",
    )


def _restored(entries: dict[str, Any], path: str | PathLike[str]) -> Estimator:
    estimator = _unfitted(entries, path)
    check_parameters(estimator)
    estimator.schema_ = schema_from(entries["schema_"])
    estimator.forest_ = forest_from(entries["forest_"], estimator.schema_)
    estimator.n_features_in_ = estimator.schema_.n_columns
    held_out = entries["out_of_sample_"]
    estimator.out_of_sample_ = None if held_out is None else OutOfSample(**held_out)
    estimator.objective_settings_ = {}
    for name in (*_REQUIRED, *filter(entries.__contains__, _OPTIONAL)):
        setattr(estimator, name, entries[name])
    _check_outputs(estimator)
    if isinstance(estimator, GBMRegressor):
        record, model = entries.get("calibration_"), (estimator.schema_, estimator.forest_)
        estimator.calibration_ = (
            None if record is None else calibration_from(record, *model, estimator.n_targets_)
        )
    return estimator


def load(path: str | PathLike[str]) -> Estimator:
    """The estimator that `save` wrote. No code in the file is run.

    A file that is cut, damaged, foreign or from a newer release raises ValueError.
    """
    with reading(path, "model"):
        entries = read_entries(path)
        require(
            "checkpoint" not in entries, "it is a checkpoint, so give it to the fit that wrote it"
        )
        return _restored(entries, path)
