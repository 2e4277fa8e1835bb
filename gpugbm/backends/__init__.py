"""Where the work runs. `cpu` and `cuda` hold each device's loops; both use the other modules."""
