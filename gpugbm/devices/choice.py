"""Which backend a fit or a prediction gets."""

import sys
import warnings
from contextlib import suppress

from gpugbm.backends.cpu import CpuBackend
from gpugbm.backends.cpu.team import thread_count
from gpugbm.backends.protocol import Backend
from gpugbm.devices.gpus import DeviceError, DeviceMemoryError, GpuFault, gpu_backend, working_card
from gpugbm.devices.job import Job
from gpugbm.devices.memory import least_bytes, most_bytes
from gpugbm.fitting.folds import N_FOLDS
from gpugbm.params import Parameters, is_auto

# A rough model of run time, in seconds. The CPU's figures are measured; the GPU's are estimates.
CPU_PER_CELL = 2e-9  # for each tree, on one thread
CPU_PER_WALK = 1e-8  # a row down a tree
GPU_PER_CELL = 3e-11
GPU_PER_ROUND = 3e-4
GPU_PER_UPLOADED_CELL = 1e-9
GPU_SET_UP = 0.03
GPU_FIRST_SET_UP = 1.5  # importing CuPy and starting CUDA

USABLE_SHARE = 0.9  # of free memory: code, graphs and gaps in CuPy's pool take the rest
LESS_MEMORY_ADVICE = 'use fewer rows or columns, free some of its memory, or set device="cpu"'


def _gpu_overhead(job: Job) -> float:
    started = "gpugbm.backends.cuda" in sys.modules
    return (GPU_SET_UP if started else GPU_FIRST_SET_UP) + job.cells * GPU_PER_UPLOADED_CELL


def _gpu_fits_faster(job: Job, n_jobs: int | None) -> bool:
    visits = job.cells * job.n_outputs * job.n_rounds
    gpu = _gpu_overhead(job) + job.n_rounds * GPU_PER_ROUND + visits * GPU_PER_CELL
    return gpu < visits * CPU_PER_CELL / thread_count(n_jobs) ** 0.8


def _gpu_predicts_faster(job: Job, n_jobs: int | None) -> bool:
    walks = job.n_rows * job.n_outputs * job.n_rounds
    return _gpu_overhead(job) < walks * CPU_PER_WALK / thread_count(n_jobs)


def _free_bytes(number: int) -> int:
    from gpugbm.backends.cuda.cards import free_bytes

    return free_bytes(number)


def _surely_fits(parameters: Parameters, holder: int | None, job: Job, number: int) -> bool:
    return most_bytes(parameters, job, holder is not None) <= USABLE_SHARE * _free_bytes(number)


def _refuse_if_too_large(parameters: Parameters, job: Job, number: int) -> None:
    if (needed := least_bytes(parameters, job)) > (free := _free_bytes(number)):
        raise DeviceMemoryError(
            f"this fit needs at least {needed:,} bytes on cuda:{number}, which has {free:,} free: "
            f"{LESS_MEMORY_ADVICE}"
        )


def _requested_card(device: str, holder: int | None) -> int | None:
    number = int(device.partition(":")[2]) if ":" in device else holder
    if holder not in (None, number):
        raise ValueError(f'X is on cuda:{holder}, but device is "{device}": move X, or use "cuda"')
    return number


def backend_for_fit(parameters: Parameters, holder: int | None, job: Job) -> Backend:
    """`holder` is the GPU that the table is on."""
    device, n_models = parameters.device, N_FOLDS if is_auto(parameters.n_estimators) else 1
    cpu = CpuBackend(parameters.n_jobs, job.tree_work * job.n_outputs * n_models)
    if device.startswith("cuda"):
        try:
            card = working_card(_requested_card(device, holder))
        except DeviceError as error:
            raise DeviceError(f'device="{device}" cannot be used: {error}') from error.__cause__
        _refuse_if_too_large(parameters, job, card.number)
        return gpu_backend(card, cpu)
    if device == "auto" and (holder is not None or _gpu_fits_faster(job, parameters.n_jobs)):
        try:
            card = working_card(holder)
        except GpuFault as fault:
            warnings.warn(f"Training on the CPU: {fault}", RuntimeWarning, stacklevel=3)
        except DeviceError:
            pass
        else:
            if _surely_fits(parameters, holder, job, card.number):
                return gpu_backend(card, cpu)
    return cpu


def backend_for_prediction(
    parameters: Parameters, trained_on: str, holder: int | None, job: Job
) -> Backend:
    """CuPy rows are predicted where they are, and host rows where the model was trained.

    Both devices give the same numbers, so a model whose GPU is gone predicts on the CPU.
    """
    device = parameters.device
    cpu = CpuBackend(parameters.n_jobs, 4 * job.n_rows * job.n_outputs * job.n_rounds + job.cells)
    if holder is not None:
        return gpu_backend(working_card(holder), cpu)
    worthwhile = trained_on != "cpu" and _gpu_predicts_faster(job, parameters.n_jobs)
    if device.startswith("cuda") or (device == "auto" and worthwhile):
        number = (device if ":" in device else trained_on).partition(":")[2]
        with suppress(DeviceError):
            return gpu_backend(working_card(int(number) if number else None), cpu)
    return cpu
