"""A checkpoint as a file, in the envelope of a model file."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from gpugbm.fitting.journal import Checkpoint, Entry
from gpugbm.formats.container import blaming, read_entries, write_entries
from gpugbm.formats.records import checked_forest, forest_record, require


def _run_record(run: Entry) -> dict[str, Any]:
    """A run may have several models side by side. Its base scores are worked out anew."""
    forest = replace(run.forest, base_scores=np.zeros(run.forest.width))
    return {"settings": run.settings, "forest": forest_record(forest)}


def _run_from(record: dict[str, Any]) -> Entry:
    arrays = record["forest"]
    with_sets = np.unique(arrays["feature"][arrays["right_categories"] != 0])
    forest = checked_forest(arrays, arrays["n_features"], dict.fromkeys(with_sets.tolist(), 0))
    require((forest.right_categories << 1 != -2).all(), "a split sends every category right")
    return Entry(record["settings"], forest)


class CheckpointFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)

    def read(self) -> Checkpoint | None:
        """None if there is no file, or only an empty one."""
        if not (os.path.exists(self.path) and os.path.getsize(self.path)):
            return None
        with blaming(self.path, "checkpoint"):
            entries = read_entries(self.path)
            require(
                "estimator" not in entries, "it is a model, so give the checkpoint its own path"
            )
            identity = entries["checkpoint"]
            require(
                all(isinstance(one, str) for one in (*identity, *identity.values())),
                "its fit has no description",
            )
            return Checkpoint(identity, list(map(_run_from, entries["runs"])))

    def write(self, checkpoint: Checkpoint) -> None:
        runs = list(map(_run_record, checkpoint.runs))
        write_entries(self.path, {"checkpoint": checkpoint.identity, "runs": runs})
