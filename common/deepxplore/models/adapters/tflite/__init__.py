"""TFLite files, in LiteRT."""

from .adapter import TFLite
