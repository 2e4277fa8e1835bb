"""`gpugbm cv`."""

from typing import Annotated, Any

from typer import Option

from gpugbm.cli import options
from gpugbm.cli.roles import Roles
from gpugbm.cli.signatures import with_options
from gpugbm.cli.tasks import Choices
from gpugbm.cli.text import table
from gpugbm.estimators import validation


@with_options(without=["validation_fraction"])
def cv(
    data: options.Data,
    *,
    folds: Annotated[int, Option(min=2, help="How many folds.")] = 5,
    roles: Roles,
    choices: Choices,
    written: options.FileOptions,
    values: dict[str, Any],
) -> None:
    """Cross-validate, and print the best round and its metrics."""
    from gpugbm.cli.learning import read_lesson

    if not isinstance(values.get("n_estimators"), int):
        raise options.wrong_option("n_estimators", "cv needs the most rounds to try")
    if values.get("holdout") == "last" and (roles.groups or roles.qid):
        raise options.wrong_option("holdout", "cv cannot keep --groups or --qid in time order")
    model, examples, task_line, _ = read_lesson(data, roles, choices, written, values)
    scores, best, _ = validation.cv(model, examples.dataset(), folds=folds)
    *_, deciding = scores
    rows = (
        [name, f"{one[best].mean():.6g}", f"{one[best].std():.6g}"] for name, one in scores.items()
    )
    print(task_line)
    print(f"{len(examples.rows):,} rows in {folds} folds")
    print(f"Best round: {best + 1} of {len(scores[deciding])}, by {deciding}")
    print(table([["metric", "mean", "standard deviation"], *rows]))
