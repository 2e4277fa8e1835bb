"""Which devices work, and which one a job gets."""

from gpugbm.devices.choice import Job, backend_for_fit, backend_for_prediction
from gpugbm.devices.gpus import (
    DeviceError,
    DeviceStatus,
    card_holding,
    imported,
    list_devices,
    on_host,
)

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
]
