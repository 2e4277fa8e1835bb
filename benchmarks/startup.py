"""Time the first fit on a machine, which compiles, and a later process's first small prediction.

Each runs in a new process, with a kernel cache that starts empty.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.cases import positive_integer
from benchmarks.files import CHECKOUT, write_json
from gpugbm.cli.text import duration, table

PROGRAM = """
import json, sys, time
start = time.perf_counter()
import numpy as np
from gpugbm import GBMClassifier
from gpugbm.compiler.cache import compilations
imported = time.perf_counter()
X = np.random.default_rng(0).standard_normal((1000, 10))
GBMClassifier(n_estimators=100, device=sys.argv[1]).fit(X, X[:, 0] > X[:, 1]).predict_proba(X)
print(json.dumps({
    "import": imported - start,
    "fit and predict": time.perf_counter() - imported,
    "of which compiling": compilations.seconds,
    "kernels compiled": compilations.count,
}))
"""


def _process(device: str, cache: str) -> dict[str, float]:
    command, environment = [sys.executable, "-c", PROGRAM, device], {"GPUGBM_CACHE_DIR": cache}
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=CHECKOUT, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr.strip() or f"the process ended with status {done.returncode}")
    return {"whole process": time.perf_counter() - start} | json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--repeats", type=positive_integer, default=5, help="of the later process")
    parser.add_argument("--output", type=Path, help="a JSON file to write")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        first, *later = [_process(options.device, cache) for _ in range(1 + options.repeats)]
    results = {"first": first, "later": {key: median(run[key] for run in later) for key in first}}
    results["later"]["kernels compiled"] = max(run["kernels compiled"] for run in later)
    rows = [
        [name, *((str if key == "kernels compiled" else duration)(result[key]) for key in first)]
        for name, result in results.items()
    ]
    print(table([["process", *first], *rows]))
    if options.output:
        write_json(options.output, results)


if __name__ == "__main__":
    main()
