"""`python -m gpugbm` is the `gpugbm` command."""

from gpugbm.cli import main

if __name__ == "__main__":
    main()
