"""Which devices work, and which one a job gets."""

from gpugbm.devices.choice import backend_for_fit, backend_for_prediction
from gpugbm.devices.gpus import (
    DeviceError,
    DeviceStatus,
    imported,
    list_devices,
)
from gpugbm.devices.job import Job
from gpugbm.devices.recovery import run_fit
from gpugbm.tables.places import card_holding, on_host

__all__ = [
    "DeviceError",
    "DeviceStatus",
    "Job",
    "backend_for_fit",
    "backend_for_prediction",
    "card_holding",
    "imported",
    "list_devices",
    "on_host",
    "run_fit",
]
