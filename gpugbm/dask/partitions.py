"""A worker's partitions of X, and all those of the labels, as a `Dataset`."""

from contextlib import nullcontext
from typing import Any

import narwhals as nw
import numpy as np

from gpugbm.devices import imported, on_host
from gpugbm.estimators.dataset import Dataset
from gpugbm.estimators.inputs import checked_source
from gpugbm.fitting.preparation import blaming_eval_set
from gpugbm.tables.crew import Crew
from gpugbm.tables.outlines import joined_source, outline_of
from gpugbm.tables.sources import Source, host_array


def _source(crew: Crew, partitions: list[Any]) -> Source:
    """Other workers' partitions are None."""
    own = {
        index: checked_source(one)
        for index, one in enumerate(partitions)
        if one is not None and np.shape(one)[0]
    }
    outlines = {index: outline_of(f"partition {index}", one) for index, one in own.items()}
    everyones = sorted(pair for theirs in crew.gather(outlines) for pair in theirs.items())
    positions = [position for position, (index, _) in enumerate(everyones) if index in own]
    card = next((one.card for one in own.values()), None)
    return joined_source([one for _, one in everyones], positions, own.values, crew, card)


def _joined(parts: list[Any]) -> Any:
    """A data frame stays one, as its columns' names may say what they are."""
    parts = [one for one in parts if np.ndim(one) == 0 or np.shape(one)[0]] or parts
    if len(parts) == 1:
        return parts[0]
    frames = [nw.from_native(one, pass_through=True) for one in parts]
    if isinstance(frames[0], nw.DataFrame):
        return nw.concat(frames).to_native()
    return np.concatenate([host_array(on_host(imported(one))) for one in parts])


def dataset_of(crew: Crew, index: int, X: list[Any], **labels: list[Any]) -> Dataset:
    """The sets after the first are those of `eval_set`."""
    with blaming_eval_set(index - 1) if index else nullcontext():
        joined = {role: _joined(parts) for role, parts in labels.items()}
        return Dataset(_source(crew, X), **{"y": None} | joined)
