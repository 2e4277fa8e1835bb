"""`gpugbm evaluate`."""

from typing import Any

import numpy as np

from gpugbm.cli import options
from gpugbm.cli.roles import Roles
from gpugbm.cli.signatures import with_options
from gpugbm.cli.tasks import check_roles, check_target_count, task_of


@with_options(
    "n_jobs",
    without=["groups"],
    eval_metric="The metrics to print, if not all: rmse, mae or the objective's name; logloss, "
    "error, auc or average_precision; ndcg or map, perhaps with @k; concordance.",
    device=options.PREDICTION_DEVICE,
)
def evaluate(
    model: options.Model,
    data: options.Data,
    roles: Roles,
    written: options.FileOptions,
    values: dict[str, Any],
) -> None:
    """Print a model's metrics on a table that has the true values.

    Columns are those that `train` was given, unless options name others. Rows have weights only
    with --weight.
    """
    import pyarrow as pa

    from gpugbm.cli.columns import Columns
    from gpugbm.cli.conforming import model_batches
    from gpugbm.cli.examples import read_examples
    from gpugbm.cli.scores import check_metrics, metrics_table, raw_scores
    from gpugbm.cli.targets import model_targets

    names = values.pop("eval_metric", None)
    estimator = options.model_for_prediction(model, values)
    check_metrics(estimator._objective(), names)
    roles = roles.or_remembered(estimator, "target", "event", "upper", "qid", "offset")
    if not roles.target:
        reason = f"{model} was fitted in Python, so name the column of true values"
        raise options.wrong_option("target", reason)
    with written.open(data, [*(estimator.schema_.names or []), *roles.header_names]) as file:
        roles = roles.located(file)
        check_roles(roles, task_of(estimator), estimator.objective_)
        check_target_count(roles, estimator)
        scores, parts = [], []
        for batch in model_batches(estimator, file, written.spelling, roles):
            scores.append(raw_scores(estimator, batch.features))
            parts.append(batch.others)
    raw = {name: pa.chunked_array([part.raw[name] for part in parts]) for name in roles.names}
    columns = Columns(raw, file.separator, parts[0].spelling)
    targets = model_targets(columns, roles, estimator)
    judged = read_examples(np.concatenate(scores), targets, columns, roles, estimator._objective())
    report = metrics_table(estimator, judged, names)
    print(
        f"{len(judged.rows):,} rows" + (f", weighted by {roles.weight!r}" if roles.weight else "")
    )
    print(report)
