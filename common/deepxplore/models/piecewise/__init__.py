"""A piecewise-linear model in NumPy, for what needs its equations: solving and proving."""

from .network import Network
from .view import PREACTIVATION, Piecewise

__all__ = ["PREACTIVATION", "Network", "Piecewise"]
