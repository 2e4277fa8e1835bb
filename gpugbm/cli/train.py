"""`gpugbm train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpugbm.cli import options
from gpugbm.cli.checkpoints import checkpoints
from gpugbm.cli.predict import HOW_TO_CALIBRATE, lacks_calibration
from gpugbm.cli.roles import Roles
from gpugbm.cli.signatures import with_options
from gpugbm.cli.tasks import Choices
from gpugbm.estimators.persistence import load_as


@with_options()
def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="Where to save the model.")],
    *,
    roles: Roles,
    choices: Choices,
    init_model: Annotated[
        Path | None,
        Option(metavar="MODEL", exists=True, dir_okay=False, help="A model to add rounds to."),
    ] = None,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save progress here, so that the same command can resume."),
    ] = None,
    no_score: Annotated[
        bool, Option("--no-score", help="Print no held-out score, which may take a second fit.")
    ] = False,
    written: options.FileOptions,
    values: dict[str, Any],
) -> None:
    """Fit a model to a table, save it and print a held-out score."""
    from gpugbm.cli import summary
    from gpugbm.cli.learning import read_lesson

    inputs = [data, *filter(None, [init_model])]
    options.check_output(out, *inputs)
    earlier = None if init_model is None else load_as(init_model)
    with checkpoints(checkpoint, out, inputs) as (of_model, of_score):
        model, examples, task_line, settings = read_lesson(
            data, roles, choices, written, values, earlier
        )
        model.fit(examples.dataset(), init_model=earlier, checkpoint=of_model)
        model.file_settings_ = settings
        model.save(out)

        rounds = earlier and f"the {earlier.forest_.n_rounds:,} rounds of {init_model}"
        print(task_line)
        print(summary.fit_report(model, examples, rounds), end="\n\n", flush=True)
        if not no_score:
            print(summary.score_report(model, examples, earlier is not None, of_score), end="\n\n")
    if lacks_calibration(model):
        print(f"For `predict --interval`, {HOW_TO_CALIBRATE}.")
    print(f"Saved {out}")
