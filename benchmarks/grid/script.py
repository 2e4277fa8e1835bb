"""What a user's own short script would do, as a process that imports only the one library.

Its arguments are an action, a library, settings as JSON and the folder of its files. The last line
that it prints is its peak memory.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.grid.memory import peak_bytes
from benchmarks.libraries import LIBRARIES, Rows

TABLE, MODEL, PREDICTIONS, ARRAYS = "table.csv", "model", "predictions.csv", "arrays.npz"


def _start(model):
    arrays = np.load(ARRAYS)
    model.fit(Rows(arrays["X"], arrays["y"])).predict(Rows(arrays["X"]))


def _peer_command(action, model):
    import pandas as pd

    table = pd.read_csv(TABLE, engine="pyarrow")
    if action == "train":
        model.fit(Rows(table.drop(columns="target"), table["target"].to_numpy())).save(Path(MODEL))
    else:
        predicted = model.load(Path(MODEL)).predict(Rows(table)).reshape(len(table), -1)
        pd.Series(predicted[:, -1] > 0.5, dtype=int).to_csv(PREDICTIONS, index=False)


def _gpugbm_command(action, model):
    from gpugbm import cli

    if action == "train":
        words, names = [TABLE, "--target", "target", "--out", MODEL], model.own
    else:
        words, names = [MODEL, TABLE, "--out", PREDICTIONS], ("device", "n_jobs")
    options = [f"--{name.replace('_', '-')}={model.own[name]}" for name in names]
    sys.argv = ["gpugbm", action, *words, *options]
    try:
        cli.main()
    except SystemExit as ending:
        if ending.code:
            raise


def main(action, library, settings, folder):
    os.chdir(folder)
    model = LIBRARIES[library].model(json.loads(settings))
    if action == "start":
        _start(model)
    else:
        (_gpugbm_command if library == "gpugbm" else _peer_command)(action, model)
    print(json.dumps(peak_bytes()))


if __name__ == "__main__":
    main(*sys.argv[1:])
