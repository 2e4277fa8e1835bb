"""`gpugbm train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpugbm.cli import options
from gpugbm.cli.predict import HOW_TO_CALIBRATE, lacks_calibration
from gpugbm.cli.roles import Roles
from gpugbm.cli.signatures import with_options
from gpugbm.cli.tasks import Choices, has_classes
from gpugbm.cli.text import listed
from gpugbm.estimators import load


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
    written: options.FileOptions,
    values: dict[str, Any],
) -> None:
    """Fit a model to a table, save it and print a held-out score."""
    from gpugbm.cli import summary
    from gpugbm.cli.learning import read_lesson

    options.check_output(out, data, *filter(None, [init_model]))
    earlier = None if init_model is None else load(init_model)
    model, examples, task_line, settings = read_lesson(
        data, roles, choices, written, values, earlier
    )
    model.fit(examples.dataset(), init_model=earlier)
    model.file_settings_ = settings
    model.save(out)

    print(task_line)
    if has_classes(model):
        print(f"Classes: {listed(model.classes_.tolist())}")
    print(f"Fitted to {len(examples.rows):,} rows on {model.device_}, with these columns:")
    print(summary.columns_report(model, examples.features.names), end="\n\n")
    if earlier is not None:
        print(f"Added to the {earlier.forest_.n_rounds:,} rounds of {init_model}:")
    print(summary.recipe_report(model), end="\n\n", flush=True)
    print(summary.score_report(model, examples, earlier is not None), end="\n\n")
    if lacks_calibration(model):
        print(f"For `predict --interval`, {HOW_TO_CALIBRATE}.")
    print(f"Saved {out}")
