"""`gpugbm predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpugbm.cli import options
from gpugbm.cli.roles import Offset, Roles
from gpugbm.cli.signatures import with_options
from gpugbm.cli.tasks import Task, has_classes, task_of
from gpugbm.estimators.persistence import Estimator
from gpugbm.estimators.regressor import Regressor
from gpugbm.params import SURVIVAL_OBJECTIVES

_NAMES_BY_OBJECTIVE = {
    "normal": ["mean", "standard_deviation"],
    "cox": ["hazard_ratio"],
    "aft": ["predicted_time"],
}


HOW_TO_CALIBRATE = (
    "train on 20 rows or more without --n-estimators, or call calibrate on new rows in Python"
)


def lacks_calibration(model: Estimator) -> bool:
    """Whether it could have intervals, and has none."""
    return (
        isinstance(model, Regressor)
        and model.objective_ not in SURVIVAL_OBJECTIVES
        and model.calibration_ is None
    )


def _target_labels(model: Estimator) -> Any:
    return Roles().or_remembered(model).target or range(model.n_targets_)


def _bound_names(model: Estimator, path: Path, coverage: float | None) -> list[str]:
    """Refuses what `predict_interval` would, before any output."""
    if coverage is None:
        return []
    if not isinstance(model, Regressor):
        raise options.wrong_option("interval", f"{path} is a {task_of(model)} model")
    if lacks_calibration(model):
        raise options.wrong_option("interval", f"{path} is not calibrated: {HOW_TO_CALIBRATE}")
    try:
        model._tail_ratios(coverage)
    except ValueError as error:
        raise options.wrong_option("interval", str(error)) from None
    ends = [f"_{label}" for label in _target_labels(model)] if model.n_targets_ > 1 else [""]
    return [side + end for side in ("lower", "upper") for end in ends]


def _output_names(model: Estimator, probabilities: bool) -> list[str]:
    if model.n_targets_ > 1:
        labels = _target_labels(model)
        names = [f"prediction_{label}" for label in labels]
    elif has_classes(model):
        labels, names = model.classes_, ["prediction"]
    elif model.objective_ == "quantile" and model.forest_.n_outputs > 1:
        return [f"quantile_{level}" for level in model.objective_settings_["quantile"]]
    else:
        return _NAMES_BY_OBJECTIVE.get(model.objective_, ["prediction"])
    return names + [f"probability_{label}" for label in labels if probabilities]


def _outputs(model: Any, features: Any, offsets: Any, probabilities: bool) -> list[Any]:
    if not probabilities:
        return list(model.predict(features, offsets).reshape(len(features), -1).T)
    chances = model.predict_proba(features, offsets)
    if has_classes(model):
        return [model.classes_[chances.argmax(axis=1)], *chances.T]
    return [*(chances > 0.5).astype(int).T, *chances.T]


@with_options("n_jobs", device=options.PREDICTION_DEVICE)
def predict(
    model: options.Model,
    data: options.Data,
    *,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write this .csv, .tsv, .csv.gz or .parquet file."),
    ] = None,
    keep: Annotated[
        list[str] | None, options.names_option("Columns to copy to the output.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add the probability of each class or label.")
    ] = False,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="Add bounds that hold this share of targets, like 0.9."),
    ] = None,
    verbatim: Annotated[
        bool, Option("--verbatim", help="Put no apostrophe before text that is like a formula.")
    ] = False,
    offset: Offset = None,
    written: options.FileOptions,
    values: dict[str, Any],
) -> None:
    """Write a prediction for each row, in the order of the rows."""
    import pyarrow as pa

    from gpugbm.cli.conforming import model_batches
    from gpugbm.cli.output import open_output

    out = None if out == Path("-") else out
    if out is not None:
        options.check_output(out, model, data)
    estimator: Any = options.model_for_prediction(model, values)
    if probabilities and (task := task_of(estimator)) != Task.classification:
        raise options.wrong_option("probabilities", f"{model} is a {task} model")
    added, wanted = _output_names(estimator, probabilities), estimator.schema_.names or []
    added += _bound_names(estimator, model, interval)
    with written.open(data, wanted) as file, open_output(out, verbatim) as write:
        kept = file.own_names(keep, "--keep")
        if clashes := set(kept) & set(added):
            raise options.wrong_option("keep", f"the output has its own {min(clashes)!r}")
        roles = Roles(offset=offset).or_remembered(estimator, "offset").located(file)
        for features, others, _ in model_batches(estimator, file, written.spelling, roles, kept):
            offsets = others.offsets(roles.offset) if roles.offset else None
            outputs = _outputs(estimator, features, offsets, probabilities)
            if interval is not None:
                bounds = estimator.predict_interval(features, interval, offsets)
                outputs += list(bounds.reshape(len(features), -1).T)
            results = map(pa.array, outputs)
            write(pa.table([*(others.raw[name] for name in kept), *results], kept + added))
