"""Load malformed model files, and use those that load, each under caps on memory and CPU time.

A mutant depends only on its number, so `--first N --count 1` repeats one.
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.capped import capped
from benchmarks.fuzz.mutants import MUTATIONS, sealed
from benchmarks.fuzz.originals import Original, originals
from benchmarks.fuzz.uses import loads

MOST_MEBIBYTES, MOST_SECONDS = 512, 10


def _outcome(number: int, sound: list[Original], path: Path) -> str:
    random = Random(number)
    original, [mutate] = random.choice(sound), random.choices(*zip(*MUTATIONS.items(), strict=True))
    path.write_bytes(sealed(mutate(random, original.path)))
    loaded, fault = capped(partial(loads, path, original), MOST_MEBIBYTES, MOST_SECONDS)
    if fault:
        print(f"mutant {number}, {mutate.__name__} of {original.path.stem}: {fault!a}", flush=True)
    return "faults" if fault else "loaded" if loaded else "refused"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sound, path = originals(Path(folder)), Path(folder) / "mutant.gbm"
        for original in sound:  # also loads the kernels, which the children inherit
            assert loads(Path(shutil.copyfile(original.path, path)), original)
        numbers = range(options.first, options.first + options.count)
        counts = Counter(_outcome(number, sound, path) for number in numbers)
    print(", ".join(f"{counts[name]} {name}" for name in ("refused", "loaded", "faults")))
    sys.exit(counts["faults"] > 0)


if __name__ == "__main__":
    main()
