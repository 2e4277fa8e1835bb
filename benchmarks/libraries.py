"""Each library's estimator, with its parameters matched to gpugbm's."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from gpugbm.cli.workload import Workload

# gpugbm, XGBoost, LightGBM and Falcata all know these names.
MATCHED = {"learning_rate": 0.1, "max_bin": 255, "reg_lambda": 1.0, "min_child_weight": 1.0}


class Library(NamedTuple):
    module: str
    devices: tuple[str, ...]
    estimator: Callable[[Workload, str, int], Any]  # (workload, device, threads)


def _gpugbm(workload: Workload, device: str, threads: int) -> Any:
    return workload.estimator(device=device, n_jobs=threads, **MATCHED)


def _xgboost(workload: Workload, device: str, threads: int) -> Any:
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBClassifier if workload.classes else XGBRegressor)(
        n_estimators=workload.rounds,
        max_depth=workload.depth,
        tree_method="hist",
        device=device,
        n_jobs=threads,
        **MATCHED,
    )


def _leaf_wise(workload: Workload, threads: int) -> dict[str, Any]:
    """With a leaf for every path, best-first growth gives the tree that level-wise growth does."""
    return MATCHED | {
        "n_estimators": workload.rounds,
        "max_depth": workload.depth,
        "num_leaves": 2**workload.depth,
        "min_child_samples": 1,
        "n_jobs": threads,
        "verbose": -1,
    }


def _lightgbm(workload: Workload, device: str, threads: int, **mode: Any) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if workload.classes else LGBMRegressor
    return kind(device_type=device, **_leaf_wise(workload, threads), **mode)


def _falcata(workload: Workload, device: str, threads: int, **mode: Any) -> Any:
    from falcata import FalcataClassifier, FalcataRegressor

    kind = FalcataClassifier if workload.classes else FalcataRegressor
    return kind(device_type=device, cuda_precision="fp32", **_leaf_wise(workload, threads), **mode)


def _scikit_learn(workload: Workload, device: str, threads: int) -> Any:
    """It has no least hessian sum to set, and takes its threads from OpenMP's limit."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    return (HistGradientBoostingClassifier if workload.classes else HistGradientBoostingRegressor)(
        max_iter=workload.rounds,
        max_depth=workload.depth,
        max_leaf_nodes=None,
        learning_rate=MATCHED["learning_rate"],
        max_bins=MATCHED["max_bin"],
        l2_regularization=MATCHED["reg_lambda"],
        min_samples_leaf=1,
        early_stopping=False,
        random_state=0,
    )


PEERS = {
    "xgboost": Library("xgboost", ("cpu", "cuda"), _xgboost),
    "lightgbm": Library("lightgbm", ("cpu",), _lightgbm),
    "lightgbm-quantised": Library(
        "lightgbm", ("cpu",), partial(_lightgbm, use_quantized_grad=True)
    ),
    "scikit-learn": Library("sklearn", ("cpu",), _scikit_learn),
    "falcata": Library("falcata", ("cuda",), partial(_falcata, quant_mode="none")),
    "falcata-fixedpoint": Library("falcata", ("cuda",), partial(_falcata, quant_mode="fixedpoint")),
    "falcata-stochastic": Library("falcata", ("cuda",), partial(_falcata, quant_mode="stochastic")),
}
LIBRARIES = {"gpugbm": Library("gpugbm", ("cpu", "cuda"), _gpugbm)} | PEERS


def installed_peers(device: str) -> list[str]:
    return [
        name for name, peer in PEERS.items() if device in peer.devices and find_spec(peer.module)
    ]
