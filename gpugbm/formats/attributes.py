"""The forms of the fitted attributes that a file stores as they are."""

import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpugbm.fitting.outcome import OutOfSample
from gpugbm.formats.records import require
from gpugbm.params.objectives import OBJECTIVE_OF

Form = Callable[[Any], Any]


def _of_type(kind: Any) -> Form:
    return lambda value: isinstance(value, kind)


def _list_of(form: Form) -> Form:
    return lambda value: isinstance(value, list | tuple) and all(map(form, value))


def _dict_of(form: Form) -> Form:
    return lambda value: isinstance(value, dict) and all(map(form, value.values()))


def _is_single(value: Any) -> bool:
    return not isinstance(value, list | tuple | dict | np.ndarray)


def _is_labels(value: Any) -> bool:
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1
    return is_vector and (value.dtype != object or all(map(_is_label, value)))


def _is_label(value: Any) -> bool:
    return _is_single(value) or (isinstance(value, tuple) and all(map(_is_label, value)))


_is_text, _is_optional_text = _of_type(str), _of_type(str | None)
_is_texts, _is_numbers = _list_of(_is_text), _list_of(_of_type(Real))
_FILE_SETTINGS: dict[str, Form] = {
    "target": lambda target: _is_optional_text(target) or _is_texts(target),
    "missing": _is_texts,
    "date_formats": _dict_of(_is_texts),
}


def _is_file_settings(value: Any) -> bool:
    return isinstance(value, dict) and all(
        _FILE_SETTINGS.get(name, _is_optional_text)(setting) for name, setting in value.items()
    )


def _is_objective_settings(value: Any) -> bool:
    is_plain = _dict_of(lambda setting: _is_single(setting) or _is_numbers(setting))
    return is_plain(value) and value.keys() <= OBJECTIVE_OF.keys()


REQUIRED: dict[str, Form] = {
    "objective_": _is_text,
    "device_": lambda name: _is_text(name) and re.fullmatch(r"cpu|cuda(:[0-9]+)?", name),
    "recipe_": _list_of(lambda part: _dict_of(_is_single)(part) and _is_texts(list(part))),
    "evals_result_": _dict_of(_dict_of(_is_numbers)),
    "best_iteration_": _of_type(Integral),
}
OPTIONAL: dict[str, Form] = {
    "classes_": _is_labels,
    "feature_names_in_": lambda names: _is_labels(names) or _is_texts(names),
    "file_settings_": _is_file_settings,
    "objective_settings_": _is_objective_settings,
    "n_targets_": lambda count: type(count) is int and count > 0,
    "target_names_": _is_texts,
}


def attributes_from(entries: dict[str, Any]) -> dict[str, Any]:
    forms = REQUIRED | {name: form for name, form in OPTIONAL.items() if name in entries}
    for name, form in forms.items():
        require(form(entries[name]), f"its {name} has the wrong form")
    return {name: entries[name] for name in forms}


def out_of_sample_from(record: dict[str, Any], n_outputs: int) -> OutOfSample:
    held = OutOfSample(**record)
    arrays: Any = held[:-1] if held.predictions is None else held
    require(
        all(isinstance(one, np.ndarray) and one.dtype.kind in "iuf" and one.size for one in arrays)
        and all(one.ndim in (1, 2) and len(one) == len(held.rows) for one in arrays)
        and held.rows.ndim == held.weights.ndim == 1
        and held.scores.shape[1:] == (n_outputs,),
        "the arrays of its out_of_sample_ do not match",
    )
    return held
