"""Saving and loading fitted estimators. docs/model-files.md says what a file holds."""

from dataclasses import fields
from os import PathLike
from typing import Any

import numpy as np

from gpugbm.estimators.classifier import Classifier
from gpugbm.estimators.model import FittedModel
from gpugbm.estimators.ranker import Ranker
from gpugbm.estimators.regressor import Regressor
from gpugbm.formats.attributes import OPTIONAL, REQUIRED, attributes_from, out_of_sample_from
from gpugbm.formats.calibration import calibration_from, calibration_record
from gpugbm.formats.container import ModelFileError, blaming, read_entries, write_entries
from gpugbm.formats.records import forest_from, forest_record, require, schema_from, schema_record
from gpugbm.params import CUSTOM, SURVIVAL_OBJECTIVES, check_parameters

Estimator = Regressor | Classifier | Ranker
Kinds = tuple[type[Regressor], type[Classifier], type[Ranker]]

_NAMES = "GBMRegressor", "GBMClassifier", "GBMRanker"
_MODELS: Kinds = Regressor, Classifier, Ranker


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
    name, kind = next(
        one for one in zip(_NAMES, _MODELS, strict=True) if isinstance(estimator, one[1])
    )
    held_out = estimator.out_of_sample_
    entries = {
        "estimator": name,
        "parameters": {
            parameter.name: _storable(getattr(estimator, parameter.name))
            for parameter in fields(kind)
        }
        | ({"objective": CUSTOM} if callable(estimator.objective) else {}),
        "schema_": schema_record(estimator.schema_),
        "forest_": forest_record(estimator.forest_),
        "out_of_sample_": None if held_out is None else held_out._asdict(),
    }
    if (calibration := vars(estimator).get("calibration_")) is not None:
        entries["calibration_"] = calibration_record(calibration)
    present = (name for name in REQUIRED | OPTIONAL if hasattr(estimator, name))
    write_entries(path, entries | {name: getattr(estimator, name) for name in present})


def _unfitted(entries: dict[str, Any], path: str | PathLike[str], kinds: Kinds) -> Estimator:
    """A parameter that the file lacks takes its default. An unknown one might change results."""
    kind: Any = dict(zip(_NAMES, kinds, strict=True)).get(entries["estimator"])
    if kind is None:
        unknown = [entries["estimator"]]
    elif not (unknown := sorted(entries["parameters"].keys() - {one.name for one in fields(kind)})):
        return kind(**entries["parameters"])
    raise ModelFileError(
        f"{path} uses {unknown[0]}, which this release lacks: upgrade to a newer gpugbm"
    )


def _check_classes(estimator: Estimator) -> None:
    classes, n_targets = vars(estimator).get("classes_"), estimator.n_targets_
    if isinstance(estimator, Classifier):
        require(classes is not None and len(classes) > 1, "it has fewer than two classes")
        require(n_targets in (1, len(estimator.classes_)), "its classes are not its targets")
    else:
        require(classes is None, "it has classes, but is not a classifier")


def _check_outputs(estimator: Estimator) -> None:
    objective, n_targets = estimator.objective_, estimator.n_targets_
    check_parameters(type(estimator)(objective=objective, **estimator.objective_settings_))
    _check_classes(estimator)
    n_outputs = estimator.forest_.n_outputs
    require(
        n_outputs == estimator._n_outputs()
        and n_targets in (1, n_outputs)
        and (n_outputs == 1 or objective not in SURVIVAL_OBJECTIVES),
        "the forest has the wrong number of outputs",
    )


def _restored(entries: dict[str, Any], path: str | PathLike[str], kinds: Kinds) -> Estimator:
    estimator = _unfitted(entries, path, kinds)
    check_parameters(estimator)
    estimator.schema_ = schema_from(entries["schema_"])
    estimator.forest_ = forest_from(entries["forest_"], estimator.schema_)
    estimator.n_features_in_ = estimator.schema_.n_columns
    estimator.__dict__.update({"objective_settings_": {}} | attributes_from(entries))
    _check_outputs(estimator)
    held_out, n_outputs = entries["out_of_sample_"], estimator.forest_.n_outputs
    estimator.out_of_sample_ = None if held_out is None else out_of_sample_from(held_out, n_outputs)
    if isinstance(estimator, Regressor):
        record, model = entries.get("calibration_"), (estimator.schema_, estimator.forest_)
        estimator.calibration_ = (
            None if record is None else calibration_from(record, *model, estimator.n_targets_)
        )
    return estimator


def load_as(path: str | PathLike[str], kinds: Kinds = _MODELS) -> Any:
    """The model in a file, as the one of `kinds` that suits it."""
    with blaming(path):
        entries = read_entries(path)
        require("checkpoint" not in entries, "it is a checkpoint, for the fit that wrote it")
        return _restored(entries, path, kinds)
