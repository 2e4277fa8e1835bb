"""Running a fit on its device, and what follows if a GPU's memory runs out."""

import gc
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from gpugbm.backends.protocol import Backend
from gpugbm.devices.choice import LESS_MEMORY_ADVICE, backend_for_fit
from gpugbm.devices.gpus import DeviceMemoryError
from gpugbm.devices.job import Job
from gpugbm.fitting.memo import Memo
from gpugbm.params import Parameters
from gpugbm.tables.sources import Source

Result = TypeVar("Result")


def _run_on(backend: Backend, work: Callable[[Backend], Result]) -> Result:
    with backend:
        return work(backend)


def _rewinder(random_state: Any) -> Callable[[], object]:
    """A second attempt must draw the first one's seed."""
    if not isinstance(random_state, np.random.RandomState):
        return lambda: None
    state = random_state.get_state()
    return lambda: random_state.set_state(state)


def run_fit(
    parameters: Parameters,
    source: Source,
    job: Job,
    memos: Sequence[Memo],
    work: Callable[[Backend], Result],
) -> Result:
    """`work` may be called twice. `memos` are where it keeps arrays for later fits."""
    has_bins = any(name != "cpu" for memo in memos for name in memo.devices())
    backend = backend_for_fit(parameters, source.card, job._replace(has_bins=has_bins))
    crew = source.in_pieces().crew
    if any(crew.gather(backend is backend.host)):  # the devices lay histograms out differently
        return _run_on(backend.host, work)
    from gpugbm.backends.cuda import cards

    rewind = _rewinder(parameters.random_state)
    try:
        return _run_on(backend, work)
    except Exception as error:
        if not cards.is_out_of_memory(error):
            raise
        problem = f"{backend.name} ran out of memory ({str(error).rstrip('.')})"
    # Past the handler, nothing refers to the error, whose traceback holds the fit's arrays.
    for memo in memos:
        memo.clear()
    gc.collect()
    cards.release_memory(int(backend.name.partition(":")[2]))
    if parameters.device != "auto" or crew.size > 1:
        raise DeviceMemoryError(f"{problem}: {LESS_MEMORY_ADVICE}")
    warnings.warn(f"Starting again on the CPU: {problem}", RuntimeWarning, stacklevel=5)
    rewind()
    return _run_on(backend.host, work)
