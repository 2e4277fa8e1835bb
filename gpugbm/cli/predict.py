"""`gpugbm predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from gpugbm.cli import options
from gpugbm.estimators import GBMClassifier, GBMRegressor


def _prediction_names(estimator: GBMRegressor | GBMClassifier) -> list[str]:
    if isinstance(estimator, GBMClassifier) or estimator.forest_.n_outputs == 1:
        return ["prediction"]
    levels = estimator.objective_settings_.get("quantile")
    return [f"quantile_{level}" for level in levels] if levels else ["mean", "standard_deviation"]


@options.with_parameters("n_jobs", device=options.PREDICTION_DEVICE)
def predict(
    model: options.Model,
    data: options.Data,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write this .csv, .tsv, .csv.gz or .parquet file."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Columns to copy to the output. Repeat it, or use commas."),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add each class's probability.")
    ] = False,
    verbatim: Annotated[
        bool, Option("--verbatim", help="Put no apostrophe before text that is like a formula.")
    ] = False,
    offset: options.Offset = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    **parameters: Any,
) -> None:
    """Write a prediction for each row, in the order of the rows."""
    import pyarrow as pa

    from gpugbm.cli.cells import Spelling
    from gpugbm.cli.conforming import Kind, model_batches, offset_column
    from gpugbm.cli.datafile import open_data
    from gpugbm.cli.examples import OFFSET_PURPOSE, checked_offsets
    from gpugbm.cli.output import open_output
    from gpugbm.tables.columns import NUMBERS

    values = options.parameter_values(parameters)
    out = None if out == Path("-") else out
    if out is not None:
        options.check_output(out, model, data)
    estimator = options.model_for_prediction(model, values)
    added, offset = _prediction_names(estimator), offset_column(estimator, offset)
    if probabilities:
        if not isinstance(estimator, GBMClassifier):
            raise BadParameter(f"{model} is a regression model", param_hint="'--probabilities'")
        added += [f"probability_{label}" for label in estimator.classes_]
    spelling = Spelling(decimal and decimal.value, missing or [], date_format or [])
    wanted = estimator.schema_.names or []
    with open_data(data, separator, encoding, wanted) as file, open_output(out, verbatim) as write:
        kept = file.positions(keep, "--keep")
        names = [file.names[position] for position in kept]
        if clashes := set(names) & set(added):
            raise BadParameter(f"the output has its own {min(clashes)!r}", param_hint="'--keep'")
        read = [] if offset is None else [file.position(offset, OFFSET_PURPOSE)]
        kinds = [] if offset is None else [Kind(offset, NUMBERS)]
        for features, others, n_before in model_batches(
            estimator, file, spelling, read + kept, kinds
        ):
            offsets = None if offset is None else checked_offsets(others[0], offset, n_before)
            if probabilities:
                chances = estimator.predict_proba(features, offsets)
                results = [estimator.classes_[chances.argmax(axis=1)], *chances.T]
            else:
                results = list(estimator.predict(features, offsets).reshape(len(features), -1).T)
            write(pa.table([*others[len(read) :], *map(pa.array, results)], names + added))
