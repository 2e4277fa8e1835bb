"""Makes the saved models that every later release must load: python -m tests.saved.make

Run it only for a new format version. The files of earlier versions stay as they are.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpugbm import GBMClassifier, GBMRanker, GBMRegressor
from gpugbm.formats.container import VERSION

FOLDER = Path(__file__).parent
N_ROWS, N_CHECKED = 900, 40


def synthetic() -> tuple[pa.Table, np.ndarray]:
    random = np.random.default_rng(0)
    size, colour = random.normal(size=N_ROWS), random.integers(4, size=N_ROWS)
    shop, hour = random.integers(80, size=N_ROWS), random.integers(24 * 500, size=N_ROWS)
    floor = random.integers(3, size=N_ROWS)
    moments = np.datetime64("2023-01-01T00", "s") + hour * 3600
    table = pa.table(
        {
            "size": pa.array(size, mask=random.random(N_ROWS) < 0.1),
            "colour": np.array(["red", "NA", "007", "grün"])[colour],
            "shop": [f"shop {number}" for number in shop],
            "floor": floor * 10,
            "day": moments.astype("M8[D]"),
            "moment": pa.array(moments, pa.timestamp("s", "UTC")),
        }
    )
    return table, size + colour % 2 + np.sin(shop) + (floor == 1) + hour // 24 % 7 / 3 + hour / 6000


def save_other_kinds(folder: Path) -> None:
    """Vector leaves with a calibration, and a ranker."""
    (table, y), small = synthetic(), {"n_estimators": 4, "max_depth": 2}
    Y, rows = np.cos(np.outer(y, np.arange(1, 6)) / 5), table[:N_CHECKED]
    vectors = GBMRegressor(**small).fit(table[:700], Y[:700]).calibrate(table[700:], Y[700:])
    ranker = GBMRanker(**small).fit(table, y.argsort().argsort() // 300, qid=np.arange(N_ROWS) % 30)
    vectors.save(folder / "vectors.gbm")
    ranker.save(folder / "ranker.gbm")
    expected = {"intervals": vectors.predict_interval(rows[:5]), "ranks": ranker.predict(rows)}
    text = json.dumps({name: values.tolist() for name, values in expected.items()})
    (folder / "expected-other-kinds.json").write_text(text + "\n")


def main() -> None:
    table, y = synthetic()
    folder = FOLDER / f"version-{VERSION}"
    folder.mkdir()
    shared = {"n_estimators": 6, "learning_rate": 0.5, "categorical_features": ["floor"]}
    labels = np.array(["low", "middle", "high"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    regressor = GBMRegressor(max_depth=5, **shared).fit(table, y)
    classifier = GBMClassifier(max_depth=3, class_weight={"low": 2}, **shared).fit(table, labels)
    regressor.save(folder / "regressor.gbm")
    classifier.save(folder / "classifier.gbm")
    rows = table[:N_CHECKED]
    pq.write_table(rows, folder / "rows.parquet")
    expected = {
        "regressor": regressor.predict(rows).tolist(),
        "classes": classifier.predict(rows).tolist(),
        "scores": classifier.decision_function(rows).tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    save_other_kinds(folder)


if __name__ == "__main__":
    main()
