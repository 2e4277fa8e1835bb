"""Draw the pictures of docs/tutorial.md: `python -m docs.scripts.tutorial_pictures`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpugbm import GBMRegressor

IMAGES = Path(__file__).resolve().parents[1] / "images"
TARGET, MODEL, STUMP = "0.55", "tab:blue", "tab:orange"

x = np.linspace(0, 1, 10_001)
y = np.sqrt(x)


def stages(rate: float, rounds: int) -> list[np.ndarray]:
    """The predictions at the start and after each round."""
    model = GBMRegressor(n_estimators=rounds, learning_rate=rate, max_depth=1, reg_lambda=0)
    model.fit(x[:, None], y)
    return [np.full_like(y, model.forest_.base_scores[0]), *model.staged_predict(x[:, None])]


def panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(8.4, 2.9), layout="constrained")
    row = list(figure.subplots(1, count))
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def draw_model(axes: Axes, predicted: np.ndarray, title: str) -> None:
    axes.plot(x, y, color=TARGET, label="y = √x")
    axes.plot(x, predicted, color=MODEL, label="model")
    axes.set(title=title, xlabel="x", ylim=(-0.03, 1.03))
    axes.legend(loc="lower right", frameon=False)


def draw_residuals(axes: Axes, before: np.ndarray, after: np.ndarray | None, title: str) -> None:
    axes.axhline(0, color="0.85", linewidth=0.8)
    axes.plot(x, y - before, color=TARGET, label="residual")
    if after is not None:
        axes.plot(x, after - before, color=STUMP, label="stump")
    axes.set(title=title, xlabel="x", ylim=(-0.7, 0.4))
    axes.legend(loc="lower right", frameon=False)


def start_picture(predictions: list[np.ndarray]) -> Figure:
    figure, (left, right) = panels(2)
    draw_model(left, predictions[0], "The start: the mean of y")
    draw_residuals(right, predictions[0], None, "What it gets wrong")
    return figure


def round_picture(predictions: list[np.ndarray], number: int) -> Figure:
    figure, (left, right) = panels(2)
    before, after = predictions[number - 1 : number + 1]
    draw_residuals(left, before, after, f"Round {number}: fit a stump to the residuals")
    draw_model(right, after, "Add it to the model")
    return figure


def later_picture(predictions: list[np.ndarray]) -> Figure:
    figure, row = panels(3)
    for axes, number in zip(row, (3, 10, 100), strict=True):
        draw_model(axes, predictions[number], f"After {number} rounds")
    return figure


def rate_picture() -> Figure:
    figure, (left, right) = panels(2)
    left.plot(x, y, color=TARGET)
    for rate, colour in ((1.0, MODEL), (0.3, "tab:green"), (0.1, "tab:purple")):
        predictions = stages(rate, 100)
        errors = [np.mean((y - predicted) ** 2) for predicted in predictions]
        left.plot(x, predictions[10], color=colour)
        right.semilogy(errors, color=colour, label=f"rate {rate:g}")
    left.set(title="The model after 10 rounds", xlabel="x")
    right.set(title="Mean squared error", xlabel="round")
    right.legend(frameon=False)
    return figure


def main() -> None:
    predictions = stages(1.0, 100)
    pictures = {
        "start": start_picture(predictions),
        "round-1": round_picture(predictions, 1),
        "round-2": round_picture(predictions, 2),
        "later": later_picture(predictions),
        "rates": rate_picture(),
    }
    for name, figure in pictures.items():
        figure.savefig(IMAGES / f"sqrt-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
