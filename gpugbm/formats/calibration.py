"""A regressor's calibration as plain values, and back, with all that kernels rely on checked."""

from typing import Any

import numpy as np

from gpugbm.fitting.intervals import Calibration
from gpugbm.fitting.spread import Spread, spread_levels
from gpugbm.forest import Forest
from gpugbm.formats.records import checked_forest, forest_record, is_array, require
from gpugbm.tables.schema import Schema

_HEAVIEST = 1e120  # above any that a fit takes, and the sum of their squares stays finite


def calibration_record(calibration: Calibration) -> dict[str, Any]:
    ratios, weights, spread = calibration
    trees = spread and {"features": spread.features, "forest": forest_record(spread.forest)}
    return {"ratios": ratios, "weights": weights, "spread": trees}


def _spread_from(record: dict[str, Any], schema: Schema, model: Forest, n_targets: int) -> Spread:
    features = record["features"]
    require(
        is_array(features, np.int64) and ((features >= 0) & (features < model.n_features)).all(),
        "the spread reads a feature that does not exist",
    )
    require((features[1:] > features[:-1]).all(), "the spread's features are not in order")
    n_features = len(features) + n_targets + (model.n_outputs > n_targets)
    forest = checked_forest(record["forest"], n_features, spread_levels(schema, features))
    require(forest.n_outputs == n_targets, "the spread has the wrong number of outputs")
    return Spread(features, forest)


def calibration_from(
    record: dict[str, Any], schema: Schema, model: Forest, n_targets: int
) -> Calibration:
    ratios, weights, spread = record["ratios"], record["weights"], record["spread"]
    require(
        is_array(ratios, np.float64, 2)
        and len(ratios) == n_targets
        and ratios.size
        and (ratios[:, 1:] >= ratios[:, :-1]).all()
        and not np.isnan(ratios).any(),
        "the calibration's errors are not in order for each target",
    )
    require(
        weights is None
        or (
            is_array(weights, np.float64, 2)
            and weights.shape == ratios.shape
            and ((weights >= 0) & (weights <= _HEAVIEST)).all()
            and weights.any(axis=1).all()
        ),
        "the calibration's weights do not match its errors",
    )
    spread = None if spread is None else _spread_from(spread, schema, model, n_targets)
    return Calibration(ratios, weights, spread)
