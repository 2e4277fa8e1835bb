"""Scalar functions that both devices compile, so that every decision is written once.

They use only IEEE additions, multiplications, divisions and integer arithmetic, never fused,
which give the same bits on every processor.
"""
