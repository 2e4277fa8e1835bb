"""`gpugbm devices`."""

from gpugbm.devices import DeviceStatus, list_devices


def _status_line(status: DeviceStatus) -> str:
    return f"{status.name:<7} {'usable' if status.usable else 'not usable'}: {status.detail}"


def announce_devices() -> list[DeviceStatus]:
    """Print every device's status, and return the usable ones, the CPU first."""
    statuses = list_devices()
    print(*map(_status_line, statuses), sep="\n", flush=True)
    return [status for status in statuses if status.usable]


def devices() -> None:
    """Say which devices are usable, and why."""
    announce_devices()
