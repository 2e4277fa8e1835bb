"""`gpugbm evaluate`, and the reading of its file, which `gpugbm report` shares."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpugbm.cli import options
from gpugbm.cli.roles import Roles
from gpugbm.cli.signatures import with_options
from gpugbm.cli.tasks import check_roles, check_target_count, task_of
from gpugbm.estimators.persistence import Estimator, load_as

if TYPE_CHECKING:
    from gpugbm.cli.examples import Examples

with_judging_options = with_options(
    "n_jobs",
    without=["groups"],
    eval_metric="The metrics to show, if not all: rmse, mae or the objective's name; logloss, "
    "error, auc or average_precision; ndcg or map, perhaps with @k; concordance.",
    device=options.PREDICTION_DEVICE,
)


def model_and_metrics(
    path: Path, values: dict[str, Any], load: Callable[[Path], Estimator] = load_as
) -> tuple[Estimator, list[str] | None]:
    from gpugbm.cli.scores import check_metrics

    names = values.pop("eval_metric", None)
    estimator = options.model_for_prediction(path, values, load)
    check_metrics(estimator._objective(), names)
    return estimator, names


def read_judged(
    estimator: Estimator,
    data: Path,
    roles: Roles,
    written: options.FileOptions,
    see: Callable[[Any], None] = lambda features: None,
) -> "Examples":
    """With raw scores in place of features, which `see` gets a batch at a time."""
    import pyarrow as pa

    from gpugbm.cli.columns import Columns
    from gpugbm.cli.conforming import model_batches
    from gpugbm.cli.examples import read_examples
    from gpugbm.cli.targets import model_targets
    from gpugbm.estimators.judging import raw_scores

    roles = roles.or_remembered(estimator, "target", "event", "upper", "qid", "offset")
    if not roles.target:
        reason = "the model was fitted in Python, so name the column of true values"
        raise options.wrong_option("target", reason)
    with written.open(data, [*(estimator.schema_.names or []), *roles.header_names]) as file:
        roles = roles.located(file)
        check_roles(roles, task_of(estimator), estimator.objective_)
        check_target_count(roles, estimator)
        scores, parts = [], []
        for batch in model_batches(estimator, file, written.spelling, roles):
            scores.append(raw_scores(estimator, batch.features))
            parts.append(batch.others)
            see(batch.features)
    raw = {name: pa.chunked_array([part.raw[name] for part in parts]) for name in roles.names}
    columns = Columns(raw, file.separator, parts[0].spelling)
    targets = model_targets(columns, roles, estimator)
    return read_examples(np.concatenate(scores), targets, columns, roles, estimator._objective())


@with_judging_options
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
    from gpugbm.cli.scores import metrics_table

    estimator, names = model_and_metrics(model, values)
    judged = read_judged(estimator, data, roles, written)
    table, weight = metrics_table(estimator, judged, names), judged.roles.weight
    print(f"{len(judged.rows):,} rows" + (f", weighted by {weight!r}" if weight else ""))
    print(table)
