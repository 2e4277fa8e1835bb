"""`gpugbm evaluate`."""

from typing import Annotated, Any

from typer import BadParameter, Option

from gpugbm.cli import options


@options.with_parameters(
    "n_jobs",
    eval_metric="The metrics to print, if not all: rmse, mae or the objective's name; logloss, "
    "error, auc or average_precision.",
    device=options.PREDICTION_DEVICE,
)
def evaluate(
    model: options.Model,
    data: options.Data,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The true values, if not the column that `train` was given."),
    ] = None,
    weight: options.Weight = None,
    offset: options.Offset = None,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    **parameters: Any,
) -> None:
    """Print a model's metrics on a table that has the true values."""
    from gpugbm.cli.cells import Spelling
    from gpugbm.cli.conforming import file_settings, offset_column
    from gpugbm.cli.datafile import open_data
    from gpugbm.cli.scores import check_metrics, metrics_table
    from gpugbm.cli.truth import scored_rows

    values = options.parameter_values(parameters)
    names = values.pop("eval_metric", None)
    estimator = options.model_for_prediction(model, values)
    check_metrics(estimator, names)
    target = target or file_settings(estimator).get("target")
    if target is None:
        reason = f"{model} was fitted in Python, so name the column of true values"
        raise BadParameter(reason, param_hint="'--target'")
    spelling = Spelling(decimal and decimal.value, missing or [], date_format or [])
    with open_data(data, separator, encoding, [*(estimator.schema_.names or []), target]) as file:
        scores, targets, weights = scored_rows(
            estimator, file, spelling, target, weight, offset_column(estimator, offset)
        )
    report = metrics_table(estimator, scores, targets, weights, names)
    print(f"{len(targets):,} rows" + (f", weighted by {weight!r}" if weight else ""))
    print(report)
