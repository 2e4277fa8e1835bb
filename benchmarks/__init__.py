"""Measurements. Run each from the checkout as `python -m benchmarks.<name>`; all take `--help`.

peers      fit time, prediction time and held-out loss beside other libraries
defaults   loss and time of every library at its defaults, on real tables
objectives each objective beside the peers that have it
interfaces data frames, sparse matrices and the shell, beside LightGBM
startup    compilation on a new machine, and a later process's time to its first prediction
memory     peak memory beyond the input
launches   kernel launches and host syncs per tree, counted by the emulator
gpu_check  everything that needs a real GPU, in one run
"""
