"""Teaches Numba the kernels' arrays, lanes and primitives. Importing it registers them."""

from gpugbm.compiler.lowering import arrays, lanes, scalars, simt, threads

__all__ = ["arrays", "lanes", "scalars", "simt", "threads"]
