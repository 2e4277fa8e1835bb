"""`gpugbm predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from gpugbm.cli import options
from gpugbm.estimators import GBMClassifier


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
    from gpugbm.cli.conforming import model_batches
    from gpugbm.cli.datafile import open_data
    from gpugbm.cli.output import open_output

    values = options.parameter_values(parameters)
    out = None if out == Path("-") else out
    if out is not None:
        options.check_output(out, model, data)
    estimator, added = options.model_for_prediction(model, values), ["prediction"]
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
        for batch in model_batches(estimator, file, spelling, kept):
            if probabilities:
                chances = estimator.predict_proba(batch.features)
                results = [estimator.classes_[chances.argmax(axis=1)], *chances.T]
            else:
                results = [estimator.predict(batch.features)]
            write(pa.table([*batch.others, *map(pa.array, results)], names + added))
