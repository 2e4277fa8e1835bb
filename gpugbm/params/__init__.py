"""Each parameter's default, range and meaning, once."""

from gpugbm.params.declaring import AUTO, is_auto
from gpugbm.params.objectives import (
    CUSTOM,
    QUANTITY_OBJECTIVES,
    RANKING_OBJECTIVES,
    SURVIVAL_OBJECTIVES,
    ClassifierParameters,
    RankerParameters,
    RegressorParameters,
)
from gpugbm.params.resolving import (
    PLAIN,
    check_combination,
    check_each,
    check_parameters,
    holdout_share,
    objective_settings,
    resolved,
    seed_of,
    tunables,
)
from gpugbm.params.shared import (
    MAX_CLASSES,
    MAX_COLUMNS,
    MAX_DEPTH,
    MAX_EXPLAINED_DEPTH,
    MAX_ROWS,
    SCALAR_LEAVES,
    VECTOR_LEAVES,
    Parameters,
)

__all__ = [
    "AUTO",
    "CUSTOM",
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_DEPTH",
    "MAX_EXPLAINED_DEPTH",
    "MAX_ROWS",
    "PLAIN",
    "QUANTITY_OBJECTIVES",
    "RANKING_OBJECTIVES",
    "SCALAR_LEAVES",
    "SURVIVAL_OBJECTIVES",
    "VECTOR_LEAVES",
    "ClassifierParameters",
    "Parameters",
    "RankerParameters",
    "RegressorParameters",
    "check_combination",
    "check_each",
    "check_parameters",
    "holdout_share",
    "is_auto",
    "objective_settings",
    "resolved",
    "seed_of",
    "tunables",
]
