"""The CPU backend: NumPy arrays, and kernels that a team of threads runs task by task."""

from gpugbm.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
