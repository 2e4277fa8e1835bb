"""`gpugbm demo`."""

import time

from gpugbm.cli.devices import announce_devices
from gpugbm.cli.text import duration, table
from gpugbm.estimators.faces import GBMClassifier

ROUNDS = 100


def demo() -> None:
    """Train on real data on each device, and show the score and the time."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    usable = announce_devices()
    X, y = load_digits(return_X_y=True)
    X, X_held_out, y, y_held_out = train_test_split(X, y, stratify=y, random_state=0)
    print(
        f"\nHandwritten digits (UCI, as scikit-learn ships them): {ROUNDS} rounds on "
        f"{len(X):,} images, scored on {len(X_held_out):,} others.\n",
        flush=True,
    )
    rows, forests = [["device", "held-out accuracy", "fit time"]], []
    for device in usable:
        GBMClassifier(n_estimators=2, device=device.name).fit(X, y)  # compiles, off the clock
        start = time.perf_counter()
        model = GBMClassifier(n_estimators=ROUNDS, device=device.name).fit(X, y)
        seconds = time.perf_counter() - start
        rows.append(
            [model.device_, f"{model.score(X_held_out, y_held_out):.1%}", duration(seconds)]
        )
        forests.append(model.forest_)
    print(table(rows))
    if any(forest != forests[0] for forest in forests):
        raise RuntimeError("the devices gave different models, which is a fault in gpugbm")
    if len(forests) > 1:
        print("\nThe models are identical. This data is tiny: compare speeds with `gpugbm bench`.")
