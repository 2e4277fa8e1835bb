"""The CUDA backend: CuPy arrays, and kernels compiled to PTX. Importing it imports CuPy."""

from gpugbm.backends.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
