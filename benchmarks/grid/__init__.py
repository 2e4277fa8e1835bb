"""The grid of cases, timed beside the peers. Run it as `python -m benchmarks.grid`."""
