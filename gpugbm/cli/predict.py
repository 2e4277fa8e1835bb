"""`gpugbm predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpugbm.cli import options
from gpugbm.cli.roles import Offset, Roles
from gpugbm.cli.signatures import with_options
from gpugbm.cli.tasks import Task, has_classes, task_of
from gpugbm.estimators.persistence import Estimator

_NAMES_BY_OBJECTIVE = {
    "normal": ["mean", "standard_deviation"],
    "cox": ["hazard_ratio"],
    "aft": ["predicted_time"],
}


def _output_names(model: Estimator, probabilities: bool) -> list[str]:
    if model.n_targets_ > 1:
        labels: Any = Roles().or_remembered(model).target or range(model.n_targets_)
        names = [f"prediction_{label}" for label in labels]
    elif has_classes(model):
        labels, names = model.classes_, ["prediction"]
    elif model.objective_ == "quantile" and model.forest_.n_outputs > 1:
        return [f"quantile_{level}" for level in model.objective_settings_["quantile"]]
    else:
        return _NAMES_BY_OBJECTIVE.get(model.objective_, ["prediction"])
    return names + [f"probability_{label}" for label in labels if probabilities]


def _outputs(model: Estimator, features: Any, offsets: Any, probabilities: bool) -> list[Any]:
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
    estimator = options.model_for_prediction(model, values)
    if probabilities and (task := task_of(estimator)) != Task.classification:
        raise options.wrong_option("probabilities", f"{model} is a {task} model")
    added, wanted = _output_names(estimator, probabilities), estimator.schema_.names or []
    with written.open(data, wanted) as file, open_output(out, verbatim) as write:
        kept = file.own_names(keep, "--keep")
        if clashes := set(kept) & set(added):
            raise options.wrong_option("keep", f"the output has its own {min(clashes)!r}")
        roles = Roles(offset=offset).or_remembered(estimator, "offset").located(file)
        for features, others, _ in model_batches(estimator, file, written.spelling, roles, kept):
            offsets = others.offsets(roles.offset) if roles.offset else None
            results = map(pa.array, _outputs(estimator, features, offsets, probabilities))
            write(pa.table([*(others.raw[name] for name in kept), *results], kept + added))
