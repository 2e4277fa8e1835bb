"""Turns plain Python functions into machine code for the CPU (`host`) or a GPU (`ptx`).

Numba supplies typing and LLVM IR (`frontend`, `lowering`), and is imported only when the disk
cache misses. docs/architecture.md describes the language that kernels are written in.
"""
