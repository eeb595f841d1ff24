"""The `deepxplore` command, and the `gen_diff.py` of each data set."""

from .main import gen_diff, main

__all__ = ["gen_diff", "main"]
