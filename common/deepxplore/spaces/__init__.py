"""Input spaces: what a valid input is, and how it is saved, measured and shown."""

from .base import Space
