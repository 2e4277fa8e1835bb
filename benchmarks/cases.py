"""The cases that the benchmarks run, by "group/name", and the options that choose among them."""

import argparse
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import sources
from gpugbm.cli.workload import COLUMN_KINDS, Workload

MATCHED = {"learning_rate": 0.1, "max_bin": 255, "reg_lambda": 1.0, "min_child_weight": 1.0}
LEAST_ROWS = 200
MOST_RANDOM_WORK = 200_000_000
REAL_WORK = 3_000_000  # rows x outputs x rounds


@dataclass(frozen=True)
class Case:
    workload: Workload
    source: Callable = sources.dense
    changes: dict[str, Any] = field(default_factory=dict)  # to the settings, in gpugbm's names
    task: str = "fit"  # what is timed: see `benchmarks.grid.tasks`
    batch: int = 0  # rows to predict or explain in a call

    def __str__(self) -> str:
        changes = dict(self.changes)
        shape = str(replace(self.workload, seed=0))
        traits = [shape.replace("regression", changes.pop("objective", "regression"))]
        traits += [f"{name}={value}" for name, value in changes.items()]
        return ", ".join(traits + [f"batch of {self.batch:,}"] * (self.batch > 0))

    def settings(self, device: str, threads: int) -> dict[str, Any]:
        objective = {None: "squared_error", 2: "binary"}.get(self.workload.classes, "multiclass")
        size = {"n_estimators": self.workload.rounds, "max_depth": self.workload.depth}
        place = {"device": device, "n_jobs": threads}
        return MATCHED | size | place | {"objective": objective} | self.changes

    def resized(self, **changes: Any) -> "Case":
        return replace(self, workload=replace(self.workload, **changes))

    def scaled(self, scale: float) -> "Case":
        rows = max(round(self.workload.rows * scale), LEAST_ROWS)
        return replace(self.resized(rows=rows), batch=math.ceil(self.batch * scale))


USUAL = Workload(40_000, 28, rounds=30, depth=6)
SERVED = Workload(10_000, 28, rounds=100, depth=6)
# A ranker's hessians are small. This is LightGBM's usual least sum of them.
_RANKING = {"min_child_weight": 1e-3}
_VECTORS = {"multi_strategy": "multi_output_tree"}


def _usual(source: Callable = sources.dense, **size: Any) -> Case:
    return Case(replace(USUAL, **size), source)


def _option(**changes: Any) -> Case:
    return Case(USUAL, changes=changes)


def _objective(name: str, source: Callable, **changes: Any) -> Case:
    return Case(replace(USUAL, classes=None), source, {"objective": name} | changes)


def _serving(task: str, batch: int, source: Callable = sources.dense, **size: Any) -> Case:
    return Case(replace(SERVED, **size), source, task=task, batch=batch)


_GROUPS = {
    "shape": {
        "1k-x-10": Case(Workload(1_000, 10, 100, 6)),
        "10k-x-20": Case(Workload(10_000, 20, 100, 6)),
        "200k-x-5": Case(Workload(200_000, 5, 30, 6, classes=None)),
        "1M-x-28": Case(Workload(1_000_000, 28, 15, 8)),
        "10M-x-5": Case(Workload(10_000_000, 5, 10, 6)),
        "50k-x-200": Case(Workload(50_000, 200, 20, 8)),
        "5k-x-2000": Case(Workload(5_000, 2_000, 15, 5)),
    },
    "tree": {
        "depth-3": _usual(depth=3, rounds=60),
        "depth-6": _usual(),
        "depth-9": _usual(depth=9, rounds=20),
        "depth-12": _usual(depth=12, rounds=15),
        "31-leaves": _option(max_leaves=31).resized(depth=0),
        "255-leaves": _option(max_leaves=255).resized(depth=0, rounds=20),
        "20-rows-a-leaf": _option(min_samples_leaf=20),
        "1024-bins": _option(max_bin=1024).resized(rounds=20),
    },
    "input": {
        "float64": _usual(float64=True),
        "column-major": _usual(column_major=True),
        "frame": _usual(sources.frame),
        "categories": _usual(sources.categories),
        "sparse": _usual(sources.one_percent_stored, features=2_000, rounds=20, classes=None),
        "low-cardinality": _usual(column_kinds=("low-cardinality",)),
        "skewed": _usual(column_kinds=("skewed",)),
        "mostly-missing": _usual(sources.mostly_missing),
    },
    "outputs": {
        "7-classes": _usual(features=54, classes=7, rounds=15),
        "100-classes": _usual(rows=10_000, features=20, classes=100, rounds=10, depth=4),
        **{
            f"{sources.N_OUTPUTS}-{name}": _objective(loss, source, **_VECTORS).resized(
                rows=10_000, rounds=15
            )
            for name, loss, source in [
                ("targets", "squared_error", sources.many_targets),
                ("labels", "multilabel", sources.many_labels),
            ]
        },
    },
    "objective": {
        name: _objective(name, source, **changes)
        for names, source, changes in [
            (("squared_error", "normal"), sources.dense, {}),
            (
                ("absolute_error", "huber", "quantile", "custom", "compiled"),
                sources.heavy_tails,
                {},
            ),
            (("poisson",), sources.counts, {}),
            (("gamma",), sources.amounts, {}),
            (("tweedie",), sources.claims, {}),
            (("cross_entropy",), sources.chances, {}),
            (("lambdamart", "pairwise"), sources.queries, _RANKING),
            (("cox", "aft"), sources.times, {}),
        ]
        for name in names
    },
    "control": {
        "row-sampling": _option(subsample=0.5),
        "column-sampling": _option(colsample_bytree=0.5),
        "gradient-sampling": _option(subsample=0.2, sampling_method="gradient_based"),
        "early-stopping": _option(early_stopping_rounds=10, learning_rate=0.3).resized(
            rows=20_000, rounds=300
        ),
        "cross-validation": Case(replace(USUAL, classes=None, rounds=20), task="cv"),
    },
    "predict": {
        "1-row": _serving("predict", 1),
        "1k-rows": _serving("predict", 1_000),
        "1M-rows": _serving("predict", 1_000_000),
        "depth-10": _serving("predict", 100_000, depth=10, rounds=40),
        "200-columns": _serving("predict", 50_000, rows=5_000, features=200, rounds=20),
        "frame-1-row": _serving("predict", 1, sources.categories),
        "frame-100k-rows": _serving("predict", 100_000, sources.categories),
    },
    "shap": {
        "depth-6": _serving("shap", 1_000),
        "depth-10": _serving("shap", 300, depth=10, rounds=40),
    },
    "process": {
        "shell-train": Case(USUAL, sources.frame, task="shell-train"),
        "shell-predict": _serving("shell-predict", 100_000, sources.frame),
        "cold-start": _serving("cold-start", 0, rows=1_000, features=10),
        "warm-start": _serving("warm-start", 0, rows=1_000, features=10),
    },
}
CPU_CASES = {
    f"{group}/{name}": case for group, cases in _GROUPS.items() for name, case in cases.items()
}
GPU_CASES = {
    f"gpu/{name}-depth-{depth}": Case(Workload(rows, features, rounds, depth, classes))
    for name, rows, features, rounds, classes in [
        ("50k-x-50", 50_000, 50, 100, 2),
        ("500k-x-90", 500_000, 90, 100, None),
        ("500k-x-54", 500_000, 54, 20, 7),
        ("10M-x-28", 10_000_000, 28, 100, 2),
        ("400k-x-2000", 400_000, 2_000, 50, 2),
    ]
    for depth in (6, 10)
}
CASES = CPU_CASES | GPU_CASES
QUICK = (
    *("1k-x-10", "10k-x-20", "200k-x-5", "50k-x-200", "tree/depth-[36]", "255-leaves"),
    *("float64", "categories", "sparse", "mostly-missing", "7-classes", "squared_error"),
    *("quantile", "poisson", "lambdamart", "row-sampling", "early-stopping", "adult", "california"),
    *("random/[12]", "1-row", "1k-rows", "shap/depth-6", "warm-start"),
)


