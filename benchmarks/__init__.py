"""Measurements. Run each from the checkout as `python -m benchmarks.<name>`; all take `--help`.

grid       time, held-out loss and peak memory beside other libraries, at matched settings
defaults   loss and time of every library at its defaults, on real tables
intervals  coverage and width of prediction intervals, on real tables
large      time and memory of fits from Parquet folders of up to 50 million rows
cluster    one and two Dask workers, beside XGBoost's
sharing    two fits on the same cores at once, beside the same two in turn
scaling    growth of CPU time and memory with ten times the rows, features, classes or trees
fuzz       malformed model files, loaded and used under caps on memory and time
traffic    launches, bytes, sectors and atomics of the GPU kernels, counted by the emulator
gpu_check  everything that needs a real GPU, in one run
"""