def real_cases(folder: Path) -> dict[str, Case]:
    changes = {
        "count": {"objective": "poisson"},
        "ranking": {"objective": "lambdamart"} | _RANKING,
        "multioutput": _VECTORS,
    }

    def case(table: dict[str, Any]) -> Case:
        shape = Workload(table["rows"] * 3 // 4, table["features"], 0, 6, table.get("classes"))
        rounds = min(max(REAL_WORK // (shape.rows * shape.outputs), 20), 100)
        source = partial(sources.real, folder / f"{table['name']}.parquet")
        return Case(replace(shape, rounds=rounds), source, changes.get(table["task"], {}))

    tables = json.loads((folder / "datasets.json").read_text(encoding="utf-8"))
    return {f"real/{table['name']}": case(table) for table in tables}


def _work(shape: Workload) -> int:
    """Cells visited, with a node's search of a column counted as 100 rows."""
    return shape.rounds * shape.outputs * shape.features * (shape.rows + 100 * 2**shape.depth)


def _random_shape(random: np.random.Generator) -> Workload:
    def log_uniform(low: float, high: float) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    kinds = random.choice(COLUMN_KINDS, random.integers(1, len(COLUMN_KINDS) + 1), replace=False)
    return Workload(
        rows=log_uniform(2_000, 1_000_000),
        features=log_uniform(5, 500),
        rounds=log_uniform(15, 100),
        depth=int(random.integers(3, 13)),
        classes=[None, 2, int(random.integers(3, 11))][random.integers(3)],
        column_kinds=tuple(map(str, kinds)),
        float64=bool(random.integers(2)),
        column_major=bool(random.integers(2)),
    )


def random_cases(count: int, seed: int) -> dict[str, Case]:
    """Shapes that nothing was tuned for."""
    shapes = iter(partial(_random_shape, np.random.default_rng(seed)), None)
    small = (shape for shape in shapes if _work(shape) <= MOST_RANDOM_WORK)
    return {f"random/{number + 1}": Case(next(small)) for number in range(count)}


def matching(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """A pattern may match the group, the name within it, or both as "group/name"."""
    return [
        name
        for name in names
        if any(fnmatchcase(part, one) for one in patterns for part in (name, *name.split("/")))
    ]


def chosen(cases: dict[str, Case], patterns: list[str]) -> dict[str, Case]:
    if unknown := [one for one in patterns if not matching(cases, [one])]:
        raise SystemExit(f"no case matches {', '.join(unknown)}")
    return {name: cases[name] for name in matching(cases, patterns)}


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is below 1")
    return int(text)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return float(text)


def add_case_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cases", nargs="+", metavar="CASE", help="groups, names or patterns: tree 'shape/1*'")
    add("--scale", type=positive_number, default=1.0, help="multiply every case's rows by this")
